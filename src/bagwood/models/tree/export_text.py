"""Put a tree's splits and leaves into the words of its table, for its text and its chart."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bagwood.models.params.constraints import NONE, check_argument, whole_from
from bagwood.models.params.multi_output import likeliest_labels
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.fit import Fitted
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import MAX_LEVELS, Schema
from bagwood.tables.values import Level, describe
from bagwood.trees.format.leaves import leaf_vector
from bagwood.trees.format.nodes import CATEGORICAL, FLAG_BITS, MISSING_GOES_RIGHT
from bagwood.trees.multiway.tree import AT_MOST, MISSING, MultiwayTree
from bagwood.views.tree_chart import draw_tree
from bagwood.views.tree_text import CUT_SHORT, Line, tree_text

_LEVELS_SHOWN = 20
# By categorical feature, the levels that can reach a node.
_Reaching = dict[int, list[Level]]


class Described:
    """A single tree of any kind, which can be read as text or drawn."""

    def _describe(self, max_depth: int | None) -> Iterator[Line]:
        raise NotImplementedError

    def _lines(self, max_depth: int | None) -> Iterator[Line]:
        check_argument("max_depth", max_depth, NONE | whole_from(1))
        return self._describe(max_depth)

    @reads_one_fit
    def export_text(self, max_depth: int | None = None) -> str:
        """The tree as indented rules.

        Parameters
        ----------
        max_depth : int or None
            The most splits to show between the root and a leaf. None is all.
        """
        return tree_text(self._lines(max_depth))

    @reads_one_fit
    def plot(self, ax: Any = None, max_depth: int | None = 4) -> Any:
        """Draw the tree.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw.
        max_depth : int or None
            The most splits to show between the root and a leaf. Fewer are shown if they do not fit.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return draw_tree(self._lines(max_depth), ax)


def describe_tree(fitted: Fitted, max_depth: int | None) -> Iterator[Line]:
    """The lines of the first tree. A stack stands in for recursion, since trees can be very deep."""
    to_visit: list[tuple[int, int, str, _Reaching]] = [(0, 0, "", {})]
    while to_visit:
        index, depth, condition, reaching = to_visit.pop()
        node = fitted.trees.nodes[index]
        if depth:
            yield Line(depth - 1, condition)
        if node["left_offset"] < 0:
            yield _answer(fitted, float(node["value"]), depth)
        elif depth == max_depth:
            yield Line(depth, CUT_SHORT)
        else:
            for side in 1, 0:
                to_visit.append(
                    (
                        index + int(node["left_offset"]) + side,
                        depth + 1,
                        *_branch(fitted, node, bool(side), reaching),
                    )
                )


def _answer(fitted: Fitted, answer: float, depth: int) -> Line:
    if (outputs := fitted.outputs) is not None:
        vector = leaf_vector(fitted.trees, answer)[None]
        if outputs.classes is None:
            return Line(
                depth, "values: " + ", ".join(f"{number:.10g}" for number in outputs.numbers(vector)[0])
            )
        labels = likeliest_labels(outputs.classes, outputs.split(vector))[0]
        return Line(depth, "classes: " + ", ".join(map(str, labels)))
    if fitted.classes is None:
        return Line(depth, f"value: {answer:.10g}")
    shares = leaf_vector(fitted.trees, answer)
    label, share = int(shares.argmax()), f" ({shares.max():.1%})" if shares.max() < 1 else ""
    return Line(depth, f"class: {fitted.classes[label]}{share}", label)


def _branch(fitted: Fitted, node: Any, right: bool, reaching: _Reaching) -> tuple[str, _Reaching]:
    schema, test, threshold = fitted.schema, int(node["feature_and_flags"]), float(node["value"])
    feature = test >> FLAG_BITS
    name = _name(schema, feature)
    if threshold == np.inf:
        return f"{name} is {'missing' if right else 'present'}", reaching
    or_missing = " or missing" if bool(test & MISSING_GOES_RIGHT) == right else ""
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


def describe_multiway_tree(
    tree: MultiwayTree, schema: Schema, classes: Array, max_depth: int | None
) -> Iterator[Line]:
    """The lines of an ID3 or C4.5 tree. A leaf shows its class's weight, and that of all its cases."""
    to_visit = [(0, 0, "", False)]
    while to_visit:
        index, depth, condition, is_empty = to_visit.pop()
        if depth:
            yield Line(depth - 1, condition)
        if is_empty or not tree.nodes["n_children"][index]:
            weights = tree.class_weights(index)
            cases = "no cases" if is_empty else f"{_cases(weights.max())} of {_cases(weights.sum())}"
            yield Line(depth, f"class: {classes[weights.argmax()]} ({cases})", int(weights.argmax()))
        elif depth == max_depth:
            yield Line(depth, CUT_SHORT)
        else:
            for condition, child in reversed(_branches(tree, schema, tree.nodes[index])):
                to_visit.append((child or index, depth + 1, condition, child is None))


def _cases(weight: float) -> str:
    return f"{round(float(weight), 2):.12g}" if weight >= 0.01 else f"{weight:.2g}"


def _branches(tree: MultiwayTree, schema: Schema, node: Any) -> list[tuple[str, int | None]]:
    """Each branch's condition and node, gaps last. An empty leaf has no node, and many share one line."""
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
    feature, threshold = int(node["feature"]), float(node["threshold"])
    name = _name(schema, feature)
    if branch == MISSING or threshold == np.inf:
        return f"{name} is {'missing' if branch == MISSING else 'present'}"
    if not node["by_level"]:
        return f"{name} {'<=' if branch == AT_MOST else '>'} {describe(threshold, schema.kinds[feature])}"
    levels = schema.levels[feature]
    place = branch - schema.level_numbers[feature][levels[0]]
    return f"{name} is a rare level" if place + 1 == MAX_LEVELS < len(levels) else f"{name} = {levels[place]}"
