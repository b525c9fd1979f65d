"""The command as a process of its own. On a small table, starting and ending take most of its time."""

import contextlib
import gc
import signal
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_SECONDS_WITHOUT_COLLECTING = 3


class _FinderWithoutPandas(PathFinder):
    """Only Dask needs pandas, but scikit-learn imports it wherever it is installed."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if name == "pandas" else super().find_spec(name, path, target)


@contextlib.contextmanager
def _tidying_when_stopped() -> Iterator[None]:
    """By default these signals end Python on the spot, which would leave drafts and scratch folders."""
    received: list[int] = []

    def unwind(number: int, frame: Any) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not cut the tidying short.
            raise SystemExit(128 + number)

    for name in "SIGTERM", "SIGHUP":
        # Windows has no SIGHUP, and nohup has it ignored.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), unwind)
    try:
        yield
    finally:
        if received:  # The parent process should see the signal as the cause.
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])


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
        with _tidying_when_stopped():
            main(prog_name="bagwood")
    finally:
        gc.freeze()  # Python would search them again, several times, as it exits.
