"""One program, and the choice of how to run it.

A faster runner takes time to build, and nobody knows how many cases will come. So each one is
built once the time that it would have saved so far exceeds its price. The total is then never
much more than that of the best choice in hindsight. Times are estimates, not measurements.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import product
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tensorjt.execute.numpy_runners import DenseRunner, PackedRunner
from tensorjt.execute.recomputing import RecomputingRunner
from tensorjt.execute.runner import Inputs, Runner, Wiring
from tensorjt.lowering.circuit import Circuit
from tensorjt.lowering.exact import Exact
from tensorjt.lowering.semirings import Linear, Log, Semiring
from tensorjt.lowering.traceback import Choice, choices_of
from tensorjt.plan.contraction import Contraction
from tensorjt.plan.limits import DoesNotFitError
from tensorjt.plan.problem import Problem
from tensorjt.plan.query import Query
from tensorjt.plan.schedules import schedule
from tensorjt.plan.slicing import fitted, whole
from tensorjt.plan.tables import Ints, Tables
from tensorjt.runtime.options import Options

if TYPE_CHECKING:
    from tensorjt.execute.xla.endings import Ending

_FLOATS_PER_INTEGER = 16
"""The memory that an entry in fixed point takes, with that of its walk."""
_IMPORT_SECONDS = 0.5
_COMPILE_SECONDS = 0.6
_REPEAT_BONUS = 3
"""A call that is not the first suggests a loop, with more to come than has been."""


class Part(NamedTuple):
    """One slice of a problem, or all of it, ready for a runner."""

    problem: Problem
    inputs: Inputs
    positions: Ints | None
    """Where the returned outputs belong in the result; None for a traceback's."""


def _is_on_host(options: Options) -> bool:
    """Whether the work will run on the processor. Without a plugin, JAX need not be asked."""
    has_plugin = any(map(find_spec, ("jax_plugins", "libtpu")))
    if options.usable_backend == "numpy" or not has_plugin:
        return True
    from tensorjt.execute.xla.layout import on_cpu

    return on_cpu()


class Route:
    """A query's program for one pattern of evidence, cut down to fit in memory."""

    def __init__(
        self,
        problem: Problem,
        contraction: Contraction,
        query: Query,
        options: Options,
        must_fit: bool = False,
    ) -> None:
        self.problem, self.query, self.options = problem, query, options
        dtype = None if query.needs_logs else options.dtype

        build = partial(schedule, contraction=contraction, query=query, dtype=dtype)
        try:
            found = whole(build(problem, architecture=options.architecture), options.budget)
        except DoesNotFitError:
            if must_fit:
                raise
            # Hugin builds each clique's whole table. Without those, the same messages may fit.
            found = fitted(problem, query, build, options.budget)
        self.program, self.sliced, self.slice_count, self.recomputation = found
        self._first = problem.sliced(dict.fromkeys(self.sliced, 0)) if self.sliced else problem
        self._runners: dict[tuple[bool, str], dict[str, Runner]] = defaultdict(dict)
        self._regret: dict[tuple[bool, str], float] = defaultdict(float)
        self._loaded: WeakKeyDictionary[Tables, dict[Runner, Inputs]] = WeakKeyDictionary()
        self._positions: dict[Runner, Ints | None] = {}
        self._calls = 0

    @cached_property
    def circuit(self) -> Circuit:
        """The program, packed."""
        return Circuit(self.program, self._first, self.options.budget, _is_on_host(self.options))

    @cached_property
    def choices(self) -> list[Choice]:
        """The steps of a traceback."""
        return choices_of(self.program, self.query)

    @cached_property
    def _wiring(self) -> Wiring:
        return Wiring.of(self.program, self._first)

    @property
    def packing_price(self) -> float:
        """What the circuit costs to build, whether or not that is done."""
        return 1e-4 * len(self.program.steps) + 3 * self.program.seconds

    @property
    def packing_seconds(self) -> float:
        """What the circuit still costs to build."""
        return 0.0 if "circuit" in vars(self) else self.packing_price

    def seconds(self, rows: int) -> float:
        """An estimate for a batch, with the runners built so far."""
        runners = self._usable(self.query.needs_logs)
        built = runners.values() or [self._build("dense", self.query.needs_logs)]
        return self.slice_count * min(runner.seconds(rows) for runner in built)

    def runner(self, rows: int, redo: bool, credit: float = 0.0, is_final: bool = True) -> Runner:
        """The fastest runner that has paid for itself.

        `credit` is time spent on another route. Only a final route is worth compiling.
        """
        in_logs = redo or self.query.needs_logs
        runners, backend = self._usable(in_logs), self.options.usable_backend
        if not runners:
            # A few doubtful cases are not worth a second compilation, whatever the backend.
            first = "wide" if backend == "jax" and not (redo or self.recomputation) else "dense"
            runners[first] = self._build(first, in_logs)
        self._calls += not redo
        bonus = _REPEAT_BONUS if self._calls > 1 and backend != "jax" else 1
        seconds = min(runner.seconds(rows) for runner in runners.values()) * self.slice_count
        gains = {}
        for name, share, price in self._offers(runners, rows, is_final):
            self._regret[in_logs, name] += (1 - share) * (seconds + credit)
            gains[name] = bonus * self._regret[in_logs, name] - price
        if gains and gains[best := max(gains, key=gains.__getitem__)] > 0:
            runners[best] = self._build(best, in_logs)
        return min(runners.values(), key=lambda runner: runner.seconds(rows))

    def _usable(self, in_logs: bool) -> dict[str, Runner]:
        """The runners built so far, by name. A forked child that has lost JAX starts again."""
        return self._runners[in_logs, self.options.usable_backend]

    def _offers(
        self, built: dict[str, Runner], rows: int, is_final: bool
    ) -> Iterator[tuple[str, float, float]]:
        """Runners that would be faster: a name, the share of the time left, and a price."""
        if self.recomputation:
            return
        backend, is_few = self.options.usable_backend, rows < 4
        is_packed = "circuit" in vars(self)
        if built.keys() == {"dense"} and (is_few or backend == "numpy" or is_packed):
            yield "packed", 0.3, self.packing_seconds + self.program.seconds / 2
        name = "single" if is_few else "wide"
        if backend != "numpy" and is_final and name not in built:
            importing = 0 if "jax" in sys.modules else _IMPORT_SECONDS
            yield name, 0.2, self.packing_seconds + importing + _COMPILE_SECONDS

    def _build(self, name: str, in_logs: bool) -> Runner:
        dtype = "float64" if in_logs else self.options.dtype
        semiring = Log(np) if in_logs else Linear(np)
        is_walked = self.query.is_traced_back and (name in ("dense", "packed") or not self._decodes)
        budget = self.options.budget // (2 if is_walked else 1)  # The walk takes the other half.
        if name == "dense" or self.recomputation:
            return self._dense(dtype, semiring, budget)
        if name == "packed":
            return PackedRunner(self.circuit, dtype, semiring, budget)
        from tensorjt.execute.xla.runner import JitRunner
        from tensorjt.execute.xla.staged import StagedRunner

        tables, single = self.problem.tables, name == "single"
        kind = StagedRunner if self.circuit.narrows and self.circuit.crown.steps else JitRunner
        return kind(self._ending(), tables, self._wiring, dtype, semiring, budget, single)

    def _dense(self, dtype: str, semiring: Semiring, budget: int) -> Runner:
        if order := self.recomputation:
            return RecomputingRunner(
                self.program, order, dtype, semiring, self.query.is_traced_back
            )
        return DenseRunner(self.program, dtype, semiring, budget)

    @cached_property
    def exact_runner(self) -> Runner:
        """The runner for cases whose logarithms are too large for floats."""
        return self._dense("object", Exact(np), self.options.budget // _FLOATS_PER_INTEGER)

    @property
    def _decodes(self) -> bool:
        return self.query.kind == "maximum" and not self.query.ranked

    def _ending(self) -> "Ending":
        from tensorjt.execute.xla.endings import Decoding, Ending, ForWalk, Summing

        query = self.query
        if self._decodes:
            return Decoding(self.circuit, self.choices, len(self.problem.cards))
        if query.is_traced_back:
            return ForWalk(self.circuit)
        # A slice's weight in a case is known only after the last slice.
        is_summed = query.kind == "beliefs" and query.tables and not self.sliced
        return Summing(self.circuit) if is_summed else Ending(self.circuit)

    def parts(self, runner: Runner, tables: Tables) -> Callable[[], Iterator[Part]]:
        """A way to go through the slices, for any number of blocks."""
        if self.sliced:
            return lambda: self._slices(runner, tables)
        loaded = self._loaded.setdefault(tables, {})
        if runner not in loaded:
            loaded[runner] = runner.load(tables, self._wiring)
        if runner not in self._positions:
            self._positions[runner] = self._places(self.problem, runner)
        whole = [Part(self.problem, loaded[runner], self._positions[runner])]
        return whole.__iter__

    def _slices(self, runner: Runner, tables: Tables) -> Iterator[Part]:
        for states in product(*(range(self.problem.cards[variable]) for variable in self.sliced)):
            part = self.problem.sliced(dict(zip(self.sliced, states, strict=True)))
            inputs = runner.load(tables, Wiring.of(self.program, part))
            yield Part(part, inputs, self._places(part, runner))

    def _places(self, problem: Problem, runner: Runner) -> Ints | None:
        if self.query.is_traced_back:
            return None
        windows = [problem.entries(output.window) for output in self.program.outputs]
        positions: Ints = np.concatenate([np.zeros(0, int), *windows])
        return positions if runner.kept is None else positions[runner.kept]
