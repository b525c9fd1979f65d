"""Make a leaf of a node of one row, straight from that row's target and weight."""

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import DRAW_BITS, DRAW_MASK, CartWorkspace, Record, RowData
from bagwood.trees.format.leaves import pure_leaf_value
from bagwood.trees.format.nodes import write_leaf


@inlined
def try_single_row(
    work: CartWorkspace, row_data: RowData, targets: Targets, pending: Record, nodes: Array
) -> bool:
    """Gives whether the node has been grown."""
    has_one_row = pending.stop - pending.start == 1
    if has_one_row & work.shortcuts.single_row:
        write_row_as_leaf(nodes[pending.index], row_data, signed(work.bag_rows[pending.start]), targets.scale)
        return True
    return False


@inlined
def write_row_as_leaf(leaf: Record, row_data: RowData, row: int, scale: float) -> None:
    write_leaf(leaf, target_of_row(row_data, row) * scale, weight_of_row(row_data, row))


@inlined
def target_of_row(row_data: RowData, row: int) -> float:
    """As the value of a leaf that holds only this row, divided by the targets' scale."""
    if len(row_data.values):
        return row_data.values[unsigned(row)]
    return pure_leaf_value(signed(row_data.tags[unsigned(row)] >> DRAW_BITS))


@inlined
def weight_of_row(row_data: RowData, row: int) -> float:
    n_draws = signed(row_data.tags[unsigned(row)] & DRAW_MASK)
    return n_draws * (row_data.weight_per_draw[unsigned(row)] if len(row_data.weight_per_draw) else 1.0)
