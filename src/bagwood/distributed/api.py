"""`fit` and `predict`: what is checked before Dask is loaded, and which fit each kind of table gets."""

from typing import Any, TypeVar

from bagwood.models.base import Model
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.params.constraints import NONE, check_argument, one_of, whole_from
from bagwood.views.text import with_article

Ensemble = TypeVar("Ensemble")


def fit(
    model: Ensemble,
    X: Any,
    y: Any,
    client: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    n_partitions: int | None = None,
) -> Ensemble:
    """Fit a forest or a bag on the workers of a Dask cluster.

    A table in memory goes to each worker once, and gives the same bits as `model.fit`. The rows of a
    Dask DataFrame or array are shuffled, and each partition then fits some of the members.

    Parameters
    ----------
    model : estimator
        A random forest, extra trees, a quantile forest, a survival forest or a bag. It is fitted in place.
    X : table, or Dask DataFrame or array
        The features.
    y : column, or str
        The target, in memory or in Dask. For a Dask DataFrame, it may name a column of `X`.
    client : distributed.Client, optional
        By default, the current one.
    sample_weight, groups : column or str, optional
        As in `model.fit`. They take the same forms as `y`.
    n_partitions : int, optional
        Into how many partitions a Dask table is shuffled: by default as many as it has, and never
        more than there are members. Fewer give a better model, and need more memory in each worker.

    Returns
    -------
    estimator
        `model`. If the fit fails, it is left as it was.
    """
    require_dask()
    if not isinstance(model, BaggedEnsemble):
        raise TypeError(
            f"This {type(model).__name__} cannot be fitted on Dask. Only bagwood's random forests, extra "
            "trees, quantile forests, survival forests and bags can, since their members do not depend on "
            "one another."
        )
    check_argument("n_partitions", n_partitions, NONE | whole_from(1))
    from bagwood.distributed.cluster import current_client
    from bagwood.distributed.executor import fit_on_workers
    from bagwood.distributed.partitioned import fit_partitions
    from bagwood.distributed.partitions import is_lazy, lazy_partitions, with_columns_in_memory

    client = current_client(client)
    columns = {"y": y, "sample_weight": sample_weight, "groups": groups}
    if is_lazy(X):
        fit_partitions(model, lazy_partitions(X, columns, client), client, n_partitions)
    elif n_partitions is not None:
        raise ValueError("n_partitions needs a Dask DataFrame or array, but X is in memory. Leave it out.")
    else:
        fit_on_workers(model, client, X, **with_columns_in_memory(columns, client))
    return model


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """Predict lazily, partition by partition.

    Parameters
    ----------
    model : estimator
        Any fitted bagwood model, however it was fitted.
    X : Dask DataFrame or array
        The rows.
    method : {"predict", "predict_proba"}, default "predict"
        What to ask the model for.

    Returns
    -------
    Dask Series, DataFrame or array
        An array for an array. For a DataFrame, a Series with its index, or a DataFrame with a column
        for each class or output.
    """
    require_dask()
    check_argument("method", method, one_of("predict", "predict_proba"))
    if not (isinstance(model, Model) and hasattr(model, method)):
        raise TypeError(
            f"model must be a bagwood estimator with {method}, but is {with_article(type(model).__name__)}."
        )
    from bagwood.distributed.prediction import predict_lazily

    return predict_lazily(model, X, method)


def require_dask() -> None:
    try:
        import distributed  # noqa: F401
    except ImportError as error:
        raise ModuleNotFoundError(
            "Working on a cluster needs the extra bagwood[dask]. To add it, run: "
            "pip install 'dask[array,dataframe,distributed]'",
            name="distributed",
        ) from error
