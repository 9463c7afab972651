"""A network's tables as one flat vector, and what the planner may know about their values."""

from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorjt.model import FactorGraph
from tensorjt.model.tables import Floats

Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

# The flat vector starts with three constants. The floor bounds what underflow can lose.
ZERO, ONE, FLOOR = range(CONSTANTS := 3)


class Tables:
    """Log-potentials, shifted so that none is above zero."""

    def __init__(self, graph: FactorGraph) -> None:
        self.graph = graph
        sizes = [table.size for table in graph.log_tables]
        self.starts = list(accumulate(sizes, initial=CONSTANTS))
        """Where each table begins in `logs`, and last the length of `logs`."""
        self.evidence_starts = list(accumulate(graph.cards[: graph.visible], initial=0))
        """Where each variable's states begin in a case's vector, and last its length."""
        self.logs: Floats = np.concatenate([[-np.inf, 0, -np.inf], *graph.log_tables], axis=None)
        self.log_scale = 0.0
        """What the shifts took out of ln Z."""
        self.shifts: Floats = np.zeros(len(self.logs) - CONSTANTS)
        """What was subtracted from each entry."""
        if not graph.directed and sizes:
            peaks = self._per_table(np.maximum, self.logs)
            peaks[peaks == -np.inf] = 0
            self.shifts = np.repeat(peaks, sizes)
            self.logs[CONSTANTS:] -= self.shifts
            self.log_scale = float(peaks[graph.table_of].sum())

    def _per_table(self, reduction: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        return reduction.reduceat(values, np.array(self.starts[:-1], int))

    @cached_property
    def possible(self) -> Mask:
        """Which entries of `logs` are not zero."""
        return self.logs > -np.inf

    @cached_property
    def has_zeros(self) -> list[bool]:
        """For each table, whether it has a zero."""
        return list((~self._per_table(np.logical_and, self.possible)).tolist())

    @cached_property
    def decays(self) -> list[float]:
        """For each table, how far it typically lowers ln Z. Only speed depends on this guess."""
        depth = np.where(self.possible, -self.logs, 0)
        weight = np.exp(self.logs) if self.graph.directed else self.possible.astype(float)
        total = np.maximum(self._per_table(np.add, weight), 1)
        return list((self._per_table(np.add, depth * weight) / total).tolist())
