"""The content of one input file, and errors that point into it."""

import io
import json
import os
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensorjt.errors import FormatError, ModelError, OptionError
from tensorjt.formats import limits

FilePath = str | os.PathLike[str]

DIALECTS = ("standard", "pyagrum", "pgmpy")
"""Whose order of axes a table has. The two libraries write some formats in orders of their own."""
GIVE_ENCODING = (
    "Save the file as UTF-8, or name the code page that it was written in, such as cp1252 for "
    "Western Europe or cp1251 for Cyrillic: encoding= in tjt.load, --encoding in tensorjt convert."
)
GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 2**16


class ModelFile(NamedTuple):
    """A file's bytes, decompressed."""

    path: str
    data: bytes
    encoding: str | None = None
    dialect: str | None = None

    @classmethod
    def read(
        cls, path: FilePath, encoding: str | None = None, dialect: str | None = None
    ) -> "ModelFile":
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
        return cls(name, data, encoding, dialect)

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

    def in_doubt(self, cause: str, other: str) -> FormatError:
        """The refusal of a file whose tables may be in the order of the dialect `other`."""
        return self.error(
            f"{cause} If that library wrote it, load it with dialect={other!r}, and otherwise with "
            "dialect='standard'. On the command line, pass --dialect to tensorjt convert."
        )


def unreadable(path: FilePath, error: Exception) -> FormatError:
    """Our error for a failure to open or unpack a file."""
    cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
    return FormatError(f"Cannot read {path}: {cause}.")


def is_decoded(texts: Iterable[str]) -> bool:
    """Whether the texts are free of bytes that `ModelFile.text` could not decode."""
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        return False
    return True


def check_decoded(name: str, states: Sequence[str]) -> None:
    """Refuse a variable whose name or labels are not decoded."""
    if not is_decoded((name, *states)):
        raise ModelError(f"The text of {name!r} is not in the expected encoding. {GIVE_ENCODING}")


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
