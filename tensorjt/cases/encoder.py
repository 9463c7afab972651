"""Evidence of every kind in, a `Batch` out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np

from tensorjt.cases.batch import Batch
from tensorjt.cases.codes import checked_codes, code_type
from tensorjt.cases.draft import Draft
from tensorjt.cases.evidence import Codes, Evidence, StateWeights
from tensorjt.cases.header import Carry, read_header
from tensorjt.cases.inputs import as_column, tables
from tensorjt.cases.states import UNOBSERVED, States
from tensorjt.cases.table import Table
from tensorjt.errors import EvidenceError, OptionError
from tensorjt.model.labels import Labels


class Encoder:
    """Matches evidence to the variables and states of one model."""

    def __init__(self, variables: Mapping[str, tuple[str, ...]]) -> None:
        self.variables = variables
        self.names = Labels(list(variables))
        self._states = [States(name, labels) for name, labels in variables.items()]
        self._sizes = np.array(list(map(len, variables.values())), np.int64)
        self._unobserved = np.full((1, len(variables)), UNOBSERVED, code_type(self._sizes))
        self._all = frozenset(range(len(variables)))

    def encode(self, evidence: Evidence = None, carry: Carry = ()) -> Batch:
        """All the cases in one batch. `carry` names columns to copy to the output."""
        if isinstance(evidence, Batch):
            return evidence
        if evidence is None or isinstance(evidence, Mapping):
            given = evidence or {}
            return (None if carry else self._exact_case(given)) or self._from_dict(given, carry)
        if isinstance(evidence, Codes):
            codes = checked_codes(evidence.array, self.names.labels, self._sizes)
            return Batch(codes, single=len(evidence.shape) == 1, columns=self._all)
        if hasattr(evidence, "iloc") and getattr(evidence, "ndim", 2) == 1:
            return self.encode(_row_as_dict(evidence), carry)
        (batch,) = self._from_tables(evidence, carry, None)
        return batch

    def stream(self, evidence: Evidence, carry: Carry = (), rows: int = 65_536) -> Iterator[Batch]:
        """At least one batch. A file is read `rows` cases at a time; other evidence is whole."""
        if rows < 1:
            raise OptionError(f"A piece needs at least one row, not rows={rows}.")
        if isinstance(evidence, str | PathLike):
            yield from self._from_tables(evidence, carry, rows)
        else:
            yield self.encode(evidence, carry)

    def _exact_case(self, given: Mapping[Any, Any]) -> Batch | None:
        """The usual case, in which every name and label is spelt as in the model."""
        codes = self._unobserved.copy()
        row, numbers = codes[0], self.names.exact
        try:
            for name, label in given.items():
                variable = numbers[name]
                row[variable] = self._states[variable].labels.exact[label]
        except (KeyError, TypeError):
            return None
        return Batch(codes, single=True, columns=frozenset(map(numbers.__getitem__, given)))

    def _from_dict(self, given: Mapping[Any, Any], carry: Carry) -> Batch:
        names, values = list(given), list(given.values())
        columns = [as_column(name, value) for name, value in given.items()]
        header = read_header(Table(names, columns), self.names, carry)
        cases = _count_cases(names, values, columns)
        _check_alignment(names, columns)
        length = 1 if cases is None else cases
        shared = {position for position, column in enumerate(columns) if column is None}
        for position in shared.intersection(header.carried):
            columns[position] = [values[position]] * length
        table = Table(names, columns, length)
        by_row = {at: variable for at, variable in header.variables.items() if at not in shared}
        draft = Draft(self._states, self._unobserved.dtype, table)
        draft.add_columns(by_row)
        for position, variable in header.variables.items():
            if position in shared:
                draft.add_shared(variable, values[position])
        return replace(draft.finish(header), single=cases is None)

    def _from_tables(self, data: object, carry: Carry, rows: int | None) -> Iterator[Batch]:
        header = None
        for table in tables(data, self.names, rows):
            header = header or read_header(table, self.names, carry)
            draft = Draft(self._states, self._unobserved.dtype, table)
            draft.add_columns(header.variables)
            yield draft.finish(header)


def _count_cases(names: list[Any], values: list[Any], columns: list[Any]) -> int | None:
    """The common length of a dict's columns, or None if it has none and so is one case."""
    lengths: dict[int, Any] = {}
    for name, value, column in zip(names, values, columns, strict=True):
        if column is not None:
            lengths.setdefault(len(column), name)
        elif isinstance(value, StateWeights) and value.values.ndim == 2:
            lengths.setdefault(len(value.values), name)
    if len(lengths) > 1:
        counts = " and ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise EvidenceError(
            f"The evidence disagrees on the number of cases: {counts}. A list has a label for "
            "each case, with None where it is unobserved; a set means one of these states."
        )
    return next(iter(lengths), None)


def _check_alignment(names: list[Any], columns: list[Any]) -> None:
    """Columns are paired by position, where pandas would pair them by index."""
    series = [
        (n, column) for n, column in zip(names, columns, strict=True) if hasattr(column, "iloc")
    ]
    for (first, a), (second, b) in pairwise(series):
        if not a.index.equals(b.index):
            raise EvidenceError(
                f"The Series of {first!r} and {second!r} have different indexes. "
                "Put them in one DataFrame, or call .to_numpy() to pair them by position."
            )


def _row_as_dict(row: Any) -> dict[Any, Any]:
    if not row.index.is_unique or row.index.dtype.kind == "i":
        raise EvidenceError(
            "A pandas Series is one case, indexed by distinct variable names. "
            "For a column of cases, call .to_frame() on it."
        )
    return dict(row.items())
