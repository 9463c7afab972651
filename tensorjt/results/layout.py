"""A result's table before it belongs to any library."""

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorjt.cases import Batch, CaseSource
from tensorjt.cases.cells import Integers
from tensorjt.cases.table import CaseTable, Column


class Coded(NamedTuple):
    """Labels by position; -1 is no label."""

    codes: Integers
    labels: Sequence[str]

    def decoded(self) -> NDArray[np.object_]:
        """The labels, with None where there is none."""
        return np.array([*self.labels, None], object)[self.codes]


class Copied(NamedTuple):
    """A column of the input, in its own library's type."""

    column: Column


class Filled(NamedTuple):
    """Labels that take the place of a column of the input, and its type if they can."""

    coded: Coded
    original: Column | None = None
    categories: Sequence[Any] | None = None
    """Those that the original's type declares."""
    is_piece: bool = False
    """Whether more of the same column may follow."""


Values: TypeAlias = NDArray[Any] | Coded | Copied | Filled


@dataclass(frozen=True, eq=False)
class ResultLayout:
    """Named columns, and the input whose kind and index they take."""

    columns: dict[Hashable, Values]
    table: CaseTable
    rows: Integers | None = None
    """The case that each row belongs to, where a case does not have exactly one row."""

    def __len__(self) -> int:
        if self.rows is not None:
            return len(self.rows)
        last = next(reversed(self.columns.values()), ())
        last = last.coded if isinstance(last, Filled) else last
        return len(last[0] if isinstance(last, Coded | Copied) else last)

    @classmethod
    def after_carried(
        cls, source: CaseSource, own: Iterable[tuple[str, Values]], rows: Integers | None = None
    ) -> "ResultLayout":
        """The carried columns, then a result's own. Where names clash, a carried one gives way."""
        table = source.table
        columns: dict[Hashable, Values] = {}
        for name, values in own:
            columns[free_name(name, columns)] = values
        carried: dict[Hashable, Values] = {}
        for position in source.header.carried:
            name = free_name(table.names[position], columns, carried)
            carried[name] = Copied(table.columns[position])
        return cls(carried | columns, table, rows)

    @classmethod
    def of_rows(
        cls, batch: Batch, cases: Integers, own: Sequence[tuple[str, Values]]
    ) -> "ResultLayout":
        """Any number of rows for each case. With many cases, `case` says whose each row is."""
        if not batch.single:
            own = [(free_name("case", dict(own)), cases + batch.source.first_row), *own]
        return cls.after_carried(batch.source, own, cases)


def free_name(name: Any, *taken: Container[Hashable]) -> Any:
    """`name`, with as many underscores after it as it needs to be new."""
    while any(name in names for names in taken):
        name = f"{name}_"
    return name
