"""Encoded cases kept between passes, so that data is read once and memory stays flat."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Protocol

from tensorjt.errors import FormatError
from tensorjt.learning.weighted import Weighted

_BYTES_IN_MEMORY = 2**26


class Store(Protocol):
    """A list of pieces, or a spool."""

    def append(self, cases: Weighted, /) -> None: ...

    def __iter__(self) -> Iterator[Weighted]: ...


class Spool:
    """A list of pieces in a private file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets = [0]

    def append(self, cases: Weighted) -> None:
        """Add a piece at the end."""
        try:
            self._file.seek(self._offsets[-1])
            pickle.dump(cases, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise FormatError(
                f"Cannot keep the encoded cases in a temporary file: {error.strerror or error}. "
                "Set TMPDIR to a folder with room."
            ) from None
        self._offsets.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, position: int) -> Weighted:
        self._file.seek(self._offsets[position])
        cases: Weighted = pickle.load(self._file)
        return cases

    def __iter__(self) -> Iterator[Weighted]:
        return map(self.__getitem__, range(len(self)))


@contextmanager
def spool() -> Iterator[Spool]:
    """An empty spool, which moves from memory to disk when it grows large."""
    from tempfile import SpooledTemporaryFile

    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        yield Spool(file)
