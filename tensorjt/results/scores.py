"""Results that give each variable a number, and rank the variables by it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorjt.cases import Batch
from tensorjt.cases.cells import Integers
from tensorjt.model.tables import log
from tensorjt.results.display import Grid
from tensorjt.results.layout import Coded, ResultLayout, Values
from tensorjt.results.result import ByVariable, Result, Variables, counted


def largest_first(values: NDArray[Any]) -> Integers:
    """The order of the last axis by magnitude. Values equal but for rounding keep their order."""
    digits = np.finfo(values.dtype).precision * 2 // 3
    return np.argsort(-log(np.abs(values, dtype=float)).round(digits), axis=-1, kind="stable")


class Scores(Result, ByVariable):
    """`result[name]` is a float, or an array with an entry for each case.

    `scores` holds them all, on axes (cases, variables).
    """

    measure: str

    def __init__(self, variables: Variables, scores: NDArray[Any], batch: Batch) -> None:
        super().__init__(variables, batch)
        self.scores = scores

    def _array(self, position: int, name: str) -> Any:
        return self._per_case(self.scores[:, position])

    @cached_property
    def ranking(self) -> Any:
        """The names, highest score first, on axes ([cases,] ranks); None in an impossible case."""
        order = np.where(np.isnan(self.scores), -1, largest_first(self.scores))
        return self._per_case(Coded(order, list(self.variables)).decoded())

    def layout(self) -> ResultLayout:
        """The carried columns, then a column for each variable."""
        columns = zip(self.variables, self.scores.T, strict=True)
        return ResultLayout.after_carried(self.batch.source, columns)

    def grid(self, limit: int | None = None) -> Grid:
        """The ranking of one case, or a row for each of many cases."""
        if not self.batch.single:
            return Grid.of(self._title(), self.layout(), limit)
        rows = [(name, self[name]) for name in self.ranking[:limit]]
        return Grid(self._title(), ["variable", self.measure], rows, len(self) - len(rows))


class Entropies(Scores):
    """The entropy of each variable's posterior, in nats."""

    measure = "entropy (nats)"


class MutualInformation(Scores):
    """How far observing each candidate is expected to lower the entropy of `target`, in nats."""

    measure = "information (nats)"

    def __init__(
        self, target: str, variables: Variables, scores: NDArray[Any], batch: Batch
    ) -> None:
        super().__init__(variables, scores, batch)
        self.target = target

    def _title(self) -> str:
        return f"{super()._title()}, with {self.target}"


class Contributions(Scores):
    """How far each finding moved the posterior of `target`, given all the other findings.

    The score is the total variation distance between the posteriors with and without it.
    """

    measure = "distance"

    def __init__(
        self,
        target: Variables,
        variables: Variables,
        posterior: NDArray[Any],
        without: NDArray[Any],
        is_present: NDArray[np.bool_],
        batch: Batch,
    ) -> None:
        ((self.target, self.states),) = target.items()
        self._posterior, self._without, self._is_present = posterior, without, is_present
        distances = np.zeros(without.shape[:2], without.dtype)
        for state in range(len(self.states)):
            distances += np.abs(posterior[:, None, state] - without[..., state]) / 2
        super().__init__(variables, distances, batch)

    @property
    def posterior(self) -> Any:
        """The target's posterior given every finding, on axes ([cases,] states)."""
        return self._per_case(self._posterior)

    def without(self, finding: str) -> Any:
        """The target's posterior given all the findings but that on one variable."""
        return self._per_case(self._without[:, self._names.position(finding)])

    def change(self, finding: str) -> Any:
        """What one finding adds to the probability of each state: `posterior` less `without`."""
        return self.posterior - self.without(finding)

    def layout(self) -> ResultLayout:
        """A row for each finding of each case, ranked, with its change to each state."""
        return self._first_cases(len(self.batch))

    def _first_cases(self, count: int) -> ResultLayout:
        order = largest_first(self.scores[:count])
        cases, ranks = np.nonzero(np.take_along_axis(self._is_present[:count], order, axis=1))
        findings = order[cases, ranks]
        changes = self._posterior[cases] - self._without[cases, findings]
        own: list[tuple[str, Values]] = [
            ("finding", Coded(findings, list(self.variables))),
            (self.measure, self.scores[cases, findings]),
            *zip((f"{self.target}={state}" for state in self.states), changes.T, strict=True),
        ]
        return ResultLayout.of_rows(self.batch, cases, own)

    def grid(self, limit: int | None = None) -> Grid:
        """The rows of `layout`."""
        cases = "" if self.batch.single else f" in {counted(len(self.batch), 'case')}"
        title = f"Changes to the posterior of {self.target}{cases}, by finding"
        ends = np.cumsum(self._is_present.sum(axis=1))
        needed = len(ends) if limit is None else int(np.searchsorted(ends, limit)) + 1
        grid = Grid.of(title, self._first_cases(needed), limit)
        return replace(grid, hidden_rows=int(ends.max(initial=0)) - len(grid.rows))
