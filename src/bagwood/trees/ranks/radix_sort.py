"""A stable sort of 64-bit numbers by some of their bits, for compiled code."""

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined

DIGIT_BITS = 8
N_DIGITS = 1 << DIGIT_BITS
# Up to this many items, an insertion sort is faster.
_INSERTION_LIMIT = 24


@inlined
def ordered_bits(number: float) -> int:
    """A float's bits, changed so that they order as the floats do."""
    bits = np.float64(number).view(np.int64)
    # Flip every bit of a negative number, and only the sign of any other.
    return unsigned(bits ^ (bits >> 63 | -(1 << 63)))


@inlined
def sort_by_bits(sorting: Array, digit_counts: Array, length: int, low_bit: int, high_bit: int) -> None:
    """Sort `sorting[0, :length]` by the bits from `low_bit` up. Those from `high_bit` up are 0.

    `sorting[1]` is spare room, and `digit_counts` has N_DIGITS items.
    """
    items = sorting[0]
    spare = sorting[1]
    if length <= _INSERTION_LIMIT:
        for i in range(1, length):
            item = items[i]
            place = i
            while place > 0 and items[place - 1] >> unsigned(low_bit) > item >> unsigned(low_bit):
                items[place] = items[place - 1]
                place -= 1
            items[place] = item
        return
    digit_mask = unsigned(N_DIGITS - 1)
    for bit in range(low_bit, high_bit, DIGIT_BITS):
        for digit in range(N_DIGITS):
            digit_counts[digit] = 0
        for i in range(length):
            digit_counts[items[i] >> unsigned(bit) & digit_mask] += 1
        # Each count becomes the place of that digit's next item.
        place = 0
        for digit in range(N_DIGITS):
            n_items = digit_counts[digit]
            digit_counts[digit] = place
            place += n_items
        for i in range(length):
            item_digit = items[i] >> unsigned(bit) & digit_mask
            spare[digit_counts[item_digit]] = items[i]
            digit_counts[item_digit] += 1
        for i in range(length):
            items[i] = spare[i]
