"""The categories that a column's type declares, in pandas, Polars and Arrow."""

from typing import Any, NamedTuple

from tensorjt.cases.cells import is_pandas_categorical, runs
from tensorjt.cases.table import CaseTable, is_series


class Categories(NamedTuple):
    """What a categorical column can hold."""

    lists: list[list[Any]]
    """One list, unless the chunks of an Arrow column each have their own."""
    is_ordered: bool


def declared_categories(table: CaseTable, position: int) -> Categories | None:
    """None for a column of plain values."""
    column = table.columns[position]
    if is_pandas_categorical(column):
        return Categories([next(runs(column)).values], bool(column.dtype.ordered))
    is_stored_so = table.kind == "file" and table.names[position] not in table.typed
    if is_stored_so or not is_series(column):
        return None
    from tensorjt.cases import arrow

    # Converting no rows shows the type at no cost.
    empty = arrow.from_column(column.iloc[:0] if hasattr(column, "iloc") else column[:0])
    if empty is None or not hasattr(empty.type, "ordered"):
        return None
    lists = [cells.values for cells in runs(column)]
    if str(getattr(column, "dtype", "")).startswith("Categorical"):
        # Polars lists these as the rows happen to show them, and only an Enum has an order.
        return Categories([[value] for values in lists for value in values], False)
    return Categories(lists, empty.type.ordered)
