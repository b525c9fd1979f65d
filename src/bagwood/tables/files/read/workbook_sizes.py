"""Measure an xlsx file before it is loaded. calamine ends the whole process if it runs out of memory."""

import io
import re
import zipfile
from collections import Counter

from bagwood.tables.files.read.limits import is_too_sparse, refuse_expansion

# The place of a cell that has content. One that is only formatted closes its own tag.
_CELL = re.compile(rb"""<(?:\w{1,20}:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,19})["'][^<>]*(?<!/)>""")
# A cell that holds a text gives its number in a list, which all the sheets share.
_TEXT_NUMBER = re.compile(rb"""\st=["']s["'][^<>]*>\s*<(?:\w{1,20}:)?v>\s*(\d{1,19})""")
_TEXT_START = re.compile(rb"<(?:\w{1,20}:)?si[\s/>]")
_TEXT_COUNT = re.compile(rb"""uniqueCount\s*=\s*["']\+?0*(\d{1,30})""")
_ADVICE = "If it is sound, save it as CSV."


def refuse_huge_parts(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        refuse_expansion(sum(part.file_size for part in archive.infolist()), len(data), _ADVICE)
        uses = Counter[bytes]()  # by the number of a shared text
        lengths = []
        for name in archive.namelist():
            if "sheet" in name.lower():
                sheet = archive.read(name)
                _refuse_far_cells(sheet)
                uses.update(_TEXT_NUMBER.findall(sheet))
            elif "sharedstrings" in name.lower():
                lengths = _text_lengths(archive.read(name))
    # A shared text is copied into each cell that uses it.
    n_bytes = sum(lengths[int(number)] * n for number, n in uses.items() if int(number) < len(lengths))
    refuse_expansion(n_bytes, len(data), _ADVICE)


def _text_lengths(texts: bytes) -> list[int]:
    """The bytes of each shared text, with its markup."""
    if any(int(count) > len(texts) for count in _TEXT_COUNT.findall(texts)):
        raise ValueError("it is a damaged workbook, which declares more texts than it holds.")
    return list(map(len, _TEXT_START.split(texts)[1:]))


def _refuse_far_cells(sheet: bytes) -> None:
    """A sheet is loaded as a full rectangle, however few cells it has."""
    places = _CELL.findall(sheet)
    if not places:
        return
    columns, rows = map(set, zip(*places, strict=True))
    last_column = max((letters.upper() for letters in columns), key=lambda letters: (len(letters), letters))
    height = max(map(int, rows))
    if is_too_sparse(_column_number(last_column) * height, len(places)):
        raise ValueError(
            f"a sheet with only {len(places):,} cells reaches to column {last_column.decode()} and row "
            f"{height}. Delete the cells that lie far from its table."
        )


def _column_number(letters: bytes) -> int:
    """A is 1, Z is 26, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
