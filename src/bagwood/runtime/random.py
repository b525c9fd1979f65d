"""A small random generator for compiled code: SplitMix64, with its state in a one-item array.

Stored models regenerate their bags from these numbers, so the sequence must never change.
"""

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import Lanes, convert, counting_from

# 2**64 / the golden ratio. Draw k from a state is `scramble(state + k * INCREMENT)`.
INCREMENT = unsigned(0x9E3779B97F4A7C15)


@inlined
def scramble(bits: int) -> int:
    """A one-to-one map of 64-bit numbers in which each input bit affects every output bit."""
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return bits ^ (bits >> unsigned(31))


@inlined
def start_generator(generator: Array, seed: int, member: int) -> None:
    """Give a member its own sequence, unrelated to those of neighbouring seeds and members."""
    generator[0] = scramble(scramble(seed + INCREMENT) + unsigned(member))


@inlined
def uniform_at(state: int, n_draws: int) -> float:
    """The number in [0, 1) that the last of so many draws from a state gives: its top 53 bits."""
    return signed(scramble(state + unsigned(n_draws) * INCREMENT) >> unsigned(11)) * 2.0**-53


@inlined
def draw_uniform(generator: Array) -> float:
    """A uniform number in [0, 1)."""
    generator[0] += INCREMENT
    return uniform_at(generator[0], 0)


@inlined
def _scale_below(bits: int, limit: int) -> int:
    """floor(bits * limit / 2**64). The product needs 96 bits, so each half of `bits` is multiplied alone."""
    half = unsigned(32)
    carry = ((bits & unsigned(0xFFFFFFFF)) * limit) >> half
    return ((bits >> half) * limit + carry) >> half


@inlined
def draw_below(generator: Array, limit: int) -> int:
    """A whole number in [0, limit), for a limit under 2**32."""
    generator[0] += INCREMENT
    return signed(_scale_below(scramble(generator[0]), unsigned(limit)))


@inlined
def draw_many_below(generator: Array, limit: int, numbers: Array, n_numbers: int) -> None:
    """Write what `n_numbers` calls of `draw_below` give. None depends on another, so LLVM uses vectors."""
    state = generator[0]
    # Once it knows that the limit has 32 bits, LLVM picks a cheaper multiplication.
    narrow = unsigned(limit) & unsigned(0xFFFFFFFF)
    for i in range(n_numbers):
        state += INCREMENT
        numbers[i] = _scale_below(scramble(state), narrow)
    generator[0] = state


@inlined
def peek_below(generator: Array, limits: Lanes) -> Lanes:
    """What the next eight calls of `draw_below` would give. `skip` then passes those that were used."""
    bits = scramble(generator[0] + convert(counting_from(1), np.uint64) * INCREMENT)
    return _scale_below(bits, convert(limits, np.uint64))


@inlined
def skip(generator: Array, n_draws: int) -> None:
    """Move on as `n_draws` draws would."""
    generator[0] += unsigned(n_draws) * INCREMENT
