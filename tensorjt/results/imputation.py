"""The input table with its gaps filled."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from tensorjt.cases.categories import declared_categories
from tensorjt.cases.table import CaseTable
from tensorjt.results.assignments import Explanation, label_columns
from tensorjt.results.layout import Coded, Copied, Filled, ResultLayout, Values, free_name


def imputed(explanation: Explanation) -> Any:
    """The input, in its own kind of frame, with gaps filled and absent variables added.

    The explanation must cover every variable. An impossible row keeps what it had, and its gaps.
    """
    from tensorjt.results.frames import to_frame

    return to_frame(imputed_layout(explanation))


def imputed_layout(explanation: Explanation) -> ResultLayout:
    """The columns of `imputed`."""
    batch = explanation.batch
    table, header = batch.source.table, batch.source.header
    codes = np.where(explanation.codes < 0, batch.codes, explanation.codes)
    absent: dict[int, tuple[str, Coded]] = dict(
        enumerate(label_columns(explanation.variables, codes))
    )
    columns: dict[Hashable, Values] = {}
    for position, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        if position in header.variables:
            _, coded = absent.pop(header.variables[position])
            columns[name] = Filled(
                coded, column, _categories(table, position), table.kind == "file"
            )
        else:
            columns[free_name(name, columns)] = Copied(column)
    for name, coded in absent.values():
        columns[free_name(name, columns)] = Filled(coded)
    return ResultLayout(columns, table)


def _categories(table: CaseTable, position: int) -> list[Any] | None:
    declared = declared_categories(table, position)
    lists = declared.lists if declared else []
    return lists[0] if lists and all(each == lists[0] for each in lists) else None
