"""Files, frames, Dask and the command."""
