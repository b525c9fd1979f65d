"""The command as a process of its own: how it stops on a signal, and how it exits."""

import contextlib
import gc
import signal
import sys
from collections.abc import Iterator
from types import FrameType

from bagwood.cli.main import main

_STOP_SIGNALS = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]
# At Python's default, searching the imports' new objects for garbage takes a tenth of a short command.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextlib.contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """By default these signals end Python at once, which would leave temporary files behind."""
    received: list[int] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not interrupt the cleanup.
            raise SystemExit(128 + number)

    for number in _STOP_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:  # Under nohup, SIGHUP must stay ignored.
            signal.signal(number, unwind)
    try:
        yield
    finally:
        if received:  # The parent process should see the signal as the cause.
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])


def run() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with _cleaning_up_on_signals():
            main(prog_name="bagwood")
    finally:
        # As it exits, Python would search the imports' half a million objects for garbage, several times.
        gc.freeze()
