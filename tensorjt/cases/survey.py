"""The states that a table shows, for building a model from data."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

import numpy as np

from tensorjt.cases.cells import numbered
from tensorjt.cases.evidence import Evidence
from tensorjt.cases.header import column_position
from tensorjt.cases.inputs import as_column, tables
from tensorjt.cases.states import SOFT, is_gap, unguarded
from tensorjt.cases.table import Column, Table
from tensorjt.errors import EvidenceError
from tensorjt.model.labels import Labels, meaning

_PIECE_ROWS = 65_536


def distinct_labels(data: Evidence, columns: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The labels in each of the named columns: numbers by value, then words by alphabet.

    Spellings that say the same thing, such as `1` and `1.0` or `yes` and `Yes`, are one label.
    An empty column has none.
    """
    names = [columns] if isinstance(columns, str) else list(columns)
    found: dict[str, dict[str | Decimal, str]] = {name: {} for name in names}
    for table in _tables(data, Labels(names)):
        for name, labels in found.items():
            for label in _labels_in(table.columns[column_position(table.names, name)]):
                key = meaning(label)
                # Choosing by the text, not by what came first, makes the row order irrelevant.
                labels[key] = min(label, labels.get(key, label), key=_plainest)
    return {
        name: tuple(labels[key] for key in sorted(labels, key=lambda k: (isinstance(k, str), k)))
        for name, labels in found.items()
    }


def _tables(data: Evidence, names: Labels) -> Iterable[Table]:
    if not isinstance(data, Mapping):
        return tables(data, names, _PIECE_ROWS)
    columns = ((value, as_column(name, value)) for name, value in data.items())
    return [Table(list(data), [[value] if cells is None else cells for value, cells in columns])]


def _labels_in(column: Column) -> Iterator[str]:
    values, positions = numbered(column)
    for position in np.unique(positions).tolist():  # A category may have no cell.
        value = values[position]
        for member in value if isinstance(value, set | frozenset) else [value]:
            if not is_gap(member) and not isinstance(member, SOFT):
                yield _label(member)


def _label(value: object) -> str:
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, trim="-")
    try:
        return unguarded((value.decode() if isinstance(value, bytes) else str(value)).strip())
    except UnicodeDecodeError:
        raise EvidenceError(f"The label {value!r} is not UTF-8. Decode its column first.") from None


def _plainest(label: str) -> tuple[int, str]:
    return len(label), label.swapcase()
