"""The container of a model file: a deflated zip of one JSON header and `.npy` arrays."""

import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from numpy.lib import format as npy

from bagwood.runtime.compiling import Array
from bagwood.tables.stored import require

HEADER = "header.json"
# Deflate cannot shrink anything by more than this, so a larger claim is false.
_BEST_COMPRESSION = 1032


def write_archive(file: BinaryIO, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
    # Higher levels take several times as long, and save only a few percent.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(HEADER, "w") as member:
            member.write(json.dumps(header).encode())
        for name, array in sorted(arrays.items()):
            with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 1 << 30) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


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
            sum(member.file_size for member in members) <= size * _BEST_COMPRESSION,
            "it declares an impossible size",
        )
        require(HEADER in self._zip.namelist(), "it has no header")
        self._sizes = {
            member.filename[:-4]: member.file_size for member in members if member.filename.endswith(".npy")
        }
        self.header = json.loads(self._zip.read(HEADER))

    def __getitem__(self, name: str) -> Array:
        size = self._sizes[name]
        with self._zip.open(f"{name}.npy") as member:
            require(npy.read_magic(member) == (1, 0), f"the array '{name}' has an unknown form")
            shape, _, dtype = npy.read_array_header_1_0(member)
            require(
                member.tell() + math.prod(shape) * dtype.itemsize == size,
                f"the array '{name}' is not of the size that it declares",
            )
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

    def __contains__(self, name: object) -> bool:
        return name in self._sizes

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)
