"""The command as a process of its own. On a small table, starting and ending take most of its time."""

import gc
import sys
import threading
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_SECONDS_WITHOUT_COLLECTING = 3


class _FinderWithoutPandas(PathFinder):
    """Only Dask needs pandas, but scikit-learn imports it wherever it is installed."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if name == "pandas" else super().find_spec(name, path, target)


def run() -> None:
    # Imports make half a million objects and next to no garbage, so searching them is wasted work.
    gc.disable()
    wake = threading.Timer(_SECONDS_WITHOUT_COLLECTING, gc.enable)
    wake.daemon = True
    wake.start()
    if not any(word.startswith("--scheduler") for word in sys.argv):
        sys.meta_path[:] = [_FinderWithoutPandas if one is PathFinder else one for one in sys.meta_path]
    from bagwood.cli.main import main

    try:
        main(prog_name="bagwood")
    finally:
        gc.freeze()  # Python would search them again, several times, as it exits.
