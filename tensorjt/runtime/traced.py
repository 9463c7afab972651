"""Programs as traceable functions of tables that the caller owns. Cases are on the last axis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tensorjt.execute.runner import Wiring
from tensorjt.execute.xla.compensated import COMPENSATED
from tensorjt.execute.xla.interpreter import run_tile, store, take, window
from tensorjt.execute.xla.layout import case_entries, layout
from tensorjt.execute.xla.traceback import Script, trace_back
from tensorjt.graph import Scope
from tensorjt.lowering.bytecode import Bytecode
from tensorjt.lowering.circuit import Circuit
from tensorjt.lowering.semirings import Array, Linear, Log, Semiring, trusted
from tensorjt.lowering.traceback import choices_of
from tensorjt.plan.contraction import Contraction, contraction
from tensorjt.plan.problem import general_problem
from tensorjt.plan.program import Op
from tensorjt.plan.query import Pattern, Query
from tensorjt.plan.schedules import schedule
from tensorjt.plan.search import Search
from tensorjt.plan.slicing import whole
from tensorjt.plan.tables import CONSTANTS, FLOOR, Ints
from tensorjt.runtime.planner import Planner


@jax.custom_jvp
def _divide(left: Array, right: Array) -> Array:
    return Linear(jnp).pair(Op.DIVIDE, left, right)


@_divide.defjvp
def _divide_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # JAX's own rule squares the divisor, which overflows when Z is small.
    quotient = _divide(*primals)
    return quotient, _divide(tangents[0] - quotient * tangents[1], primals[1])


@dataclass(frozen=True)
class _SmoothLinear(Linear):
    def pair(self, op: Op, left: Array, right: Array) -> Array:
        return _divide(left, right) if op == Op.DIVIDE else super().pair(op, left, right)


class _WideLog(Log):
    def from_shifted(self, logs: Array, shifts: Array) -> Array:
        return logs.astype(np.float64) - shifts


class _Segments:
    """Consecutive stretches of a vector, such as its tables, each shifted to peak at 0."""

    def __init__(self, sizes: list[int], uses: list[int]) -> None:
        lengths = np.array(sizes, int)
        starts, widths = np.cumsum(lengths) - lengths, 2 ** np.ceil(np.log2(lengths)).astype(int)
        # Stretches of about one length are gathered together: a few operations serve them all.
        groups = [np.flatnonzero(widths == width) for width in np.unique(widths)]
        self._tables = [
            starts[group] + np.arange(lengths[group].max())[:, None] % lengths[group]
            for group in groups
        ]
        order = np.concatenate([np.zeros(0, int), *groups])
        self._owner = np.repeat(np.argsort(order), lengths)
        self._uses = np.array(uses, int)[order]

    def shifted(self, logs: Array) -> tuple["Shifted", Array]:
        """The entries with their shifts, and in parts what those take out of ln Z."""
        if not self._tables:
            return Shifted(logs, logs), jnp.zeros((3, *logs.shape[1:]))
        fixed = lax.stop_gradient(logs)
        peaks = jnp.concatenate([take(fixed, table).max(axis=0) for table in self._tables])
        peaks = Log(jnp).finite(peaks)
        parts = COMPENSATED.parts(COMPENSATED.from_logs(peaks))
        scale = (jnp.moveaxis(parts, 1, -1) * self._uses).sum(-1)
        return Shifted(logs, take(peaks, self._owner)), scale


class Shifted(NamedTuple):
    """`logs - shifts`, not yet rounded."""

    logs: Array
    shifts: Array


class Spec(NamedTuple):
    """Which function of the network is meant.

    It takes the entries of the shared tables, in order, and a vector for each case: the
    log-likelihood of each state of each variable, then the entries of the `per_case` tables.
    """

    query: Query
    per_case: Scope
    dtype: str
    zeros: bool = False
    """Whether the model's zeros are zero whatever the tables hold."""
    pattern: Pattern = Pattern()


class Traced:
    """One query on the general plan."""

    def __init__(self, planner: Planner, spec: Spec) -> None:
        tables, options, query = planner.tables, planner.options, spec.query
        graph, self.query = tables.graph, query
        self.problem = problem = general_problem(tables, spec.per_case)
        if query.kind == "maximum" and len(graph.cards) > graph.visible:
            inward = contraction(problem, query, Search(options.order, options.effort))
        else:
            inward = Contraction.of(planner.plan)
        dtype = spec.dtype if query.kind == "beliefs" else None
        self.program = whole(schedule(problem, inward, query, dtype), options.budget).program
        self.circuit = Circuit(self.program, problem, options.budget, on_host=False)
        self._most_lanes = max(options.budget // (3 * case_entries(self.circuit)), 1)
        self._bytecodes: dict[int, Bytecode] = {}

        sizes = [table.size for table in graph.log_tables]
        uses = np.bincount(graph.table_of, minlength=len(sizes)).tolist()
        shared = sorted(set(range(len(sizes))).difference(spec.per_case))
        self._shared = _Segments([sizes[t] for t in shared], [uses[t] for t in shared])
        self._cases = _Segments(
            [*graph.cards[: graph.visible], *(sizes[t] for t in spec.per_case)],
            [1] * graph.visible + [uses[t] for t in spec.per_case],
        )
        is_shared = np.repeat(
            [True, *(t not in spec.per_case for t in range(len(sizes)))], [CONSTANTS, *sizes]
        )
        wiring = Wiring.of(self.program, problem)
        self._wiring = Wiring((np.cumsum(is_shared) - 1)[wiring.shared], wiring.cases)

    def posteriors(
        self, shared: Array, codes: Array, scores: Array, weights: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """ln Z in parts on axes (3, cases), the query's result, and the shared tables' scale.

        `codes` is on axes (variables, cases). `scores` is on axes (entries, cases or 1), and has no
        entries if all are zero. The result is on axes (entries, cases), or summed with `weights`.
        """
        cases = self._with_codes(codes, scores)
        if weights is None:
            return self.tiled(shared, cases, Tile.posteriors)
        parts, sums, scale = self.tiled(shared, cases, lambda t: t.posteriors(t.own(weights)))
        return parts, sums.sum(axis=1), scale

    def assignment(self, shared: Array, codes: Array, scores: Array, *uniforms: Array) -> Array:
        """Codes on axes (variables, cases): an MPE or, given a uniform for each, a sample."""
        script, variables = Script.of(choices_of(self.program, self.query)), len(self.problem.cards)

        def each(tile: Tile) -> tuple[Array, Array]:
            def walked(logs: Array) -> Array:
                own = map(tile.own, uniforms)
                return trace_back(script, logs, jnp.arange(len(logs)), variables, *own)

            def redone() -> tuple[Array, Array]:
                log_z, logs = tile.in_compensated_logs()
                states = jnp.where(COMPENSATED.is_imprecise(log_z), -1, walked(logs))
                return COMPENSATED.parts(log_z), states

            log_z, logs = tile.in_logs()
            found: tuple[Array, Array] = lax.cond(
                (log_z >= self.program.least_log_z).all(),
                lambda: (COMPENSATED.parts(COMPENSATED.from_logs(log_z)), walked(logs)),
                redone,
            )
            return found

        parts, states, _ = self.tiled(shared, self._with_codes(codes, scores), each)
        return jnp.where(parts[-1] > -jnp.inf, states[: len(codes)], -1)

    def _with_codes(self, codes: Array, scores: Array) -> Array:
        graph = self.problem.tables.graph
        variables, states = state_owners(graph.cards[: graph.visible])
        scores = scores if len(scores) else jnp.zeros((len(variables), 1), scores.dtype)
        allowed = (codes[variables] == states[:, None]) | (codes[variables] < 0)
        tables = ((0, len(scores) - len(variables)), (0, 0))
        return jnp.where(jnp.pad(allowed, tables, constant_values=True), scores, -np.inf)

    def tiled(
        self, shared: Array, cases: Array, each: Callable[["Tile"], tuple[Array, Array]]
    ) -> tuple[Array, Array, Array]:
        """ln Z, and the columns that `each` makes of every tile: one for each case, or just one.

        ln Z is in parts on axes (3, cases). The shared tables' scale, in parts too, comes last.
        """
        count, dtype = cases.shape[1], cases.dtype
        lanes, width = layout(self.circuit, dtype.itemsize, min(max(count, 1), self._most_lanes))
        if width not in self._bytecodes:
            self._bytecodes[width] = Bytecode(self.circuit, width)
        bytecode, tiles = self._bytecodes[width], max(-(-count // lanes), 1)
        (logs, shifts), log_scale = self._shared.shifted(shared)
        logs = jnp.concatenate([jnp.array([-np.inf, 0, -np.inf], dtype), logs])
        tables = Shifted(logs, jnp.pad(shifts, (CONSTANTS, 0)))
        differences = take(tables.logs - tables.shifts, self._wiring.shared)
        linear = jnp.exp(differences.at[FLOOR].set(self.program.log_floor))
        padded = jnp.pad(cases, ((0, 0), (0, tiles * lanes - count)))

        def compute(index: Array, buffer: Array) -> tuple[Array, Array, Array]:
            own, own_scale = self._cases.shifted(window(padded, index * lanes, lanes, axis=1))
            tile = Tile(index * lanes, bytecode, self._wiring, buffer, tables, linear, own)
            log_z, columns = each(tile)
            return tile.buffer, log_z + own_scale, columns

        def step(index: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            buffer, *parts = compute(index, state[0])
            wholes = zip(state[1:], parts, strict=True)
            return buffer, *(store(w, p, index * p.shape[-1], axis=p.ndim - 1) for w, p in wholes)

        buffer = jnp.zeros((bytecode.rows, lanes), dtype)
        if tiles == 1:
            _, log_z, columns = compute(0, buffer)
        else:
            _, *shapes = jax.eval_shape(compute, 0, buffer)
            blanks = (jnp.zeros((*s.shape[:-1], tiles * s.shape[-1]), s.dtype) for s in shapes)
            _, log_z, columns = lax.fori_loop(0, tiles, step, (buffer, *blanks))
        return log_z[:, :count], columns[:, :count], log_scale[:, None]


@dataclass
class Tile:
    """A few cases, ready to run in either semiring."""

    start: Array
    """The position of the first of them."""
    bytecode: Bytecode
    wiring: Wiring
    buffer: Array
    tables: Shifted
    shared_values: Array
    cases: Shifted

    def _run(self, semiring: Semiring, buffer: Array, shared: Array) -> tuple[Array, Array, Array]:
        cases, code = (
            take(semiring.from_shifted(*self.cases), self.wiring.cases),
            self.bytecode.code,
        )
        buffer = run_tile(self.bytecode, code, semiring, buffer, shared, cases)
        results = take(buffer, code.results)
        checks = len(self.bytecode.circuit.program.checks)
        return buffer, results[:checks], results[checks:]

    def own(self, by_case: Array) -> Array:
        """This tile's part of an array with cases on its last axis, and zeros past their end."""
        lanes = self.start + jnp.arange(self.buffer.shape[1])
        return jnp.take(by_case, lanes, axis=-1, mode="fill", fill_value=0)

    def in_logs(self) -> tuple[Array, Array]:
        """ln Z and the logarithms of the outputs, in float64.

        A float32 logarithm in the thousands is off by 1e-4, and such errors add up along a chain.
        """
        semiring = _WideLog(jnp)
        shared = take(semiring.from_shifted(*self.tables), self.wiring.shared)
        _, checks, outputs = self._run(semiring, jnp.zeros(self.buffer.shape), shared)
        return checks[0] + checks[2:].sum(axis=0), outputs

    def in_compensated_logs(self) -> tuple[Array, Array]:
        """The same in two floats each, which takes about three times as long."""
        shared = take(COMPENSATED.from_shifted(*self.tables), self.wiring.shared)
        _, checks, outputs = self._run(COMPENSATED, jnp.zeros(self.buffer.shape, complex), shared)
        return COMPENSATED.product(lax.stop_gradient(checks.at[1].set(0))), outputs

    def posteriors(self, weights: Array | None = None) -> tuple[Array, Array]:
        """ln Z in parts, and the outputs, or their sum with `weights` as one column.

        They are from plain potentials, or redone in log-space if in doubt.
        """
        self.buffer, checks, outputs = self._run(
            _SmoothLinear(jnp), self.buffer, self.shared_values
        )
        log_floor = self.bytecode.circuit.program.log_floor

        def kept(values: Array) -> Array:
            if weights is None:
                return values
            return jnp.matmul(values, weights, precision="highest")[:, None]

        def as_computed() -> tuple[Array, Array]:
            logs = jnp.log(lax.stop_gradient(checks).astype(np.float64))
            log_z = logs[0] + logs[2:].sum(axis=0)
            return jnp.pad(log_z[None], ((2, 0), (0, 0))), kept(outputs)

        def redone() -> tuple[Array, Array]:
            log_z, logs = self.in_compensated_logs()
            values = jnp.where(log_z.imag == -np.inf, 0, COMPENSATED.to_linear(logs))
            values = jnp.where(COMPENSATED.is_imprecise(log_z), np.nan, values)
            return COMPENSATED.parts(log_z), kept(values.astype(outputs.dtype))

        is_sure = trusted(checks[0], checks[1], log_floor).all()
        result: tuple[Array, Array] = lax.cond(is_sure, as_computed, redone)
        return result


def state_owners(cards: list[int]) -> tuple[Ints, Ints]:
    """For each state of each variable in turn, its variable and its position in it."""
    variables = np.repeat(np.arange(len(cards)), cards)
    return variables, np.arange(len(variables)) - np.searchsorted(variables, variables)
