"""Taking a batch through a route, block by block, and redoing the doubtful cases.

What plain floats cannot hold is redone in log-space, and what that cannot, in fixed point.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tensorjt.cases import Batch
from tensorjt.execute.runner import Cases, Runner
from tensorjt.lowering.exact import Exact
from tensorjt.lowering.semirings import Array, trusted
from tensorjt.model.tables import Floats
from tensorjt.plan.fixed_point import LEAST_POSSIBLE, Fixed, to_floats
from tensorjt.plan.query import Query
from tensorjt.plan.tables import Ints, Tables
from tensorjt.runtime.likelihoods import Likelihoods, Rows
from tensorjt.runtime.log_weights import LogWeights
from tensorjt.runtime.planner import Planner
from tensorjt.runtime.route import Part, Route
from tensorjt.system.machine import for_each


class Outcome(NamedTuple):
    """What one slice gave for a block of cases."""

    part: Part
    log_z: Floats
    """-inf where the slice is impossible, or in doubt."""
    values: Array
    """The outputs on axes (entries, cases), in the runner's semiring."""


class Block:
    """Some cases. Iterating runs each slice, and adds it to `log_z`."""

    def __init__(
        self,
        route: Route,
        runner: Runner,
        parts: Callable[[], Iterator[Part]],
        rows: Rows,
        cases: Cases,
        likelihoods: Likelihoods,
    ) -> None:
        self.route, self.runner, self.rows, self.cases = route, runner, rows, cases
        self.likelihoods, self._parts = likelihoods, parts
        self.log_z: Floats = np.full(len(cases.codes), -np.inf)
        """The sum over the slices so far, without the constant factors of tables and evidence."""

    def __iter__(self) -> Iterator[Outcome]:
        # A walk looks entries up by their flat positions.
        is_walked = self.route.query.is_traced_back and not self.runner.replays
        for part in self._parts():
            checks, outputs = self.runner.run(part.inputs, self.cases)
            log_z = self._log_z(checks)
            self.log_z = np.logaddexp(self.log_z, log_z) if self.route.sliced else log_z
            yield Outcome(part, log_z, np.ascontiguousarray(outputs) if is_walked else outputs)

    def _log_z(self, checks: Array) -> Floats:
        logs: Floats = checks[0] + checks[2:].sum(axis=0)
        return logs

    def doubtful(self) -> Ints | None:
        """The cases that must come again, as positions in the block."""
        # A runner that sums has chosen already, and put those that it left out far below.
        is_low = self.log_z < self.route.program.least_log_z * (1 + self.runner.sums)
        if not is_low.any():
            return None
        return np.flatnonzero(is_low & ((self.log_z > -np.inf) | self.likelihoods.may_overflow))

    def numbers(self) -> Ints:
        """The cases' positions in the batch."""
        return (
            np.arange(self.rows.start, self.rows.stop)
            if isinstance(self.rows, slice)
            else self.rows
        )


class LinearBlock(Block):
    """In plain floats. A slice whose Z misses its bound is left out."""

    _log_doubt: Floats | None = None

    def _log_z(self, checks: Array) -> Floats:
        logs, floor = np.log(checks, dtype=float), self.route.program.log_floor
        scale = logs[2:].sum(axis=0) if len(checks) > 2 else 0.0
        log_z: Floats = logs[0] + scale
        # A second opinion could differ by rounding, and count a case twice.
        is_sure = checks[0] > 0 if self.runner.sums else trusted(checks[0], checks[1], floor)
        if not is_sure.all():
            bound = np.logaddexp(logs[1], floor) + scale
            bound = np.where(is_sure, -np.inf, np.where(np.isnan(bound), np.inf, bound))
            before = self._log_doubt
            self._log_doubt = bound if before is None else np.logaddexp(before, bound)
            log_z[~is_sure] = -np.inf
        return log_z

    def doubtful(self) -> Ints | None:
        if self._log_doubt is None:
            return None
        negligible = self.log_z + math.log(np.finfo(self.runner.dtype).eps)
        return np.flatnonzero(self._log_doubt > negligible)


class ExactBlock(Block):
    """In fixed point. `log_z` is relative to `scale`, the ln Z of each case's heaviest slice."""

    scale: Fixed = None

    def _log_z(self, checks: Array) -> Floats:
        total = super()._log_z
        if self.scale is None:
            runs = (self.runner.run(part.inputs, self.cases)[0] for part in self._parts())
            heaviest = reduce(np.maximum, map(total, runs if self.route.sliced else [checks]))
            self.scale = np.where(heaviest < LEAST_POSSIBLE, 0, heaviest)
        return to_floats(total(checks) - self.scale)

    def doubtful(self) -> None:
        return None


Reader = Callable[[Block], None]
"""Goes through a block's outcomes and keeps what it needs. A doubtful case comes again later."""


def sweep(
    planner: Planner,
    tables: Tables,
    query: Query,
    batch: Batch,
    read: Reader,
    weights: Floats | None = None,
) -> LogWeights:
    """Give every case to `read`, and return ln Z for each."""
    log_z = np.empty(len(batch))
    if not len(batch):
        return LogWeights(0, log_z)
    route, runner = planner.choose(query, batch, tables)
    likelihoods = Likelihoods(batch, tables)
    scale = likelihoods.scale

    def run(runner: Runner, selection: Ints | None) -> Ints | None:
        """Run some cases, or all, and return the doubtful ones."""
        parts, kind, doubtful = route.parts(runner, tables), _kind_of_block(runner), []

        def run_block(rows: Rows) -> None:
            codes = batch.codes[rows]
            # Overflow and 0 * inf happen only in cases that come again.
            with np.errstate(all="ignore"):
                soft = likelihoods.rows(rows, len(codes), runner)
                cases = Cases(codes, soft, None if weights is None else weights[rows])
                read(block := kind(route, runner, parts, rows, cases, likelihoods))
            log_z[rows] = block.log_z
            if isinstance(block, ExactBlock):
                scale[rows] += block.scale
            if (again := block.doubtful()) is not None and len(again):
                doubtful.append(block.numbers()[again])

        count = len(batch) if selection is None else len(selection)
        size = _block_size(route, runner, count, likelihoods.entries)
        blocks = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        pieces: Sequence[Rows] = (
            blocks if selection is None else [selection[block] for block in blocks]
        )
        for_each(run_block, pieces, runner.workers)
        return np.sort(np.concatenate(doubtful)) if doubtful else None

    again = run(runner, None)
    if again is not None and not runner.semiring.is_log:
        with planner.lock:
            in_logs = route.runner(len(again), redo=True)
        runner.rest()
        again = run(in_logs, again)
        in_logs.rest()
    if again is not None:
        scale = np.full(len(batch), scale, object)
        run(route.exact_runner, again)
    log_z += likelihoods.small_scale
    return LogWeights(scale, log_z)


def _kind_of_block(runner: Runner) -> type[Block]:
    if isinstance(runner.semiring, Exact):
        return ExactBlock
    return Block if runner.semiring.is_log else LinearBlock


def _block_size(route: Route, runner: Runner, count: int, likelihoods: int) -> int:
    """Whole tiles, and few enough that every worker has some and the evidence fits in memory."""
    size = min(runner.block, -(-count // (runner.workers * runner.lanes)) * runner.lanes)
    if runner.lanes > 1:
        return size
    # Slices are added up in a copy of the whole result.
    beside = likelihoods + route.program.result_size * bool(route.sliced)
    fits = route.options.budget // (4 * runner.workers * beside + 1)
    return max(min(runner.block, max(size, 64), fits), 1)
