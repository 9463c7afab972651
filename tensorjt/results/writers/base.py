"""What every writer does."""

from abc import ABC, abstractmethod
from typing import BinaryIO

from tensorjt.results.layout import Layout


class Writer(ABC):
    """Takes pieces that all have the same columns."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.started = False

    def write(self, layout: Layout) -> None:
        """Add rows."""
        self._write(layout)
        self.started = True

    @abstractmethod
    def _write(self, layout: Layout) -> None: ...

    def close(self, complete: bool) -> None:  # noqa: B027 (most writers hold nothing)
        """Release what the writer holds and, if `complete`, end the file."""
