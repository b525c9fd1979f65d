"""Fit forests and bags on a Dask cluster, and predict there. It needs the extra `bagwood[dask]`."""

from bagwood.distributed.api import fit, predict

__all__ = ["fit", "predict"]
