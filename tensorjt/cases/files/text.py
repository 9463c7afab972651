"""Bytes to text, for a file that is too large to hold or a pipe that cannot rewind."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from tensorjt.errors import FormatError

SAMPLE_BYTES = 2**22

# In order of preference: almost any bytes are also valid Windows-1252.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


class _Rewound(io.RawIOBase):
    """A stream whose start has already been read."""

    def __init__(self, start: bytes, rest: io.BufferedIOBase) -> None:
        self._start = io.BytesIO(start)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or self._rest.readinto(buffer)


@contextmanager
def decoded(stream: io.BufferedIOBase, path: Path) -> Iterator[TextIO]:
    """The text, without a byte-order mark and with every line ending in LF."""
    start = stream.read(SAMPLE_BYTES)
    end = len(start)
    if end == SAMPLE_BYTES:
        while end > 4 and not start[end - 2 : end].isascii():  # Do not cut a character in two.
            end -= 4
    matches = charset_normalizer.from_bytes(
        start[:end],
        steps=1,
        threshold=float("inf"),
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )
    remedy = "Save it as UTF-8 CSV, or give a Parquet file or a workbook its usual extension."
    encoding = min((match.encoding for match in matches), key=_ENCODINGS.index, default=None)
    if encoding is None:
        raise FormatError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {remedy}")
    codec = "utf_8_sig" if encoding == "utf_8" else encoding
    try:
        with io.TextIOWrapper(io.BufferedReader(_Rewound(start, stream), 2**16), codec) as text:
            yield text
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise FormatError(
            f"{path} starts as {error.encoding} text, but {near!r} further on is not. {remedy}"
        ) from None
