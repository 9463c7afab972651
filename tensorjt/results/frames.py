"""Building a pandas, Polars or Arrow table from a layout."""

from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from tensorjt.cases import arrow
from tensorjt.cases.cells import Integers, is_null
from tensorjt.cases.table import Column
from tensorjt.results import filling
from tensorjt.results.layout import Coded, Copied, Filled, ResultLayout, Values


def to_frame(layout: ResultLayout) -> Any:
    """The input's kind of table. For dicts and files, that is pandas if it is installed."""
    kind = layout.table.kind
    if kind == "polars":
        return _to_polars(layout)
    if kind == "arrow" or find_spec("pandas") is None:
        return to_arrow(layout)
    return _to_pandas(layout)


def to_arrow(layout: ResultLayout) -> pa.Table:
    """An Arrow table, which shares the result's memory where it can."""
    arrays = [_array(values, layout.rows) for values in layout.columns.values()]
    return pa.Table.from_arrays(arrays, names=list(map(str, layout.columns)))


def _to_pandas(layout: ResultLayout) -> Any:
    import pandas as pd

    def column(values: Values) -> Any:
        if isinstance(values, Copied):
            own = values.column
            series = own.to_pandas() if isinstance(own, pa.ChunkedArray) else pd.Series(own)
            series = series if layout.rows is None else series.iloc[layout.rows]
            return series.reset_index(drop=True)
        if isinstance(values, Coded):
            return pd.Categorical.from_codes(values.codes, values.labels)
        return filling.as_pandas(values) if isinstance(values, Filled) else values

    frame = pd.DataFrame({name: column(values) for name, values in layout.columns.items()})
    if (index := layout.table.index) is not None:
        frame.index = index if layout.rows is None else index[layout.rows]
    return frame


def _to_polars(layout: ResultLayout) -> Any:
    import polars as pl

    def column(values: Values) -> Any:
        if isinstance(values, Copied):
            return values.column if layout.rows is None else values.column.gather(layout.rows)
        if isinstance(values, Filled):
            return filling.as_polars(values)
        return pl.from_arrow(_array(values, None))

    return pl.DataFrame({str(name): column(values) for name, values in layout.columns.items()})


def _array(values: Values, rows: Integers | None) -> Any:
    if isinstance(values, Coded):
        return arrow.from_codes(*values)
    if isinstance(values, Filled):
        return filling.as_arrow(values)
    if isinstance(values, Copied):
        array = _copied(values.column)
        return array if rows is None else array.take(arrow.from_numbers(rows))
    return arrow.from_numbers(values)


def _copied(column: Column) -> Any:
    array = arrow.from_column(column)
    if array is None:
        return pa.array([None if is_null(cell) else str(cell) for cell in column], pa.string())
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array
