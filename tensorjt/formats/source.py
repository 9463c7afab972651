"""The content of one input file, and errors that point into it."""

import io
import json
import os
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from tensorjt.errors import FormatError, ModelError, OptionError
from tensorjt.formats import limits

FilePath = str | os.PathLike[str]

GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 2**16


class Source(NamedTuple):
    """A file's bytes, decompressed."""

    path: str
    data: bytes
    encoding: str | None = None

    @classmethod
    def read(cls, path: FilePath, encoding: str | None = None) -> "Source":
        """Read a file or a pipe, gzipped or not, up to the limit on size."""
        name = file_name(path)
        try:
            with open(name, "rb", buffering=0) as file:
                data = _up_to_limit(file, name)
            if data.startswith(GZIP_MAGIC):
                import gzip

                data = _up_to_limit(gzip.GzipFile(fileobj=io.BytesIO(data)), name)
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(name, error) from None
        return cls(name, data, encoding)

    def text(self) -> str:
        """The text, with every line ending in LF.

        Bytes that do not decode become lone surrogates. They are harmless in comments, where old
        files have them, and readers refuse them in labels.
        """
        encoding = self.encoding or json.detect_encoding(self.data)  # Any of the UTFs.
        try:
            text = self.data.decode(encoding, "surrogateescape").removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise self.error(f"Cannot read it as {encoding}: {error}.") from None
        return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)

    def error(self, message: str, line: int | None = None) -> FormatError:
        """An error that names this file, and the line if there is one."""
        place = self.path if line is None else f"{self.path}, line {line}"
        return FormatError(f"{place}: {message}")


def unreadable(path: FilePath, error: Exception) -> FormatError:
    """Our error for a failure to open or unpack a file."""
    cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
    return FormatError(f"Cannot read {path}: {cause}.")


def check_decoded(name: str, states: Sequence[str]) -> None:
    """Refuse a variable whose name or labels hold bytes that `Source.text` could not decode."""
    try:
        "".join((name, *states)).encode()
    except UnicodeEncodeError:
        raise ModelError(
            f"The name or a state of {name!r} is not UTF-8 text. Save the file as UTF-8, or pass "
            "its encoding: encoding='latin-1' to tjt.load, or --encoding to tensorjt convert."
        ) from None


def file_name(path: FilePath) -> str:
    """`path` as a string."""
    name = os.fsdecode(path) if isinstance(path, (str, os.PathLike)) else None
    if name is None or "\0" in name:
        raise OptionError(f"Expected the path of a file, not {path!r}.")
    return name


def _up_to_limit(file: io.RawIOBase | io.BufferedIOBase, name: str) -> bytes:
    content = io.BytesIO()
    while content.write(file.read(_BLOCK_BYTES)):
        if content.tell() > limits.MAX_FILE_BYTES:
            raise FormatError(
                f"{name} holds more than {limits.MAX_FILE_BYTES:,} bytes, the limit for a model "
                "file. Build a model of that size from arrays."
            )
    return content.getvalue()
