"""The sums over cases as a traceable function of the tables, and the cases as it takes them.

With `targets`, or in a Markov network, the denominator is more cases with negated weights. Two
cases of the Markov network a - b, in room for four, become

    codes     a   0   1  -1   0
              b   1  -1  -1   1
    weights       1   1  -2   0

The last column is padding. It repeats the first, so that what all cases observe stays observed.
"""

from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from tensorjt.errors import TooLargeError
from tensorjt.execute.xla.compensated import COMPENSATED
from tensorjt.learning.likelihood import Sums
from tensorjt.learning.weighted import Weighted
from tensorjt.lowering.semirings import Array
from tensorjt.model.tables import Floats
from tensorjt.plan.query import Pattern, Query
from tensorjt.plan.tables import CONSTANTS
from tensorjt.queries.core import Core
from tensorjt.runtime.traced import Spec, Traced

_MOST_BYTES = 2**26
"""Of the cases of one step. It is what a spool keeps in memory."""
_LARGEST_LOG = 2.0**20
"""Only a host call can redo a case in fixed point, which far larger logarithms need."""


class Packed(NamedTuple):
    """The cases of one step, on the last axis."""

    codes: Array
    scores: Array
    """The log-likelihood of each state, or no rows if all the evidence is hard."""
    weights: Array


class TracedSums:
    """One program for all the steps, each of which is some pieces. Or a `TooLargeError`."""

    def __init__(self, core: Core, steps: Iterable[Iterable[Weighted]]) -> None:
        self._core, graph = core, core.graph
        self._room = self._score_rows = 0
        observed = np.ones(graph.visible, bool)
        _check_logs(core.tables.logs)
        for pieces in steps:
            count = 0
            for cases in pieces:
                count += len(cases)
                observed &= cases.batch.codes.min(axis=0) >= 0
                for logs in cases.batch.log_likelihoods.values():
                    _check_logs(logs)
                    self._score_rows = core.tables.evidence_starts[-1]
                if count * (cases.batch.codes[0].nbytes + 8 * self._score_rows + 8) > _MOST_BYTES:
                    raise TooLargeError("The cases of one step are too many to hold at once.")
            self._room = max(self._room, count)

        named = graph.table_names
        self._is_named = np.repeat(
            [table in named for table in range(len(graph.log_tables))], np.diff(core.tables.starts)
        )
        pattern = Pattern(frozenset(np.flatnonzero(observed).tolist()))
        spec = Spec(Query(tables=tuple(named)), (), core.options.dtype, True, pattern)
        self._traced = Traced(core.planner, spec) if self._room else None

    def packed(self, pieces: Iterable[Weighted]) -> Packed:
        """The pieces of a step side by side, padded to the one size that is compiled."""
        core, pieces = self._core, list(pieces)
        codes = np.concatenate(
            [
                np.zeros((core.graph.visible, 0), np.int8),
                *(cases.batch.codes.T for cases in pieces),
            ],
            axis=1,
        )
        scores, weights = np.zeros((self._score_rows, self._room)), np.zeros(self._room)
        starts, end = core.tables.evidence_starts, 0
        for cases in pieces:
            own = slice(end, end := end + len(cases))
            weights[own] = cases.weights
            for variable, logs in cases.batch.log_likelihoods.items():
                scores[starts[variable] : starts[variable + 1], own] = logs.T
        padding = codes[:, :1].repeat(self._room - end, axis=1)
        scores[:, end:] = scores[:, :1]
        return Packed(np.concatenate([codes, padding], axis=1), scores, weights)

    def at(self, logs: Array, cases: Packed) -> Sums:
        """The weighted sum of ln Z under the named tables `logs`, and the expected counts."""
        if self._traced is None:
            return Sums(0.0, jnp.zeros_like(logs))
        dtype = self._core.options.dtype
        if not self._is_named.all():
            logs = jnp.asarray(self._core.tables.logs[CONSTANTS:]).at[self._is_named].set(logs)
        parts, counts, scale = self._traced.posteriors(
            logs.astype(dtype), cases.codes, cases.scores.astype(dtype), cases.weights.astype(dtype)
        )
        log_z = COMPENSATED.from_parts(parts + scale, np.dtype(np.float64))
        return Sums(jnp.sum(cases.weights * log_z), counts.astype(float))


def _check_logs(logs: Floats) -> None:
    if np.abs(logs).max(where=logs > -np.inf, initial=0) > _LARGEST_LOG:
        raise TooLargeError("The logarithms are too large for a traced program.")
