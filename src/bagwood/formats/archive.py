"""The container of a model file: a deflated zip of one JSON header and `.npy` arrays.

`zipfile` has no argument for another implementation of deflate, so each open member is given
ISA-L's, which is about six times as fast as zlib's and writes the same format.
"""

import io
import json
import math
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, BinaryIO, Literal

import numpy as np
from isal import isal_zlib
from numpy.lib import format as npy

from bagwood.runtime.arrays import Array
from bagwood.runtime.memory import require_memory
from bagwood.runtime.stored_checks import require
from bagwood.runtime.threads import run_tasks

HEADER = "header.json"
# Deflate cannot shrink anything by more than this, so a larger claim is false.
_MAX_COMPRESSION_RATIO = 1032
# A file may unpack to this many bytes, or to this many times its own size. Real models stay far below that.
_ALWAYS_UNPACKED = 1 << 29
_MAX_EXPANSION = 400
_RAW_DEFLATE = -15  # zlib's `wbits` for a stream with no header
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
    work = sum(array.nbytes for array in arrays.values())  # A byte takes about a nanosecond.
    deflated = run_tasks(_Deflated, list(contents.values()), n_jobs, work)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for (name, chunks), compressor in zip(contents.items(), deflated, strict=True):
            member: Any = archive.open(name, "w", force_zip64=sum(map(len, chunks)) > 1 << 30)
            member._compressor = compressor  # noqa: SLF001
            with member:
                member.writelines(chunks)
        # A huge model that is nearly all zeros must still open, so its file is padded to within the limit.
        unpacked = sum(member.file_size for member in archive.infolist())
        if _expands_too_far(unpacked, file.tell()):
            archive.writestr(zipfile.ZipInfo("padding"), bytes(2 * unpacked // _MAX_EXPANSION))


def _expands_too_far(unpacked: int, size: int) -> bool:
    return unpacked > max(_ALWAYS_UNPACKED, _MAX_EXPANSION * size)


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
    header = io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
    return [header.getvalue(), *_chunks(array)]


def _chunks(array: Array) -> Iterator[memoryview]:
    """Views of an array's bytes, small enough to stay in the processor's cache."""
    content = array.reshape(-1).view(np.uint8).data
    return (content[start : start + _CHUNK_BYTES] for start in range(0, len(content), _CHUNK_BYTES))


def _check_entries(entries: list[zipfile.ZipInfo], file_size: int) -> None:
    """Refuse a file for what it declares, before anything is unpacked."""
    methods = {entry.compress_type for entry in entries}
    require(methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}, "it is not deflated")
    fit_in_file = sum(entry.compress_size for entry in entries) <= file_size
    could_inflate = all(entry.file_size <= entry.compress_size * _MAX_COMPRESSION_RATIO for entry in entries)
    require(fit_in_file and could_inflate, "it declares an impossible size")
    unpacked = sum(entry.file_size for entry in entries)
    require(
        not _expands_too_far(unpacked, file_size),
        f"it would unpack to {unpacked / 1e9:.1f} GB, and the limit is {_MAX_EXPANSION} times its size",
    )
    require_memory(unpacked, "This model", "Load it on a larger machine.")


def _read_npy_header(member: IO[bytes], name: str) -> tuple[np.dtype[Any], list[int], Literal["C", "F"]]:
    """An array's type, shape and order."""
    start = member.read(len(_NPY_MAGIC) + 2)
    header_length = int.from_bytes(start[-2:], "little")
    match = _NPY_HEADER.fullmatch(member.read(header_length))
    if match is None or not start.startswith(_NPY_MAGIC):
        raise ValueError(f"the array '{name}' has an unknown form")
    descr, fortran_order, shape = (group.decode() for group in match.groups())
    lengths = list(map(int, shape.replace(",", " ").split()))
    return np.dtype(descr), lengths, "F" if fortran_order == "True" else "C"


class Archive(Mapping[str, Array]):
    """An open model file. An array is read when it is asked for, after its size is checked."""

    def __init__(self, file: BinaryIO) -> None:
        size = file.seek(0, os.SEEK_END)
        self._zip = zipfile.ZipFile(file)
        entries = self._zip.infolist()
        _check_entries(entries, size)
        require(HEADER in self._zip.namelist(), "it has no header")
        self._arrays = {
            entry.filename.removesuffix(".npy"): entry for entry in entries if entry.filename.endswith(".npy")
        }
        header_entry = self._zip.getinfo(HEADER)
        with self._open(header_entry) as member:
            # With no size, `read` would inflate all that is there before it kept to the declared length.
            self.header = json.loads(member.read(header_entry.file_size))

    def _open(self, entry: zipfile.ZipInfo) -> IO[bytes]:
        member: Any = self._zip.open(entry)
        member._decompressor = isal_zlib.decompressobj(_RAW_DEFLATE)  # noqa: SLF001
        return member

    def __getitem__(self, name: str) -> Array:
        entry = self._arrays[name]
        wrong_size = f"the array '{name}' is not of the size that it declares"
        with self._open(entry) as member:
            dtype, shape, order = _read_npy_header(member, name)
            size = math.prod(shape)
            require(member.tell() + size * dtype.itemsize == entry.file_size, wrong_size)
            array = np.empty(size, dtype)
            for chunk in _chunks(array):
                content = member.read(len(chunk))
                require(len(content) == len(chunk), wrong_size)
                chunk[:] = content
        return array.reshape(shape, order=order)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)
