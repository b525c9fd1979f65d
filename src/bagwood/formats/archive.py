"""The container of a model file: a deflated zip of one JSON header and `.npy` arrays.

`zipfile` has no argument for another implementation of deflate, so each open member is handed
ISA-L's, which is about six times as fast as zlib's and writes the same format.
"""

import io
import json
import math
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.lib import format as npy

from bagwood.runtime.arrays import Array
from bagwood.runtime.memory import require_memory
from bagwood.runtime.stored_checks import require
from bagwood.runtime.threads import run_tasks

HEADER = "header.json"
# Deflate cannot shrink anything by more than this, so a larger claim is false.
_BEST_COMPRESSION = 1032
# A file may unpack to this many bytes, or to this many times its own size. Real models stay far below that.
_ALWAYS_UNPACKED, _MOST_EXPANSION = 1 << 29, 400
_RAW_DEFLATE = -15
_CHUNK_BYTES = 1 << 18
_NPY_MAGIC = npy.magic(1, 0)
# Only plain numbers. NumPy's own reader takes any type, and evaluates this text to find it.
_NPY_HEADER = re.compile(
    rb"\{'descr': '([<>|][biuf][1248])', 'fortran_order': (False|True), 'shape': \(([0-9, ]*)\), \} *\n"
)


def write_archive(
    file: BinaryIO, header: dict[str, Any], arrays: Mapping[str, Array], n_jobs: int | None = None
) -> None:
    contents = {HEADER: [json.dumps(header).encode()]}
    contents |= {f"{name}.npy": _as_npy(np.ascontiguousarray(arrays[name])) for name in sorted(arrays)}
    work = sum(array.nbytes for array in arrays.values())  # about a nanosecond each
    deflated = run_tasks(_Deflated, list(contents.values()), n_jobs, work)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for (name, chunks), ready in zip(contents.items(), deflated, strict=True):
            member: Any = archive.open(name, "w", force_zip64=sum(map(len, chunks)) > 1 << 30)
            member._compressor = ready
            with member:
                member.writelines(chunks)
        # A huge model that is nearly all zeros must still open, so its file is padded to within the limit.
        unpacked = sum(member.file_size for member in archive.infolist())
        if _expands_too_far(unpacked, file.tell()):
            archive.writestr(zipfile.ZipInfo("padding"), bytes(2 * unpacked // _MOST_EXPANSION))


def _expands_too_far(unpacked: int, size: int) -> bool:
    return unpacked > max(_ALWAYS_UNPACKED, _MOST_EXPANSION * size)


class _Deflated:
    """A member that is deflated beforehand, on any thread. `zipfile` adds only its checksum."""

    def __init__(self, chunks: list[Any]) -> None:
        compressor = isal_zlib.compressobj(1, isal_zlib.DEFLATED, _RAW_DEFLATE)
        self._pieces = iter([*map(compressor.compress, chunks), compressor.flush()])

    def compress(self, _: Any) -> bytes:
        return next(self._pieces)

    def flush(self) -> bytes:
        return b"".join(self._pieces)


def _as_npy(array: Array) -> list[Any]:
    """A `.npy` file in chunks, with no copy of the array."""
    npy.write_array_header_1_0(start := io.BytesIO(), npy.header_data_from_array_1_0(array))
    return [start.getvalue(), *_chunks(array)]


def _chunks(array: Array) -> Iterator[memoryview]:
    """Views of an array's bytes, small enough to stay in the processor's cache."""
    content = array.reshape(-1).view(np.uint8).data
    return (content[start : start + _CHUNK_BYTES] for start in range(0, len(content), _CHUNK_BYTES))


class Archive(Mapping[str, Array]):
    """An open model file. An array is read when it is asked for, after its size is checked."""

    def __init__(self, file: BinaryIO) -> None:
        size = file.seek(0, os.SEEK_END)
        self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        require(
            all(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members),
            "it is not deflated",
        )
        require(
            sum(member.compress_size for member in members) <= size
            and all(member.file_size <= member.compress_size * _BEST_COMPRESSION for member in members),
            "it declares an impossible size",
        )
        unpacked = sum(member.file_size for member in members)
        require(
            not _expands_too_far(unpacked, size),
            f"it would unpack to {unpacked / 1e9:.1f} GB, and the limit is {_MOST_EXPANSION} times its size",
        )
        require_memory(unpacked, "This model", "Load it on a larger machine.")
        require(HEADER in self._zip.namelist(), "it has no header")
        self._arrays = {
            member.filename[:-4]: member for member in members if member.filename.endswith(".npy")
        }
        with self._open(entry := self._zip.getinfo(HEADER)) as member:
            # With no size, `read` would inflate all that is there before it kept to the declared length.
            self.header = json.loads(member.read(entry.file_size))

    def _open(self, entry: zipfile.ZipInfo) -> IO[bytes]:
        member: Any = self._zip.open(entry)
        member._decompressor = isal_zlib.decompressobj(_RAW_DEFLATE)
        return member

    def __getitem__(self, name: str) -> Array:
        with self._open(self._arrays[name]) as member:
            start = member.read(len(_NPY_MAGIC) + 2)
            form = _NPY_HEADER.fullmatch(member.read(int.from_bytes(start[-2:], "little")))
            if form is None or not start.startswith(_NPY_MAGIC):
                raise ValueError(f"the array '{name}' has an unknown form")
            dtype, shape = np.dtype(form[1].decode()), list(map(int, form[3].replace(b",", b" ").split()))
            fault = f"the array '{name}' is not of the size that it declares"
            size = math.prod(shape)
            require(member.tell() + size * dtype.itemsize == self._arrays[name].file_size, fault)
            array = np.empty(size, dtype)
            for chunk in _chunks(array):
                content = member.read(len(chunk))
                require(len(content) == len(chunk), fault)
                chunk[:] = content
        return array.reshape(shape, order="F" if form[2] == b"True" else "C")

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)
