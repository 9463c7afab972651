"""Which columns of a table are variables, and which are carried to the output."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tensorjt.cases.table import Table
from tensorjt.errors import EvidenceError
from tensorjt.model.labels import Labels

Carry: TypeAlias = str | Iterable[Hashable] | None

_SIMILAR = 0.8
# Short words that mean themselves: "date" is no slip for "rate".
_USUAL_EXTRAS = frozenset(
    {"case", "date", "day", "id", "key", "name", "note", "row", "time", "year"}
)


@dataclass(frozen=True)
class Header:
    """The roles of a table's columns, which go by position."""

    variables: Mapping[int, int] = field(default_factory=dict)
    """The number of the variable that each column of evidence holds."""
    carried: tuple[int, ...] = ()


def column_position(columns: Sequence[Hashable], name: Hashable) -> int:
    """The position of the column that an argument names."""
    if not columns:
        raise EvidenceError(f"There is no column {name!r}: the evidence is not a table.")
    return Labels(list(map(str, columns)), "column").position(name)


def read_header(table: Table, names: Labels, carry: Carry) -> Header:
    """Give each column its role. A dict's keys are carried only if they are named in `carry`."""
    columns, strict = table.names, table.kind == "python"
    place = f" in {table.file_name}" if table.file_name else ""
    named = [carry] if isinstance(carry, str) else () if carry is None else carry
    requested = {column_position(columns, name) for name in named}
    positions: dict[int, int] = {}
    for position, column in enumerate(columns):
        found = names.candidates(column)
        if found or (strict and position not in requested):
            where = place if found else _first_use(table, position)
            variable = names.position(column, where)
            if (first := positions.setdefault(variable, position)) != position:
                raise EvidenceError(
                    f"Variable {names.labels[variable]!r} is given twice{place}, as "
                    f"{columns[first]!r} and as {column!r}. Keep one."
                )
    variables = {position: variable for variable, position in positions.items()}
    others = [position for position in range(len(columns)) if position not in variables]
    if unrequested := [columns[position] for position in others if position not in requested]:
        absent = [name for variable, name in enumerate(names.labels) if variable not in positions]
        _refuse_misspellings(unrequested, absent, place)
    if not strict and not variables:
        raise no_variable_error(columns, names, place)
    return Header(variables, tuple(sorted(requested.union(others))))


def _first_use(table: Table, position: int) -> str:
    """In a list of dicts, the first row that has a key."""
    cells = table.columns[position]
    if not isinstance(cells, list):
        return ""
    return next((table.place(row) for row, cell in enumerate(cells) if cell is not None), "")


def no_variable_error(columns: Sequence[Hashable], names: Labels, place: str) -> EvidenceError:
    """The error for a table that says nothing about the model."""
    return EvidenceError(
        f"No column{place} is a variable of the model. The columns are {_some(columns)}; "
        f"the variables are {_some(names.labels)}. Name each column after its variable."
    )


def _some(names: Sequence[Hashable]) -> str:
    shown = [f"{name!r:.60}" for name in names[:8]]
    return ", ".join(shown + ["..."] * (len(names) > len(shown))) or "none"


def _refuse_misspellings(columns: list[Hashable], absent: list[str], place: str) -> None:
    spellings = {_letters(name): name for name in absent}
    candidates = Labels(list(spellings))
    for column in columns:
        written = _letters(str(column))
        near = candidates.nearest(written, 1, _SIMILAR) or [
            spelling for spelling in spellings if _one_slip_apart(written, spelling)
        ]
        if written and near:
            raise EvidenceError(
                f"Column {column!r}{place} is not a variable, but looks like "
                f"{spellings[near[0]]!r}, which has no column. Rename it or, to copy it to the "
                f"output, pass carry=[{column!r}] (--carry on the command line)."
            )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _one_slip_apart(a: str, b: str) -> bool:
    """Whether one wrong letter or one swap separates two names too short to score as similar."""
    if len(a) != len(b) or a in _USUAL_EXTRAS:
        return False
    slips = [i for i in range(len(a)) if a[i] != b[i]]
    if len(slips) == 2:
        return a[slips[0] : slips[1] + 1] == b[slips[1]] + b[slips[0]]
    return len(slips) == 1 and len(a) > 2
