"""A network's tables as one vector, so that no update loops over tables."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from tensorjt.model.tables import Floats
from tensorjt.queries.core import Core, Names
from tensorjt.queries.parameters import frozen_tables, named_tables


class Entries:
    """The entries of the named tables, end to end. A row runs along a table's last axis."""

    def __init__(self, core: Core, frozen: Names = ()) -> None:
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
        self.free = self.given > -np.inf
        """Which entries are learned: neither zero nor frozen."""
        for name in frozen_tables(core, frozen):
            self.free[self.spans[name]] = False
        widths = np.array([(1, *shape)[-1] for shape in self.shapes.values()], int)
        sizes = np.array([table.size for table in tables.values()], int)
        self._widths = np.repeat(widths, sizes // widths)
        self._row_starts = np.cumsum(self._widths) - self._widths

    def flat(self, tables: Mapping[str, Floats]) -> Floats:
        """The vector of some arrays that are shaped like the tables."""
        return np.concatenate([np.zeros(0), *(tables[name] for name in self.spans)], axis=None)

    def changed(self, logs: Floats) -> dict[str, Floats]:
        """The tables that differ from the model's. The others then stay the same to the bit."""
        differs = logs != self.given
        return {
            name: logs[span].reshape(self.shapes[name])
            for name, span in self.spans.items()
            if differs[span].any()
        }

    def by_row(self, values: Floats, reduction: np.ufunc = np.add) -> Floats:
        """For each entry, the sum or other reduction of its row."""
        return np.repeat(reduction.reduceat(values, self._row_starts), self._widths)

    def logs(self, scores: Floats) -> Floats:
        """The tables with these scores as their free entries, and the rows of CPTs normalised."""
        logs = self.given.copy()
        logs[self.free] = scores
        if self.directed:
            logs -= self.by_row(logs, np.maximum)
            logs -= np.log(self.by_row(np.exp(logs)))
        return np.where(self.free, logs, self.given)

    def by_scores(self, logs: Floats, gradient: Floats) -> Floats:
        """Carry a gradient by the tables back through `logs`."""
        if self.directed:
            gradient = gradient - np.exp(logs) * self.by_row(gradient)
        return gradient[self.free]
