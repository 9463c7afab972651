"""Trainable tables, for `fit` and `jt.trainable`. The arithmetic takes NumPy's arrays or JAX's.

The tables a = [0.5, 0.5] and b = [[1, 0], [0.2, 0.8]], with `a` frozen, are one vector:

    exp(given)   0.5  0.5 | 1    0  | 0.2  0.8
    free         no   no  | yes  no | yes  yes

An optimiser sees a score for each free entry, here three, and `logs` makes tables of any scores.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import accumulate

import numpy as np

from tensorjt.lowering.semirings import Array
from tensorjt.model.tables import Floats
from tensorjt.plan.tables import Ints, Mask
from tensorjt.queries.core import Core, Names
from tensorjt.queries.parameters import frozen_tables, named_tables


def constrained(scores: Array, is_free: Mask, directed: bool, axis: int) -> Array:
    """Log-tables that are zero where they are not free, and whose rows sum to 1 if `directed`."""
    xp = scores.__array_namespace__()
    logs = xp.where(xp.broadcast_to(is_free, scores.shape), scores, -np.inf)
    if not directed:
        return logs
    logs = logs - logs.max(axis, keepdims=True)
    return logs - xp.log(xp.exp(logs).sum(axis, keepdims=True))


class Entries:
    """The entries of the named tables, end to end. A row runs along a table's last axis."""

    def __init__(self, core: Core, frozen: Names | None = ()) -> None:
        tables = named_tables(core)
        starts = accumulate((table.size for table in tables.values()), initial=0)
        self.directed = core.graph.directed
        self.shapes = {name: table.shape for name, table in tables.items()}
        self.spans = {
            name: slice(start, start + table.size)
            for (name, table), start in zip(tables.items(), starts, strict=False)
        }
        self.given = self.flat(tables)
        """The logarithms that the model came with."""
        self.frozen = frozenset(frozen_tables(core, frozen))
        self.free = self.given > -np.inf
        """Which entries are learned: neither zero nor frozen."""
        for name in self.frozen:
            self.free[self.spans[name]] = False

    def flat(self, tables: Mapping[str, Floats]) -> Floats:
        """The vector of some arrays that are shaped like the tables."""
        return np.concatenate([np.zeros(0), *(tables[name] for name in self.spans)], axis=None)

    def table(self, vector: Array, name: str) -> Array:
        """One table's part of a vector."""
        return vector[self.spans[name]].reshape(self.shapes[name])

    def changed(self, logs: Floats) -> dict[str, Floats]:
        """The tables that differ from the model's. The others then stay the same to the bit."""
        differs = logs != self.given
        return {n: self.table(logs, n) for n, span in self.spans.items() if differs[span].any()}

    @cached_property
    def _rows(self) -> list[Ints]:
        """For each length of row, where those of the learned tables are, on axes (states, rows)."""
        by_length: dict[int, list[Ints]] = {}
        for name, span in self.spans.items():
            if name not in self.frozen:
                length = (1, *self.shapes[name])[-1]
                rows = np.arange(span.start, span.stop).reshape(-1, length)
                by_length.setdefault(length, []).append(rows)
        return [np.concatenate(rows).T.copy() for rows in by_length.values()]

    @cached_property
    def _place_in_rows(self) -> Ints:
        """Each entry's position in `_rows`, end to end. A frozen one has 0."""
        order = np.concatenate(self._rows, axis=None)
        places = np.zeros(len(self.given), int)
        places[order] = np.arange(len(order))
        return places

    def _map_rows(self, function: Callable[[Array, Ints], Array], values: Array) -> Array:
        """Apply `function` to all the rows of one length at once. Frozen entries mean nothing."""
        xp = values.__array_namespace__()
        parts = [xp.broadcast_to(function(values[at], at), at.shape).ravel() for at in self._rows]
        return xp.concatenate(parts)[self._place_in_rows]

    def row_sums(self, values: Array) -> Array:
        """For each entry of a learned table, the sum of its row."""
        return self._map_rows(lambda rows, _: rows.sum(0), values)

    @cached_property
    def _score_of(self) -> Ints:
        """For each free entry, the position of its score. The others borrow a neighbour's."""
        return np.asarray(self.free.cumsum().clip(1) - 1)

    def logs(self, scores: Array) -> Array:
        """The tables with these scores as their free entries, and the rows of CPTs normalised."""
        logs = self._map_rows(
            lambda rows, at: constrained(rows, self.free[at], self.directed, 0),
            scores[self._score_of],
        )
        return scores.__array_namespace__().where(self.free, logs, self.given)

    def by_scores(self, logs: Array, gradient: Array) -> Array:
        """Carry a gradient by the tables back through `logs`."""
        if self.directed:
            gradient = gradient - logs.__array_namespace__().exp(logs) * self.row_sums(gradient)
        return gradient[self.free]
