"""What every writer does."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import BinaryIO

from tensorjt.cases.cells import is_null
from tensorjt.results.layout import Copied, ResultLayout, Values


class Writer(ABC):
    """Takes pieces that all have the same columns."""

    keeps_types = False

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.started = False

    def write(self, layout: ResultLayout) -> None:
        """Add rows."""
        if not self.keeps_types:
            columns = {name: _printable(values) for name, values in layout.columns.items()}
            layout = replace(layout, columns=columns)
        self._write(layout)
        self.started = True

    @abstractmethod
    def _write(self, layout: ResultLayout) -> None: ...

    def close(self, complete: bool) -> None:  # noqa: B027 (most writers hold nothing)
        """Release what the writer holds and, if `complete`, end the file."""


def _printable(values: Values) -> Values:
    """Periods and intervals as text, where Arrow would print the numbers that store them."""
    if isinstance(values, Copied) and hasattr(values.column, "type"):
        from tensorjt.cases import arrow

        if arrow.is_pandas_type(values.column.type):
            cells = arrow.to_list(values.column)
            return Copied([None if is_null(cell) else str(cell) for cell in cells])
    return values
