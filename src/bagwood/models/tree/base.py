"""What single trees of every kind offer: their size, their importances, and a view as text or a chart."""

from collections.abc import Iterator
from typing import Any, TypeVar

from bagwood.models.base import Model
from bagwood.models.params.constraints import NONE, check_argument, whole_from
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.fit import SingleTreeFit
from bagwood.runtime.arrays import Array
from bagwood.views.tree_chart import draw_tree
from bagwood.views.tree_text import Line, tree_text

AnyTreeFit = TypeVar("AnyTreeFit", bound=SingleTreeFit)


class SingleTree(Model[AnyTreeFit]):
    max_features: Any

    def _describe(self, max_depth: int | None) -> Iterator[Line]:
        raise NotImplementedError

    def _lines(self, max_depth: int | None) -> Iterator[Line]:
        check_argument("max_depth", max_depth, NONE | whole_from(1))
        return self._describe(max_depth)

    def get_n_leaves(self) -> int:
        """The number of leaves. In C4.5, a level that no case brought to a test has an empty one."""
        return self._fitted.count_leaves()

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return self._fitted.depth()

    @property
    def feature_importances_(self) -> Array:
        """Each feature's fraction of the impurity decrease in training. It favours many-valued features."""
        return self._fitted.importances(self.n_jobs).copy()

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
