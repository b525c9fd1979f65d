"""Every vector primitive against NumPy, on this processor and on one with only the narrowest vectors.

A case is a function of two sets of lanes, and a twin that does the same to (n_sets, 8) arrays.
Cases are compiled by plain `njit`, since the kernel cache would not notice an edit to this file.
"""

import functools
import itertools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from llvmlite import binding
from processes import python

from bagwood.runtime.jit import simd
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, convert, load, repeat, store, where
from bagwood.trees.boosting.losses import exponential
from bagwood.trees.cart.fast.vector_log import log

RNG = np.random.default_rng(0)
FLOAT = np.finfo(np.float64)
FOLDERS = [str(Path(__file__).parent), str(Path(__file__).parents[2] / "support")]
IMPORT_THIS_MODULE = f"import sys; sys.path[:0] = {FOLDERS!r}; import test_simd"


def every_pair(values, dtype):
    """Two (n_sets, 8) arrays that between them hold each ordered pair of the values, shuffled."""
    pairs = RNG.permutation(np.array(list(itertools.product(values, repeat=2)), dtype))
    return tuple(np.resize(side, (-(-len(pairs) // LANES), LANES)) for side in pairs.T)


def in_sets(*pieces):
    values = np.concatenate(pieces)
    sets = np.resize(values, (-(-len(values) // LANES), LANES))
    return sets, sets


MAGNITUDES = [0.0, 5e-324, FLOAT.tiny, 0.1, 1.0, 1 + FLOAT.eps, 3.0, 2.0**53, FLOAT.max, np.inf]
ORDERED_FLOATS = every_pair([*MAGNITUDES, *np.negative(MAGNITUDES)], np.float64)
FLOATS = every_pair([*MAGNITUDES, *np.negative(MAGNITUDES), np.nan], np.float64)
# Sums of these depend on the order of the additions.
SUMMANDS = in_sets(RNG.normal(size=400) * 10.0 ** RNG.integers(-8, 8, 400))
WORDS = every_pair([0, 1, 2, 31, 255, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1], np.uint32)
LONG_WORDS = every_pair(
    [0, 1, 63, 2**32 - 1, 2**32, 2**53 + 1, 2**63 - 1, 2**63, 2**63 + 1025, 2**64 - 1], np.uint64
)
CONVERTIBLE = in_sets(
    [0, 5e-324, 0.5, 1 - FLOAT.epsneg, 1, 2.5, 2.0**32, 2.0**63 - 1024, 2.0**63, 2.0**64 - 2048]
)
# Each of the 256 conditions as 0s and 1s, and numbers to go with them.
CONDITIONS = (
    (np.arange(256, dtype=np.uint32)[:, None] >> np.arange(LANES, dtype=np.uint32)) & 1,
    RNG.integers(2**32, size=(256, LANES), dtype=np.uint32),
)
# These include both sides of each point where the reduction of the argument changes.
LOG_ARGUMENTS = in_sets(
    [FLOAT.tiny, FLOAT.max],
    np.outer([0.5**0.5, 1, 2**0.5, 2], 1 + FLOAT.eps * np.arange(-4, 5)).ravel(),
    RNG.uniform(0.5, 2, 1000),
    np.exp(RNG.uniform(-708, 709, 1000)),
)
EXP_ARGUMENTS = in_sets(
    [0.0, -0.0, 5e-324, 1e-17, -700, 700, -701, 701, -FLOAT.max, FLOAT.max, -np.inf, np.inf],
    np.outer(np.log(2) * np.arange(-9.5, 10), 1 + FLOAT.eps * np.arange(-2, 3)).ravel(),
    RNG.uniform(-1, 1, 1000),
    RNG.uniform(-700, 700, 1000),
)


def arithmetic(a, b):
    summed = a + 1
    summed += b
    summed -= a * b
    return a + b, a - b, a * b, a + 3, 3 - a, 2 * a, summed


def division(a, b):
    return a / b, 1 / a, a / 3.0


def bitwise(a, b):
    merged = a ^ 5
    merged &= b
    merged |= a >> 1
    return a & b, a | b, a ^ b, a << (b & 31), a >> (b & 31), 1 << (b & 31), merged


def comparisons(a, b):
    return a < b, a <= b, a == b, a != b, a >= b, a > b, a > 1, 1 > a, (a < b) | (a > b), (a <= b) & (a >= b)  # noqa: SIM300


def choices(a, b):
    return min(a, b), max(a, b), max(a, 1), where(a < b, b, a), where(a == b, 7, b), where(a == b, a, 7)


def choices_twin(a, b):
    # Unlike NumPy's minimum and maximum, ours give the second argument if either is NaN, or on a tie.
    return (
        np.where(a < b, a, b),
        np.where(a > b, a, b),
        np.where(a > 1, a, 1),
        np.where(a < b, b, a),
        np.where(a == b, 7, b),
        np.where(a == b, a, 7),
    )


def sums(a, b):
    return repeat(simd.total(a)), simd.running_sum(a)


def integer_sums_twin(a, b):
    return a.sum(axis=1, keepdims=True, dtype=a.dtype), a.cumsum(axis=1, dtype=a.dtype)


def float_sums_twin(a, b):
    """The order of the additions is part of every fit's bits."""
    fours = a[:, :4] + a[:, 4:]
    twos = fours[:, :2] + fours[:, 2:]
    running = a
    for distance in 1, 2, 4:
        running = running + np.pad(running, [(0, 0), (distance, 0)])[:, :LANES]
    return twos[:, :1] + twos[:, 1:], running


def extremes(a, b):
    # Adding 0 turns -0.0 into 0.0. Either may win a tie.
    return repeat(simd.smallest(a)) + 0, repeat(simd.largest(a)) + 0


def extremes_twin(a, b):
    return a.min(axis=1, keepdims=True) + 0, a.max(axis=1, keepdims=True) + 0


def rearrangements(a, b):
    backwards = b
    for j in range(LANES):
        backwards = simd.with_lane(backwards, j, simd.lane(a, LANES - 1 - j))
    zipped = simd.zip_pairs(a, b)
    unzipped = simd.unzip_pairs(a, b)
    return backwards, zipped[0], zipped[1], unzipped[0], unzipped[1]


def rearrangements_twin(a, b):
    zipped = np.stack([a, b], axis=2).reshape(len(a), -1)
    joined = np.hstack([a, b])
    return a[:, ::-1], zipped[:, :LANES], zipped[:, LANES:], joined[:, ::2], joined[:, 1::2]


def conditions(flags, numbers):
    holds = flags == 1
    n_held = simd.count(holds)
    return (
        simd.add_where(holds, numbers, 5),
        repeat(np.uint32(simd.first_lanes(2 * n_held))),
        repeat(np.uint32(n_held)),
        repeat(np.uint32(simd.as_bits(holds))),
        repeat(np.uint32(simd.whole_lanes(simd.as_bits(holds)))),
        simd.counting_from(2**32 - n_held),
        where(holds, np.uint32(3), np.uint32(4)),
        repeat(where(n_held > 4, simd.lane(numbers, 0), simd.lane(numbers, 1))),
    )


def conditions_twin(flags, numbers):
    holds = flags == 1
    n_held = holds.sum(axis=1, keepdims=True)
    bits = np.packbits(holds, axis=1, bitorder="little")
    return (
        numbers + 5 * flags,
        2 ** np.minimum(2 * n_held, LANES) - 1,
        n_held,
        bits,
        np.ceil(bits / LANES),
        (np.arange(LANES) - n_held) % 2**32,
        np.where(holds, 3, 4),
        np.where(n_held > 4, numbers[:, :1], numbers[:, 1:2]),
    )


def lowest_set_bits(a, b):
    return (repeat(simd.lowest_set_bit(simd.lane(a, 0))),)


def as_floats(a, b):
    return convert(a, np.float64), convert(a < b, np.float64)


def long_words_as_floats(a, b):
    return convert(a, np.float64), simd.signed_floats(a), simd.reinterpret(a, np.float64)


def as_long_words(a, b):
    return (convert(a, np.uint64),)


class Case(NamedTuple):
    on_lanes: Callable
    twin: Callable
    inputs: tuple[np.ndarray, np.ndarray]
    result_type: type | None = None  # by default, that of the inputs
    max_ulps: int = 0


CASES = {
    "float arithmetic": Case(arithmetic, arithmetic, FLOATS),
    "32-bit arithmetic": Case(arithmetic, arithmetic, WORDS),
    "64-bit arithmetic": Case(arithmetic, arithmetic, LONG_WORDS),
    "division": Case(division, division, FLOATS),
    "32-bit logic": Case(bitwise, bitwise, WORDS),
    "64-bit logic": Case(bitwise, bitwise, LONG_WORDS),
    "float comparisons": Case(comparisons, comparisons, FLOATS, bool),
    "32-bit comparisons": Case(comparisons, comparisons, WORDS, bool),
    "64-bit comparisons": Case(comparisons, comparisons, LONG_WORDS, bool),
    "float choices": Case(choices, choices_twin, FLOATS),
    "32-bit choices": Case(choices, choices_twin, WORDS),
    "float sums": Case(sums, float_sums_twin, SUMMANDS),
    "32-bit sums": Case(sums, integer_sums_twin, WORDS),
    "64-bit sums": Case(sums, integer_sums_twin, LONG_WORDS),
    "float extremes": Case(extremes, extremes_twin, ORDERED_FLOATS),
    "32-bit extremes": Case(extremes, extremes_twin, WORDS),
    "rearrangements": Case(rearrangements, rearrangements_twin, FLOATS),
    "conditions": Case(conditions, conditions_twin, CONDITIONS),
    "lowest set bit": Case(
        lowest_set_bits,
        lambda a, b: (np.arange(64)[:, None],),
        in_sets(np.repeat(np.uint64(2**64 - 3) << np.arange(64, dtype=np.uint64), LANES)),
        np.int64,
    ),
    "32 bits to floats": Case(as_floats, lambda a, b: (a, a < b), WORDS, np.float64),
    "64 bits to floats": Case(
        long_words_as_floats, lambda a, b: (a, a.view(np.int64), a.view(np.float64)), LONG_WORDS, np.float64
    ),
    "32 to 64 bits": Case(as_long_words, lambda a, b: (a,), WORDS, np.uint64),
    "64 to 32 bits": Case(
        lambda a, b: (convert(a >> 32, np.uint32),), lambda a, b: (a >> 32,), LONG_WORDS, np.uint32
    ),
    "floats to 64 bits": Case(as_long_words, lambda a, b: (a,), CONVERTIBLE, np.uint64),
    "log": Case(lambda a, b: (log(a),), lambda a, b: (np.log(a),), LOG_ARGUMENTS, max_ulps=4),
    "exp": Case(
        lambda a, b: (exponential(a),), lambda a, b: (np.exp(a.clip(-700, 700)),), EXP_ARGUMENTS, max_ulps=4
    ),
}


def expected_of(case):
    """(n_results, n_sets, 8)"""
    shape = case.inputs[0].shape
    dtype = case.result_type or case.inputs[0].dtype
    with np.errstate(all="ignore"):
        return np.array([np.broadcast_to(result, shape).astype(dtype) for result in case.twin(*case.inputs)])


@functools.cache
def compile_case(on_lanes, gives_conditions):
    step = inlined(on_lanes)
    as_stored = inlined(
        (lambda lanes: convert(lanes, np.uint8)) if gives_conditions else (lambda lanes: lanes)
    )

    @numba.njit
    def run(a, b, out):
        for i in range(len(a)):
            results = step(load(a, (i, 0)), load(b, (i, 0)))
            for k in range(len(results)):
                store(out, (k, i, 0), as_stored(results[k]))

    return run


def run_case(case):
    out = np.zeros_like(expected_of(case))
    gives_conditions = out.dtype == bool
    compile_case(case.on_lanes, gives_conditions)(
        *case.inputs, out.view(np.uint8) if gives_conditions else out
    )
    return out


@numba.njit
def change_memory(octets, floats, integers):
    """No access here is aligned."""
    simd.prefetch(octets, len(octets) - 1)
    simd.store_word(octets, 1, simd.load_word(octets, len(octets) - 4))
    store(floats, 1, load(floats, 2))
    simd.add_pair(floats, 9, 0.5, -np.inf)
    store(integers, (0, 3), 7)
    simd.add_pair(integers, (1, 1), -20, 2**62)


@numba.njit
def store_chosen(flags, numbers, out):
    n_stored = 0
    for i in range(len(flags)):
        n_stored += simd.store_where(
            out, n_stored, simd.as_bits(load(flags, (i, 0)) == 1), load(numbers, (i, 0))
        )
    return out[:n_stored]


def initial_memory():
    return np.arange(245, 256, dtype=np.uint8), np.arange(12.0), np.arange(24).reshape(2, 12)


def run_all():
    memory = initial_memory()
    change_memory(*memory)
    chosen = store_chosen(*CONDITIONS, np.zeros(CONDITIONS[0].size, np.uint32))
    return {name: run_case(case) for name, case in CASES.items()} | {"memory": memory, "chosen": chosen}


@pytest.fixture(scope="module")
def native():
    return run_all()


@pytest.fixture(scope="module")
def generic():
    script = f"""
        {IMPORT_THIS_MODULE}
        import pickle
        results = test_simd.run_all()
        (assembly,) = test_simd.change_memory.inspect_asm().values()
        assert "ymm" not in assembly and "zmm" not in assembly
        print(pickle.dumps(results).hex())
    """
    return pickle.loads(bytes.fromhex(python(script, NUMBA_CPU_NAME="generic")))


@pytest.fixture(params=["native", pytest.param("generic", marks=pytest.mark.process)])
def results(request):
    return request.getfixturevalue(request.param)


def bits_of(array):
    """0.0 differs from -0.0, but every NaN is the same."""
    if array.dtype.kind != "f":
        return array
    return np.where(np.isnan(array), np.nan, array).view(np.uint64)


@pytest.mark.parametrize("name", CASES)
def test_lanes_give_what_numpy_gives(name, results):
    case = CASES[name]
    if case.max_ulps:
        np.testing.assert_array_max_ulp(results[name], expected_of(case), case.max_ulps)
    else:
        np.testing.assert_array_equal(bits_of(results[name]), bits_of(expected_of(case)))


def test_chosen_lanes_are_stored_side_by_side(results):
    flags, numbers = CONDITIONS
    np.testing.assert_array_equal(results["chosen"], numbers[flags == 1])


@pytest.mark.process
@pytest.mark.parametrize("features", ["+avx2", "+sse4.2"])
def test_chosen_lanes_are_stored_alike_with_each_shuffle_instruction(features):
    if not binding.get_host_cpu_features().get(features[1:]):
        pytest.skip("this processor lacks these instructions")
    script = f"""
        {IMPORT_THIS_MODULE}
        flags, numbers = test_simd.CONDITIONS
        print((test_simd.store_chosen(flags, numbers, numbers.ravel() * 0) == numbers[flags == 1]).all())
    """
    assert python(script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features).strip() == "True"


def test_writes_change_their_own_items_and_no_others(results):
    octets, floats, integers = initial_memory()
    octets[1:5] = octets[-4:]
    floats[1:9] = floats[2:10]
    floats[9:11] += 0.5, -np.inf
    integers[0, 3:11] = 7
    integers[1, 1:3] += -20, 2**62
    np.testing.assert_equal(results["memory"], (octets, floats, integers))


@pytest.mark.process
def test_narrow_vectors_give_the_bits_of_wide_ones(native, generic):
    for name in CASES:
        np.testing.assert_array_equal(bits_of(generic[name]), bits_of(native[name]), name)


def test_a_bounds_check_covers_the_last_item_of_an_access():
    @numba.njit(boundscheck=True)
    def read(octets, lanes_index, word_index):
        return simd.total(load(octets, (0, lanes_index))) + simd.load_word(octets, (0, word_index))

    octets = np.zeros((2, 10), np.uint8)
    assert read(octets, 2, 6) == 0
    for indices in (3, 6), (2, 7), (-1, 6):
        with pytest.raises(IndexError):
            read(octets, *indices)


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [((1,), np.uint8, (64,)), ((3, 9), float, (3, 16)), ((2, 16), np.uint32, (2, 16))],
)
def test_aligned_rows_start_on_cache_lines(shape, dtype, expected):
    arrays = [simd.aligned_empty(shape, dtype) for _ in range(10)]
    assert {array.shape for array in arrays} == {expected}
    assert {array.ctypes.data % 64 for array in arrays} == {0}
