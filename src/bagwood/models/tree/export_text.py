"""Put a tree's splits and leaves into the words of its table, for its text and its chart."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bagwood.models.params.multi_output import likeliest_labels
from bagwood.models.tree.fit import CartFit, MultiwayFit
from bagwood.tables.schema import MAX_LEVELS, Schema
from bagwood.tables.values import Level, describe
from bagwood.trees.format.leaves import leaf_vector
from bagwood.trees.format.nodes import feature_of, is_categorical, is_leaf, left_child, missing_goes_right
from bagwood.trees.multiway.tree import AT_MOST, MISSING, MultiwayTree
from bagwood.views.tree_text import CUT_SHORT, Line

_LEVELS_SHOWN = 20
# By categorical feature, the levels that can reach a node.
_Reaching = dict[int, list[Level]]


def describe_tree(fit: CartFit, max_depth: int | None) -> Iterator[Line]:
    """The lines of a CART tree. A stack stands in for recursion, since trees can be very deep."""
    to_visit: list[tuple[int, int, str, _Reaching]] = [(0, 0, "", {})]
    while to_visit:
        index, depth, condition, reaching = to_visit.pop()
        node = fit.trees.nodes[index]
        if depth:
            yield Line(depth - 1, condition)
        if is_leaf(node):
            yield _leaf_line(fit, float(node["value"]), depth)
        elif depth == max_depth:
            yield Line(depth, CUT_SHORT)
        else:
            left = int(left_child(node, index))
            to_visit.append((left + 1, depth + 1, *_branch(fit, node, True, reaching)))
            to_visit.append((left, depth + 1, *_branch(fit, node, False, reaching)))


def _leaf_line(fit: CartFit, value: float, depth: int) -> Line:
    outputs = fit.outputs
    if outputs is not None:
        vector = leaf_vector(fit.trees, value)[None]
        if outputs.classes is None:
            numbers = outputs.numbers(vector)[0]
            return Line(depth, "values: " + ", ".join(f"{number:.10g}" for number in numbers))
        labels = likeliest_labels(outputs.classes, outputs.split(vector))[0]
        return Line(depth, "classes: " + ", ".join(map(str, labels)))
    if fit.classes is None:
        return Line(depth, f"value: {value:.10g}")
    probabilities = leaf_vector(fit.trees, value)
    label = int(fit.choose_classes(probabilities[None])[0])
    purity = f" ({probabilities[label]:.1%})" if probabilities[label] < 1 else ""
    return Line(depth, f"class: {fit.classes[label]}{purity}", label)


def _branch(fit: CartFit, node: Any, is_right: bool, reaching: _Reaching) -> tuple[str, _Reaching]:
    """The condition of one side of a split, and the levels that can reach that side."""
    feature = int(feature_of(node))
    threshold = float(node["value"])
    name = _name(fit.schema, feature)
    if threshold == np.inf:
        return f"{name} is {'missing' if is_right else 'present'}", reaching
    or_missing = " or missing" if missing_goes_right(node) == is_right else ""
    if not is_categorical(node):
        bound = describe(threshold, fit.schema.kinds[feature])
        return f"{name} {'>' if is_right else '<='} {bound}{or_missing}", reaching
    numbers = fit.schema.level_numbers[feature]
    positions = {level: fit.trees.positions[0, numbers[level]] for level in reaching.get(feature, numbers)}
    # A level that the tree never saw has position 0, and goes where missing values do.
    levels = [
        level for level, position in positions.items() if position and (position > threshold) == is_right
    ]
    listed = ", ".join(map(str, levels[:_LEVELS_SHOWN]))
    more = f", and {len(levels) - _LEVELS_SHOWN} more" if len(levels) > _LEVELS_SHOWN else ""
    return f"{name} in {{{listed}{more}}}{or_missing}", reaching | {feature: levels}


def describe_multiway_tree(fit: MultiwayFit, max_depth: int | None) -> Iterator[Line]:
    """The lines of an ID3 or C4.5 tree. A leaf shows its class's weight, and that of all its cases."""
    assert fit.classes is not None
    tree = fit.tree
    to_visit = [(0, 0, "", False)]
    while to_visit:
        index, depth, condition, is_empty = to_visit.pop()
        if depth:
            yield Line(depth - 1, condition)
        if is_empty or not tree.nodes["n_children"][index]:
            weights = tree.class_weights(index)
            label = int(fit.choose_classes(weights[None] / (weights.sum() or 1))[0])
            cases = "no cases" if is_empty else f"{_cases(weights[label])} of {_cases(weights.sum())}"
            yield Line(depth, f"class: {fit.classes[label]} ({cases})", label)
        elif depth == max_depth:
            yield Line(depth, CUT_SHORT)
        else:
            for condition, child in reversed(_branches(tree, fit.schema, tree.nodes[index])):
                to_visit.append((child or index, depth + 1, condition, child is None))


def _cases(weight: float) -> str:
    return f"{round(float(weight), 2):.12g}" if weight >= 0.01 else f"{weight:.2g}"


def _branches(tree: MultiwayTree, schema: Schema, node: Any) -> list[tuple[str, int | None]]:
    """Each branch's condition and node, missing last. An empty leaf has no node, and many share a line."""
    indices = range(node["first_child"], node["first_child"] + node["n_children"])
    children: dict[int, int | None] = dict(zip(tree.nodes["branch"][indices].tolist(), indices, strict=True))
    rest: list[tuple[str, int | None]] = []
    if tree.is_c45 and node["by_level"]:
        feature = int(node["feature"])
        first = schema.level_numbers[feature][schema.levels[feature][0]]
        known = first + np.flatnonzero(tree.known_levels[first : first + schema.level_counts[feature]])
        if (n_empty := len(known) - len(children)) > _LEVELS_SHOWN:
            rest = [(f"{_name(schema, feature)} is one of {n_empty} other levels", None)]
        else:
            children = dict.fromkeys(known.tolist()) | children
    order = sorted(children, key=lambda branch: branch == MISSING)
    return [(_condition(schema, node, branch), children[branch]) for branch in order] + rest


def _name(schema: Schema, feature: int) -> str:
    return schema.names[feature] if schema.names else f"x{feature}"


def _condition(schema: Schema, node: Any, branch: int) -> str:
    feature = int(node["feature"])
    threshold = float(node["threshold"])
    name = _name(schema, feature)
    if branch == MISSING or threshold == np.inf:
        return f"{name} is {'missing' if branch == MISSING else 'present'}"
    if not node["by_level"]:
        return f"{name} {'<=' if branch == AT_MOST else '>'} {describe(threshold, schema.kinds[feature])}"
    levels = schema.levels[feature]
    place = branch - schema.level_numbers[feature][levels[0]]
    return f"{name} is a rare level" if place + 1 == MAX_LEVELS < len(levels) else f"{name} = {levels[place]}"
