"""A rank and its row in one 64-bit number, `rank << 32 | row`. These numbers order as their ranks do."""

from bagwood.runtime.arrays import signed, unsigned
from bagwood.runtime.jit.decorators import inlined

# Where ranks count from 0, as in the CART grower, a missing value has the largest rank of all.
MISSING = 0xFFFFFFFF
RANK_SHIFT = 32
ROW_MASK = 0xFFFFFFFF
# It sorts after every row that has a value.
MISSING_ROW = unsigned(MISSING << RANK_SHIFT)


@inlined
def ranked_row(rank: int, row: int) -> int:
    return unsigned(rank) << unsigned(RANK_SHIFT) | unsigned(row)


@inlined
def rank_of(ranked: int) -> int:
    return signed(ranked >> unsigned(RANK_SHIFT))


@inlined
def row_of(ranked: int) -> int:
    return signed(ranked & unsigned(ROW_MASK))
