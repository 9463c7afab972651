"""What learning maximises: the log-likelihood, plus the logarithm of a prior."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tensorjt.graph import Scope
from tensorjt.learning.likelihood import CaseSums, Sums, Tally, inferred
from tensorjt.learning.spool import Store
from tensorjt.learning.weighted import Weighted
from tensorjt.model.tables import Floats
from tensorjt.queries import CompiledNetwork
from tensorjt.queries.entries import Entries


class Point(NamedTuple):
    """Tables, and how good they are."""

    logs: Floats
    log_likelihood: float
    objective: float
    gradient: Floats
    """Of the objective, by `logs`. For EM these are the counts, imaginary ones included."""


@dataclass(frozen=True, eq=False)
class Objective:
    """Everything that defines the objective except the cases."""

    jt: CompiledNetwork
    entries: Entries
    targets: Scope
    log_prior_counts: Floats
    l2: float

    @cached_property
    def _prior_counts(self) -> Floats:
        return np.exp(self.log_prior_counts)

    def over(self, pieces: Iterable[Weighted], store: Store) -> CaseSums:
        """Prepare cases to be summed over many times."""
        tally = Tally(self.jt, self.entries, self.targets, pieces, store)
        return CaseSums(partial(tally.sums, self.jt, self.entries), tally.weight, tally.is_counted)

    def at(self, logs: Floats, cases: CaseSums, scale: float = 1.0) -> Point:
        """The objective at some tables. `scale` lets a minibatch stand for all the cases."""
        sums = cases.at(logs)
        if not self.entries.directed and not self.targets:
            nothing = Weighted(self.jt.encoder.encode(), np.array([-cases.weight]))
            sums = Sums.total([sums, inferred(self.jt, self.entries, logs, [nothing])])
        likelihood, prior = scale * sums.value, self._prior(logs)
        return Point(logs, likelihood, likelihood + prior.value, scale * sums.counts + prior.counts)

    def _prior(self, logs: Floats) -> Sums:
        entries, free = self.entries, self.entries.free
        gradient = self._prior_counts
        value = np.sum(gradient * np.where(gradient > 0, logs, 0))
        if self.l2:
            scores = np.where(free, logs, 0)
            if entries.directed:  # A row's scores are fixed only up to a constant.
                scores -= (
                    free
                    * entries.row_sums(scores)
                    / np.maximum(entries.row_sums(free.astype(float)), 1)
                )
            value -= self.l2 / 2 * np.sum(scores**2)
            gradient = gradient - self.l2 * scores
        return Sums(float(value), gradient)

    def loss(self, point: Point, weight: float) -> tuple[float, Floats]:
        """What an optimiser minimises, for a case of weight 1, and its gradient by the scores."""
        slope = self.entries.by_scores(point.logs, point.gradient)
        return -point.objective / weight, -slope / weight
