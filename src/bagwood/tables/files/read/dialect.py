"""A text file's encoding and separator. chardet and CleverCSV find them, and a mere guess is refused."""

import contextlib
import io
import re
from collections.abc import Callable, Iterator, Set
from typing import IO

import chardet
from chardet.registry import lookup_encoding

from bagwood.runtime.messages import ArgumentError, argument

Opener = Callable[[], IO[bytes]]

NO_SEPARATOR = "\x1f"  # for a file of one column
_SEPARATORS = ",;\t|"
_CHARACTERS_TO_JUDGE = 8000
_LINES_TO_JUDGE = 10
_QUOTED = re.compile(r'"[^"]*"')
_R_HEADER = re.compile(r'"[^"]*"( "[^"]*")+')  # as write.table gives it

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16"]
_WESTERN = "cp1252"
_BYTES_TO_JUDGE = 200_000
_BYTES_IN_A_BLOCK = 1024
# Wrong guesses on short tables mostly score below this, and right ones on a column of words above it.
_LEAST_CONFIDENCE = 0.02
# On French and Italian tables, chardet may prefer Windows-1250, but with little confidence and by a narrow
# margin. On Polish, Czech and Turkish ones, Windows-1252 has under 0.6 of the best confidence.
_WEAK_CONFIDENCE = 0.03
_NEARLY_AS_LIKELY = 0.7
_FEWEST_BYTES_BEYOND_ASCII = 4  # different ones. A sign or two, such as µ and °, fit any encoding.
_RUN_OF_ACCENTS = re.compile(r"([\xa1-\u017f])(?!\1)[\xa1-\u017f]{2,}")
_ADVICE = (
    'Save it as "CSV UTF-8", or give '
    + argument("encoding")
    + ", such as cp1252 (Western) or gb18030 (Chinese)."
)


def find_encoding(opener: Opener, trained_on: str | None) -> str:
    """A short later file shows too little, so it is taken to be Unicode or encoded as in training."""
    data = _past_ascii(opener)
    known = trained_on and lookup_encoding(trained_on)
    candidates = [*_UNICODE, known] if known and known not in _UNICODE else None
    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        # A few accents fit the code pages of DOS as well as they fit those in use today.
        encoding_era=chardet.EncodingEra.ALL if candidates else chardet.EncodingEra.MODERN_WEB,
        max_bytes=_BYTES_TO_JUDGE,
        include_encodings=candidates,
        compat_names=False,
        prefer_superset=not data.isascii(),
        no_match_encoding=None,
    )
    encoding = guesses[0]["encoding"]
    if encoding is None:
        raise ArgumentError(
            "it is not text, Parquet or a workbook. If it is text, give its ", argument("encoding"), "."
        )
    is_certain = encoding.startswith(("ascii", "utf", "iso2022"))
    if candidates or is_certain:
        return encoding
    confidence = guesses[0]["confidence"]
    least = _NEARLY_AS_LIKELY * confidence if confidence < _WEAK_CONFIDENCE else confidence
    likely = [guess["encoding"] or encoding for guess in guesses if guess["confidence"] >= least]
    if _reads_as_western(data, likely):
        return _WESTERN
    has_enough = sum(byte > 0x7F for byte in set(data)) >= _FEWEST_BYTES_BEYOND_ASCII
    if confidence < _LEAST_CONFIDENCE or not has_enough or _is_garbled(data.decode(encoding, "replace")):
        raise ArgumentError("it is not in UTF-8, and has too few words to tell its encoding by. ", _ADVICE)
    return encoding


def _reads_as_western(data: bytes, encodings: list[str]) -> bool:
    """Several code pages share letters such as é with Windows-1252, and chardet may name any of them."""
    western = data.decode(_WESTERN, "replace")
    return any(data.decode(one, "replace") == western for one in encodings) and not _is_garbled(western)


def _is_garbled(text: str) -> bool:
    """English cells give chardet confidence in a Latin code page, which turns other scripts into accents."""
    n_in_runs = sum(len(run[0]) for run in _RUN_OF_ACCENTS.finditer(text))
    n_beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return 2 * n_in_runs > n_beyond_ascii


def _past_ascii(opener: Opener) -> bytes:
    """The bytes from where ASCII ends, since chardet reads only so many. If it never ends, the start."""
    with opener() as file:
        first = file.read(_BYTES_IN_A_BLOCK)
        block = first
        while block and block.isascii():
            block = file.read(_BYTES_IN_A_BLOCK)
        return block + file.read(_BYTES_TO_JUDGE) if block else first


@contextlib.contextmanager
def decoded(opener: Opener, encoding: str) -> Iterator[IO[str]]:
    """The text, with every kind of line end as a line feed, and no byte-order mark."""
    codec = "utf-8-sig" if encoding in ("ascii", "utf-8") else encoding
    try:
        with io.TextIOWrapper(opener(), codec) as file:
            yield file
    except UnicodeError as error:
        raise ArgumentError(f"it is not all in the encoding {encoding}. ", _ADVICE) from error


def find_separator(opener: Opener, encoding: str, trained_on: str | None, wanted: Set[str]) -> str:
    """`wanted` are names, in lower case, that the header is expected to hold."""
    with decoded(opener, encoding) as file:
        start = file.read(_CHARACTERS_TO_JUDGE).replace("\0", "")  # CleverCSV refuses this padding.
    if not start.strip():
        raise ValueError("it is empty.")
    if _is_separated_by_spaces(start, wanted):
        return " "
    candidates = [one for one in sorted({*_SEPARATORS, *(trained_on or "")}) if one in start]
    if not candidates:
        return NO_SEPARATOR
    if len(start) == _CHARACTERS_TO_JUDGE and "\n" in start:
        start = start.rpartition("\n")[0]  # The last line may be cut short.
    # A title or a short row may lack the separator, but otherwise every line has it.
    lines = [line for line in _QUOTED.sub("x", start).split("\n")[:_LINES_TO_JUDGE] if line.strip()]
    in_every_line = [one for one in candidates if all(one in line for line in lines)]
    if len(in_every_line) == 1:
        return in_every_line[0]
    import clevercsv  # Importing it takes half as long as reading 300,000 rows.

    dialect = clevercsv.Detector().detect(start, delimiters=in_every_line or candidates)
    if dialect is None:
        raise ArgumentError("it is not clear what separates its columns. Give ", argument("separator"), ".")
    return dialect.delimiter or NO_SEPARATOR


def _is_separated_by_spaces(start: str, wanted: Set[str]) -> bool:
    """Spaces are in many names and cells, so they separate columns only where the header shows it."""
    first_line = start.partition("\n")[0].strip(" ")
    if _R_HEADER.fullmatch(first_line):
        return True
    words = first_line.lower().split(" ")
    names_wanted = bool(wanted) and len(words) > 1 and wanted <= set(words)
    return names_wanted and not any(separator in start for separator in _SEPARATORS)
