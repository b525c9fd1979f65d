"""Compiled code on disk. Whatever happens to a file there, the worst result is another compilation.

Numba's own cache numbers its files in a shared index, so two processes that compile at once can
pair one signature with another's code. Here a file's name follows from what it holds.
"""

import contextlib
import hashlib
import pickle
import sys
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from bagwood.runtime.atomic_write import replacing

_SEAL_BYTES = 32


def _digest_of_sources() -> bytes:
    """A kernel holds the code and the constants of all that it uses, so any change may make it stale."""
    paths = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


# Taken on import, so that an upgrade under a running process cannot pass its old code off as new.
_SOURCES = _digest_of_sources()


def _seal(path: Path, code: bytes) -> bytes:
    """Differs if the code is damaged, is stale, or is another file's."""
    return hashlib.sha256(_SOURCES + path.name.encode() + code).digest()


class KernelCache(FunctionCache):
    """A file for each signature and processor, in the folder that Numba chooses."""

    def _path(self, signature: Any, codegen: Any) -> Path:
        build = (signature, codegen.magic_tuple(), sys.version, numba.__version__, numba.config.BOUNDSCHECK)
        module, variant = self._py_func.__module__, hashlib.sha256(repr(build).encode()).hexdigest()[:20]
        return Path(self.cache_path, f"{module.rpartition('.')[2]}.{self._py_func.__name__}-{variant}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        path = self._path(signature, context.codegen())
        try:
            content = path.read_bytes()
        except OSError:
            return None
        seal, code = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
        if seal != _seal(path, code):
            return None
        # Numba would first import its whole compiler. Finished code needs only the runtime's symbols.
        rtsys.initialize(context)
        return self._impl.rebuild(context, pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        # The last part names the modules of all that the kernel calls, and loading it would import them.
        # Only code that handles Python objects needs them.
        *parts, _ = self._impl.reduce(compiled)
        path, code = self._path(signature, compiled.codegen), dumps((*parts, ()))
        # A full disk costs the next process a compilation. It must not cost this one its fit.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(_seal(path, code) + code)
