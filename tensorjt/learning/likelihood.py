"""The log-likelihood and its gradient, as a weighted sum of ln Z over cases.

A conditional likelihood has each case twice: as it is, and without its targets and with its
weight negated. The gradient of ln Z by the log-tables is the expected counts, so EM and every
gradient method share this one computation.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from tensorjt.graph import Scope
from tensorjt.learning.counting import count, is_complete
from tensorjt.learning.spool import Store
from tensorjt.learning.weighted import Weighted
from tensorjt.model.tables import Floats
from tensorjt.queries import CompiledNetwork
from tensorjt.queries.entries import Entries


class Sums(NamedTuple):
    """A weighted sum of ln Z, and its gradient by the log-tables."""

    value: float
    counts: Floats

    @classmethod
    def total(cls, terms: Iterable["Sums"]) -> "Sums":
        """The sum of at least one term."""
        return reduce(lambda a, b: cls(a.value + b.value, a.counts + b.counts), terms)


class CaseSums(NamedTuple):
    """The sums over a set of cases, here or on a cluster, without a Markov network's normaliser."""

    at: Callable[[Floats], Sums]
    weight: float
    is_counted: bool
    """Whether the counts are the same for any tables."""


class Tally:
    """Complete cases as their counts, and the others as pieces that await inference."""

    def __init__(
        self,
        jt: CompiledNetwork,
        entries: Entries,
        targets: Scope,
        pieces: Iterable[Weighted],
        store: Store,
    ) -> None:
        self._counts, self._store = np.zeros(len(entries.given)), store
        self.weight, self.is_counted = 0.0, True
        for cases in pieces:
            self.weight += float(cases.weights.sum())
            if targets:
                self._keep(Weighted(cases.batch, -cases.weights).without(targets))
            complete = is_complete(jt.core.graph, cases.batch)
            if complete.any():
                self._counts += count(jt.core.graph, entries, cases.take(complete))
                cases = cases.take(~complete)
            if len(cases):
                self._keep(cases)

    def _keep(self, cases: Weighted) -> None:
        self._store.append(cases.merged())
        self.is_counted = False

    def sums(self, jt: CompiledNetwork, entries: Entries, logs: Floats) -> Sums:
        """The sums under these tables. `jt` lends its plans."""
        used = self._counts != 0
        counted = Sums(float(np.sum(self._counts[used] * logs[used])), self._counts)
        if self.is_counted:
            return counted
        return Sums.total([counted, inferred(jt, entries, logs, self._store)])


def inferred(
    jt: CompiledNetwork, entries: Entries, logs: Floats, pieces: Iterable[Weighted]
) -> Sums:
    """The sums over some cases, by inference."""
    current = jt.with_params(entries.changed(logs))

    def term(cases: Weighted) -> Sums:
        counts, log_z = current.expected_counts(cases.batch, cases.weights)
        return Sums(float(np.sum(cases.weights * log_z)), entries.flat(counts))

    return Sums.total(map(term, pieces))
