"""The choice between the general plan and one specialised to the evidence at hand."""

from collections import OrderedDict, defaultdict
from functools import cached_property
from typing import TypeVar

import numpy as np

from tensorjt.cases import Batch
from tensorjt.execute.runner import Runner
from tensorjt.plan.contraction import Contraction
from tensorjt.plan.messages import Plan
from tensorjt.plan.problem import general_problem
from tensorjt.plan.query import Pattern, Query
from tensorjt.plan.search import Search
from tensorjt.plan.tables import Tables
from tensorjt.runtime.ladder import Ladder
from tensorjt.runtime.options import Options
from tensorjt.runtime.route import Route
from tensorjt.system.forking import Lock
from tensorjt.system.machine import collector_paused

Key = TypeVar("Key")
Value = TypeVar("Value")

_GENERAL = Pattern()
_KEPT_PLANS = 12
_SHOWN_FOR = 10_000
"""The cases that the general tree is searched for."""
_FEW_COLUMNS = 0.1
"""A batch in which fewer columns are always or never observed is like that by chance."""


class Planner:
    """The plans of one network, for any tables that have at least its zeros."""

    def __init__(self, tables: Tables, options: Options, plan: Plan | None = None) -> None:
        self.tables, self.options = tables, options
        self.lock = Lock()
        self.known_plan = plan
        self._general: OrderedDict[Query, Ladder] = OrderedDict()
        self._special: OrderedDict[tuple[Query, Pattern], Ladder] = OrderedDict()
        self._missed: OrderedDict[tuple[Query, Pattern], float] = OrderedDict()
        self._detours: dict[Query, float] = defaultdict(float)
        self._latest: Runner | None = None
        self._adopted: set[Query] = set()
        self._planning_seconds = 2e-4 * len(tables.graph.scopes) + 1e-3

    @property
    def plan(self) -> Plan:
        """The plan of the whole network, valid for any evidence and any tables."""
        with self.lock:
            if self.known_plan is None:
                problem = general_problem(self.tables)
                search = Search(self.options.order, self.options.effort, _SHOWN_FOR)
                self.known_plan = search.plan(
                    [leaf.scope for leaf in problem.leaves], problem.cards
                )
            return self.known_plan

    @cached_property
    def calibration(self) -> Route:
        """The route that returns every belief and message of `plan`."""
        problem, whole = general_problem(self.tables), Contraction.of(self.plan)
        return Route(problem, whole, Query("calibration"), self.options, must_fit=True)

    def choose(self, query: Query, batch: Batch, tables: Tables) -> tuple[Route, Runner]:
        """The route and the runner for a batch."""
        with self.lock, collector_paused():
            if query.kind == "calibration":
                route = self.calibration
                runner = route.runner(len(batch), redo=False)
            else:
                choose = self._for_traceback if query.is_traced_back else self._for_sums
                ladder = choose(query, batch).serving(tables)
                route, runner = ladder.choose(len(batch), _still_to_come(batch))
            if self._latest is not None and self._latest is not runner:
                self._latest.rest()
            self._latest = runner
            return route, runner

    def _ladder(self, query: Query, pattern: Pattern) -> Ladder:
        if pattern == _GENERAL:
            if query not in self._general:
                self._general[query] = Ladder(self.tables, query, pattern, self.options)
            return _recent(self._general, query, _KEPT_PLANS)
        if (query, pattern) not in self._special:
            self._special[query, pattern] = Ladder(self.tables, query, pattern, self.options)
        return _recent(self._special, (query, pattern), _KEPT_PLANS)

    def _for_traceback(self, query: Query, batch: Batch) -> Ladder:
        """Like the route, the pattern may not depend on the backend or on earlier calls."""
        graph, pattern = self.tables.graph, pattern_of(batch)
        is_simulation = query.kind == "sample" and len(pattern.unobserved) == graph.visible
        is_constrained = query.kind == "maximum" and len(query.variables) < len(graph.cards)
        if not is_simulation and not is_constrained:
            general = self._ladder(query, _GENERAL)
            is_cheap = len(batch) * general.rough_seconds < 10 * self._planning_seconds
            if is_cheap and self._fits(general):
                return general
        return self._ladder(query, pattern)

    def _for_sums(self, query: Query, batch: Batch) -> Ladder:
        rows = len(batch)
        if query not in self._adopted:
            pattern = pattern_of(batch)
            is_new = (query, pattern) not in self._special
            if pattern != _GENERAL and not (is_new and self._should_adopt(query)):
                special = self._ladder(query, pattern)
                self._detours[query] += is_new * (self._planning_seconds + special.seconds(rows))
                return special
            if pattern != _GENERAL or self._fits(self._ladder(query, _GENERAL)):
                self._adopted.add(query)
        general = self._ladder(query, _GENERAL)
        if query not in self._adopted or (
            self.options.usable_backend == "jax" and not general.is_started
        ):
            return general
        seconds = general.seconds(rows)
        if seconds < self._planning_seconds or (pattern := pattern_of(batch)) == _GENERAL:
            return general
        self._missed[query, pattern] = self._missed.get((query, pattern), 0) + seconds
        price = 0.5 + 3 * self._planning_seconds + (rows > 1) * (1 + general.tuning_seconds)
        if _recent(self._missed, (query, pattern), 64) > price or (query, pattern) in self._special:
            return self._ladder(query, pattern)
        return general

    def _should_adopt(self, query: Query) -> bool:
        """Whether patterns change so often that the general plan is the better one."""
        is_forced = self.options.usable_backend == "jax"
        if not is_forced and not self._detours[query]:
            return False
        general = self._ladder(query, _GENERAL)
        is_due = self._detours[query] > min(general.rough_seconds, 1) * 2
        return (is_forced or is_due) and self._fits(general)

    def _fits(self, ladder: Ladder) -> bool:
        return ladder.rough_size <= self.options.budget


def _still_to_come(batch: Batch) -> int:
    """Roughly how many cases will follow, if these are the first of a file."""
    table = batch.source.table
    return (
        int(len(batch) * (1 / table.progress - 1)) if table.progress and not table.first_row else 0
    )


def _recent(cache: OrderedDict[Key, Value], key: Key, size: int) -> Value:
    cache.move_to_end(key)
    if len(cache) > size:
        cache.popitem(last=False)
    return cache[key]


def pattern_of(batch: Batch) -> Pattern:
    """What all the cases have in common, if that is enough to be worth a plan of its own."""
    codes, weighted = batch.codes, batch.log_likelihoods.keys()

    def columns(mask: np.ndarray) -> frozenset[int]:
        return frozenset(np.flatnonzero(mask).tolist()).difference(weighted)

    if len(codes) == 1:
        fixed = tuple(
            (variable, code) for variable, code in enumerate(codes[0].tolist()) if code >= 0
        )
        return Pattern(unobserved=columns(codes[0] < 0), fixed=fixed)
    for rows in (codes[:256], codes):
        pattern = Pattern(columns(rows.min(axis=0) >= 0), columns(rows.max(axis=0) < 0))
        if len(pattern.observed) + len(pattern.unobserved) < _FEW_COLUMNS * codes.shape[1]:
            return _GENERAL
    return pattern
