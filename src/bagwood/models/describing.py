"""Put a binary tree's splits and leaves into the words of its table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bagwood.models.fitted import Fitted
from bagwood.tables.values import Level, describe
from bagwood.trees.nodes import CATEGORICAL, FLAG_BITS, GAPS_GO_RIGHT, class_shares
from bagwood.views.tree_text import Line

_LEVELS_SHOWN = 20
# By categorical feature, the levels that can reach a node.
_Reaching = dict[int, list[Level]]


def describe_tree(fitted: Fitted, max_depth: int | None) -> Iterator[Line]:
    """The lines of the first tree. A stack stands in for recursion, since trees can be very deep."""
    to_visit: list[tuple[int, int, str, _Reaching]] = [(0, 0, "", {})]
    while to_visit:
        index, depth, condition, reaching = to_visit.pop()
        node = fitted.trees.nodes[index]
        if depth:
            yield Line(depth - 1, condition)
        if node["step"] < 0:
            yield Line(depth, _answer(fitted, float(node["value"])))
        elif depth == max_depth:
            yield Line(depth, "...")
        else:
            for side in 1, 0:
                to_visit.append(
                    (
                        index + int(node["step"]) + side,
                        depth + 1,
                        *_branch(fitted, node, bool(side), reaching),
                    )
                )


def _answer(fitted: Fitted, answer: float) -> str:
    if fitted.classes is None:
        return f"value: {answer:.10g}"
    shares = class_shares(fitted.trees, answer)
    return f"class: {fitted.classes[shares.argmax()]}" + (
        f" ({shares.max():.1%})" if shares.max() < 1 else ""
    )


def _branch(fitted: Fitted, node: Any, right: bool, reaching: _Reaching) -> tuple[str, _Reaching]:
    schema, test, threshold = fitted.schema, int(node["test"]), float(node["value"])
    feature = test >> FLAG_BITS
    name = schema.names[feature] if schema.names else f"x{feature}"
    if threshold == np.inf:
        return f"{name} is {'missing' if right else 'present'}", reaching
    or_missing = " or missing" if bool(test & GAPS_GO_RIGHT) == right else ""
    if not test & CATEGORICAL:
        return (
            f"{name} {'>' if right else '<='} {describe(threshold, schema.kinds[feature])}{or_missing}",
            reaching,
        )
    positions, numbers = fitted.trees.positions[0], schema.level_numbers[feature]
    levels = [
        level
        for level in reaching.get(feature, numbers)
        if positions[numbers[level]] and (positions[numbers[level]] > threshold) == right
    ]
    more = f", and {len(levels) - _LEVELS_SHOWN} more" if len(levels) > _LEVELS_SHOWN else ""
    return f"{name} in {{{', '.join(map(str, levels[:_LEVELS_SHOWN]))}{more}}}{or_missing}", reaching | {
        feature: levels
    }
