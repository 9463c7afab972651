"""Many factors of one shape, held as one array."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tensorjt.errors import ModelError
from tensorjt.model.potentials import Floats, Piece, Potential, as_logs, as_plain, read_only
from tensorjt.model.tables import Factor, checked_values, variable_names


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Factors(Potential):
    """A factor on each of `scopes`. They are one parameter, on axes (factors, *states)."""

    values: Floats
    is_log: bool
    _scopes: tuple[tuple[str, ...], ...]

    def __init__(
        self,
        scopes: Iterable[Iterable[str]],
        tables: ArrayLike | None = None,
        *,
        log_tables: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        vars(self).update(name=None if name is None else str(name))
        vars(self).update(_scopes=_checked_scopes(scopes, self._place))
        given = tables if log_tables is None else log_tables
        if given is None or (tables is not None and log_tables is not None):
            raise ModelError(f"{self._place} needs either tables or log_tables, and not both.")
        self._fill(given, log_tables is not None)

    @property
    def _place(self) -> str:
        return "Factors" if self.name is None else f"Factors {self.name!r}"

    def _fill(self, given: ArrayLike, is_log: bool) -> None:
        values = checked_values(given, is_log, self._place)
        count, width = len(self.scopes), len(self.scopes[0])
        if values.ndim != 1 + width or len(values) != count:
            raise ModelError(
                f"{self._place} has shape {values.shape}, but needs ({count}{', states' * width}): "
                "a table for each scope. To share one table, give each Factor the same name."
            )
        vars(self).update(values=values, is_log=is_log)

    @property
    def scopes(self) -> Sequence[tuple[str, ...]]:
        """The variables of each factor."""
        return self._scopes

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each factor."""
        return self.values.shape[1:]

    @property
    def tables(self) -> Floats:
        """The potentials, on axes (factors, *states)."""
        return as_plain(self.values, self.is_log)

    @property
    def log_tables(self) -> Floats:
        """Their logarithms; zeros are -inf."""
        return as_logs(self.values, self.is_log)

    def factorise(self) -> Iterable[Piece]:
        """One stacked piece."""
        return (Piece(self.name, self.scopes, self.values, self.is_log),)

    def with_logs(self, log_tables: Mapping[Any, Any]) -> Self:
        """The same scopes with new values, if `log_tables` names this."""
        if self.name not in log_tables:
            return self
        other = copy.copy(self)
        other._fill(log_tables[self.name], True)
        return other

    def only(self, positions: list[int]) -> Self:
        """Some of the factors, and at least one."""
        other, scopes = copy.copy(self), tuple(self.scopes[at] for at in positions)
        vars(other).update(_scopes=scopes, values=read_only(self.values[positions]))
        return other

    def unstacked(self, names: Iterable[str]) -> list[Factor]:
        """Each factor alone, under the next of `names`."""
        return [
            Factor.of_checked(scope, self.values[at, ...], name, self.is_log)
            for at, (scope, name) in enumerate(zip(self.scopes, names, strict=True))
        ]

    def __repr__(self) -> str:
        return f"Factors({len(self.scopes)} scopes, shape={self.shape}, name={self.name!r})"


def _checked_scopes(given: object, place: str) -> tuple[tuple[str, ...], ...]:
    if isinstance(given, np.ndarray):
        given = given.tolist()
    # A set has no order to match the array's, and a frame would give the names of its columns.
    if isinstance(given, str | set | frozenset) or hasattr(given, "columns"):
        given = None
    if not isinstance(given, Iterable):
        raise ModelError(f"{place} needs a list of scopes, such as [('a', 'b'), ('b', 'c')].")
    place = f"A scope of {place}"
    scopes = tuple([variable_names(scope, place) for scope in given])
    if not scopes:
        raise ModelError("Factors needs at least one scope. With none, leave it out.")
    if len(set(map(len, scopes))) > 1:
        odd = next(scope for scope in scopes if len(scope) != len(scopes[0]))
        raise ModelError(
            f"{place} is {scopes[0]} and another is {odd}, but all need one length. Make a "
            "Factors for each shape."
        )
    return scopes
