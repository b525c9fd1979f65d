"""The gain and gain ratio of the best test on one feature.

Cases of weight w hold `w log w - sum(c log c)` bits of information, where c is each class's weight.
A test's gain is the fall in information over the node's weight.
"""

import math
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.multiway.partition import sort_cases, sorted_case
from bagwood.trees.multiway.workspace import TOLERANCE, Draft, MultiwayParams, MultiwaySearch, suits_histogram

NO_TEST = -math.inf
# C4.5 asks for a tenth of the mean class's weight on each side of a cut, but never more than this.
_MOST_ASKED_OF_A_SIDE = 25.0


@inlined
def _term(whole_terms: Array, x: float) -> float:
    """x log x, as 0 where x is not positive."""
    whole = signed(min(x, len(whole_terms) - 1.0))
    if whole == x and whole >= 0:
        return whole_terms[unsigned(whole)]
    return x * math.log2(x) if x > 0 else 0.0


@inlined
def bundle_cases(
    draft: Draft, search: MultiwaySearch, node: Any, n_slots: int, lowest: int, highest: int
) -> int:
    """Bundle the cases whose ranks were just read, in order of rank with gaps first. Gives the count."""
    weights, bundles, n_keys = draft.weights[node.start : node.stop], search.bundles, highest - lowest + 2
    if not suits_histogram(search, n_keys * n_slots, len(weights)):
        sort_cases(draft, len(weights), lowest, highest)
        for i in range(len(weights)):
            case, bundle = sorted_case(draft, i), bundles[i]
            bundle.rank = draft.case_ranks[case]
            bundle.slot = draft.case_slots[case]
            bundle.weight = weights[case]
        return len(weights)
    for i in range(len(weights)):
        key = max(signed(draft.case_ranks[i]) - lowest + 1, 0)
        search.histogram[unsigned(key * n_slots + draft.case_slots[i])] += weights[i]
    n_bundles = 0
    for key in range(n_keys):
        for slot in range(n_slots):
            cell, bundle = unsigned(key * n_slots + slot), bundles[unsigned(n_bundles)]
            bundle.rank, bundle.slot = key + lowest - 1 if key else 0, slot
            bundle.weight, search.histogram[cell] = search.histogram[cell], 0.0
            n_bundles += bundle.weight > 0
    return n_bundles


@inlined
def _set_gaps_aside(
    terms: Array, bundles: Array, slots: Array, params: MultiwayParams
) -> tuple[int, float, float, float]:
    """Find each class's known weight.

    Gives the number of bundles that are gaps, the known weight, the gaps' weight, and the information
    that a test could remove. ID3 gives gaps a branch, so it also gains by setting them apart.
    """
    for slot in slots:
        slot.left = 0.0
    n_gaps = 0
    while bundles[n_gaps].rank == 0:
        slots[bundles[n_gaps].slot].left += bundles[n_gaps].weight
        n_gaps += 1
    known = gaps = information = 0.0
    for slot in slots:
        slot.known = slot.total - slot.left
        slot.term = _term(terms, slot.known)
        known, gaps = known + slot.known, gaps + slot.left
        information -= slot.term if params.is_c45 else _term(terms, slot.total) - _term(terms, slot.left)
        slot.left = 0.0
    information += _term(terms, known) if params.is_c45 else _term(terms, known + gaps) - _term(terms, gaps)
    return n_gaps, known, gaps, information


@inlined
def _split_by_level(
    terms: Array, bundles: Array, slots: Array, params: MultiwayParams
) -> tuple[float, float, int]:
    """The information left in the branches, the sum of their w log w, and how many are heavy enough."""
    class_terms, branch_terms, n_heavy, start, weight = 0.0, 0.0, 0, 0, 0.0
    for i in range(len(bundles)):
        slots[bundles[i].slot].left += bundles[i].weight
        weight += bundles[i].weight
        if i + 1 == len(bundles) or bundles[i + 1].rank != bundles[i].rank:
            for bundle in bundles[start : i + 1]:
                class_terms += _term(terms, slots[bundle.slot].left)
                slots[bundle.slot].left = 0.0
            branch_terms += _term(terms, weight)
            n_heavy += weight > params.min_cases - TOLERANCE
            start, weight = i + 1, 0.0
    return branch_terms - class_terms, branch_terms, n_heavy


@inlined
def _split_at_cut(
    terms: Array, bundles: Array, slots: Array, known: float, least: float, margin: float, test: Any
) -> tuple[float, float, int]:
    """As `_split_by_level`, for the best cut with `least` on each side, and counting such cuts.

    A later cut must win by `margin`. With no cut, all the bundles stay in one branch.
    """
    class_terms, left, n_cuts = 0.0, 0.0, 0
    for slot in slots:
        class_terms += slot.term
    best_branch_terms = _term(terms, known)
    best, to_beat = best_branch_terms - class_terms, math.inf
    test.below = test.above = bundles[len(bundles) - 1].rank
    for i in range(len(bundles) - 1):
        bundle, next_rank = bundles[i], bundles[unsigned(i + 1)].rank
        slot = slots[bundle.slot]
        slot.left += bundle.weight
        left += bundle.weight
        term = _term(terms, slot.left) + _term(terms, slot.known - slot.left)
        class_terms += term - slot.term
        slot.term = term
        if next_rank != bundle.rank and min(left, known - left) > least:
            n_cuts += 1
            branch_terms = _term(terms, left) + _term(terms, known - left)
            if branch_terms - class_terms < to_beat:
                best, best_branch_terms = branch_terms - class_terms, branch_terms
                to_beat, test.below, test.above = best - margin, bundle.rank, next_rank
    return best, best_branch_terms, n_cuts


@inlined
def score_test(
    terms: Array,
    bundles: Array,
    slots: Array,
    params: MultiwayParams,
    by_level: bool,
    n_classes: int,
    test: Any,
) -> None:
    """Fill in a candidate from bundles that are not all gaps. Its gain is NO_TEST if it is not valid."""
    n_gaps, known, gaps, information = _set_gaps_aside(terms, bundles, slots, params)
    weight, penalty = known + gaps, 0.0
    if by_level:
        remaining, branch_terms, n_heavy = _split_by_level(terms, bundles[n_gaps:], slots, params)
        is_valid = n_heavy >= 2
    else:
        tenth = 0.1 * known / n_classes
        least = (
            params.min_cases if tenth < params.min_cases + TOLERANCE else min(tenth, _MOST_ASKED_OF_A_SIDE)
        )
        least = least - TOLERANCE if params.is_c45 else -math.inf
        remaining, branch_terms, n_cuts = _split_at_cut(
            terms, bundles[n_gaps:], slots, known, least, TOLERANCE * weight, test
        )
        # C4.5 pays for the bits that it takes to say which cut was chosen.
        penalty = math.log2(np.float64(max(n_cuts, 1))) if params.is_c45 else 0.0
        is_valid = n_cuts > 0 and information - remaining - penalty > TOLERANCE * weight
    gain = information - remaining - penalty
    split_information = _term(terms, weight) - branch_terms - _term(terms, gaps)
    test.gain = gain / weight if is_valid or not params.is_c45 else NO_TEST
    test.ratio = gain / split_information if split_information > TOLERANCE else 0.0
