"""`bagwood warmup`."""

import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import click

import bagwood
from bagwood.cli.options import json_option
from bagwood.cli.terminal import notice, print_json, say, warn


@click.command(epilog="Example, in a Dockerfile: RUN bagwood warmup")
@click.option("--float32", is_flag=True, help="Also compile for tables whose columns are all float32.")
@json_option
def warmup(float32: bool, as_json: bool) -> None:
    """Compile every method now, so that no later run waits."""
    from bagwood.workflows.warmup import compile_kernels, is_cached

    notice("Compiling. The first time, this takes a minute or two.")
    dtypes = ["float64", "float32"] if float32 else ["float64"]
    start = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="bagwood-") as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They would be about the made-up tables.

        def round_trip(model: Any) -> Any:
            bagwood.save(model, Path(folder, "model"))
            return bagwood.load(Path(folder, "model"))

        for dtype in dtypes:
            compile_kernels(dtype, round_trip)
    seconds = time.perf_counter() - start
    if not is_cached():
        warn("The compiled code could not be kept. Set NUMBA_CACHE_DIR to a folder that can be written.")
    if as_json:
        print_json({"seconds": seconds, "cached": is_cached()})
    else:
        say(f"Ready, after {seconds:.1f} s.")
