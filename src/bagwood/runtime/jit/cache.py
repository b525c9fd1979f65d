"""Compiled code on disk. Whatever happens to a file there, the worst result is another compilation.

Numba's own cache numbers its files in a shared index, so two processes that compile at once can
pair one signature with another's code. Here a file's name follows from what it holds.
"""

import contextlib
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bagwood.runtime.atomic_write import replacing
from bagwood.runtime.jit.numba_internals import CacheHooks

_CHECKSUM_BYTES = 32


def _digest_of_sources() -> bytes:
    """A kernel holds the code and the constants of all that it uses, so any change may make it stale."""
    paths = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


# Taken on import, so that an upgrade under a running process cannot pass its old code off as new.
_SOURCES = _digest_of_sources()


def _checksum(path: Path, code: bytes) -> bytes:
    """Differs if the code is damaged, is stale, or is another file's."""
    return hashlib.sha256(_SOURCES + path.name.encode() + code).digest()


class KernelCache(CacheHooks):
    """A file for each signature and processor, in the folder that Numba chooses: a checksum, then code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        module = function.__module__.rpartition(".")[2]
        self._kernel_name = f"{module}.{function.__name__}"

    def _path(self, build: str) -> Path:
        digest = hashlib.sha256((build + sys.version).encode()).hexdigest()
        return self.folder / f"{self._kernel_name}-{digest[:20]}.nbc"

    def read(self, build: str) -> bytes | None:
        path = self._path(build)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        code = content[_CHECKSUM_BYTES:]
        is_intact = content[:_CHECKSUM_BYTES] == _checksum(path, code)
        return code if is_intact else None

    def write(self, build: str, code: bytes) -> None:
        path = self._path(build)
        # A full disk costs the next process a compilation. It must not cost this one its fit.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(_checksum(path, code) + code)
