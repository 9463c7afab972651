"""A text file or a pipe, gzipped or not, in blocks of whole lines."""

import gzip
import io
import os
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from tensorjt.cases.files import limits
from tensorjt.errors import FormatError, TensorJTWarning
from tensorjt.formats.source import GZIP_MAGIC

BLOCK_CHARACTERS = 2**22
SAMPLE_BYTES = 2**22

# In order of preference: almost any bytes are also valid Windows-1252.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_REMEDY = "Save it as UTF-8 CSV, or give a Parquet file or a workbook its usual extension."


def blocks(path: Path) -> Generator[tuple[str, float], None, None]:
    """Lines that end in LF, with the share of the file that has been read."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        is_packed = file.peek(2).startswith(GZIP_MAGIC)
        with _decoded(gzip.GzipFile(fileobj=file) if is_packed else file, path) as text:
            characters = 0
            while block := _whole_lines(text, path):
                characters += len(block)
                if size and characters > max(
                    limits.ANY_RATIO_CHARACTERS, limits.MAX_GZIP_RATIO * file.tell()
                ):
                    raise FormatError(
                        f"{path} unpacks to more than {limits.MAX_GZIP_RATIO} times its size, the "
                        "limit for gzip. If it is meant to, unpack it first."
                    )
                yield block, file.tell() / size if size else 0.0


def _decoded(stream: Any, path: Path) -> TextIO:
    buffered = io.BufferedReader(stream, SAMPLE_BYTES)
    sample = buffered.peek()
    end = len(sample)
    while len(sample) == SAMPLE_BYTES and end > 4 and not sample[end - 2 : end].isascii():
        end -= 4  # Do not cut a character in two.
    matches = charset_normalizer.from_bytes(
        sample[:end],
        steps=1,
        threshold=float("inf"),
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match).partition("\n")[0]:
        raise FormatError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {_REMEDY}")
    if match.encoding == "cp1252":
        _warn_of_guess(str(match), path)
    return io.TextIOWrapper(buffered, "utf_8_sig" if match.encoding == "utf_8" else match.encoding)


def _warn_of_guess(sample: str, path: Path) -> None:
    # Nothing in a file tells one legacy code page from another, so its owner must look.
    at = next((i for i, letter in enumerate(sample) if not letter.isascii()), 0)
    line = sample.count("\n", 0, at) + 1
    shown = sample[max(at - 20, sample.rfind("\n", 0, at) + 1) : at + 20].partition("\n")[0]
    warnings.warn(
        f"{path} is not UTF-8, and is read as Windows-1252: line {line} has {shown.strip()!r}. "
        "If its letters are wrong, the file is in another code page; save it as UTF-8 CSV.",
        TensorJTWarning,
        stacklevel=2,
    )


def _whole_lines(text: TextIO, path: Path) -> str:
    try:
        block, rest = text.read(BLOCK_CHARACTERS), text.readline(limits.MAX_ROW_CHARACTERS)
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise FormatError(
            f"{path} starts as {error.encoding} text, but {near!r} further on is not. {_REMEDY}"
        ) from None
    if len(rest) == limits.MAX_ROW_CHARACTERS:
        raise FormatError(
            f"{path} has a line of more than {limits.MAX_ROW_CHARACTERS:,} characters, the limit "
            "for a row. A file of cases has a line for each case."
        )
    block += rest
    return block + "\n" if block and not block.endswith("\n") else block
