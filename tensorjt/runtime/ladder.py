"""One query and pattern: a quick plan at first, and a tuned one once the work has paid for it."""

from copy import copy
from dataclasses import replace
from functools import cached_property

from tensorjt.errors import TooLargeError
from tensorjt.execute.runner import Runner
from tensorjt.graph import eliminate, moralise
from tensorjt.plan.contraction import Contraction, contraction, kept_variables, packed_seconds
from tensorjt.plan.cost import ENTRY
from tensorjt.plan.problem import Problem, simplified_problem
from tensorjt.plan.query import Pattern, Query
from tensorjt.plan.repeats import without_repeats
from tensorjt.plan.search import Search
from tensorjt.plan.tables import Tables
from tensorjt.runtime.options import Options
from tensorjt.runtime.route import Route

TUNED_FOR = 100_000
"""The cases that a tuned plan is searched for. It is searched once, so no later call waits."""
_PLANNING_SECONDS = 1e-4
"""For each step, to find repeats and zeros and to write the program."""


class Ladder:
    """The routes for one query and one pattern of evidence."""

    def __init__(self, tables: Tables, query: Query, pattern: Pattern, options: Options) -> None:
        self.query, self.options = query, options
        self.problem: Problem = simplified_problem(tables, query, pattern)
        self._search = Search(options.order, options.effort, TUNED_FOR, packs=True)
        self._spent = 0.0
        self._calls = 0
        self._uses_repeats = True
        self._best: Route | None = None

    @cached_property
    def rough_size(self) -> int:
        """The entries of a junction tree that took no search."""
        problem = self.problem
        scopes = [leaf.scope for leaf in problem.leaves] + [kept_variables(problem, self.query)]
        return eliminate(
            moralise(len(problem.cards), scopes), problem.cards, limit=2**40
        ).total_size

    @property
    def rough_seconds(self) -> float:
        """What one case would take on that tree."""
        return 2 * ENTRY * min(self.rough_size, 2**62)

    @cached_property
    def _quick_contraction(self) -> Contraction:
        search = Search(self.options.order, self.options.effort)
        return contraction(self.problem, self.query, search)

    @cached_property
    def quick(self) -> Route:
        """The plan that is best for a single case."""
        return Route(self.problem, self._quick_contraction, self.query, self.options)

    @cached_property
    def tuning_seconds(self) -> float:
        """What a longer search takes; zero if it would find nothing."""
        return self._search.seconds_for(self._quick_contraction.plan)

    @cached_property
    def tuned(self) -> Route:
        """The plan that is best for many cases."""
        if not self.tuning_seconds:
            return self.quick
        problem, search = self.problem, self._search
        # A hard case has had a longer search already than a batch would get.
        earlier = (
            self._quick_contraction if ENTRY * self._quick_contraction.plan.total_size > 2 else None
        )
        if self._uses_repeats and not self.query.tables and earlier is None:
            smaller = without_repeats(problem, self._quick_contraction.plan)
            if smaller is not problem:
                trial = replace(search, effort=search.effort / 5)
                starts = [
                    (each, contraction(each, self.query, trial)) for each in (problem, smaller)
                ]
                problem, earlier = min(starts, key=lambda start: packed_seconds(*start))
                search = replace(search, effort=search.effort * 3 / 5)
        try:
            found = contraction(problem, self.query, search, earlier)
            # It is wider where zeros make that cheap, and slices cannot skip zeros.
            return Route(problem, found, self.query, self.options, must_fit=True)
        except TooLargeError:
            return self.quick

    def serving(self, tables: Tables) -> "Ladder":
        """This ladder or, if it may rely on equal entries that `tables` lack, one that does not."""
        # A traceback's plan may not depend on whether an earlier call has tuned this one.
        is_tuned = "tuned" in vars(self) and not self.query.is_traced_back
        if tables is self.problem.tables or (is_tuned and self.tuned.problem.holds_for(tables)):
            return self
        return self._plain

    @cached_property
    def _plain(self) -> "Ladder":
        twin = copy(self)
        vars(twin).pop("tuned", None)
        twin._uses_repeats, twin._best = False, None
        return twin

    @property
    def is_started(self) -> bool:
        """Whether the tuned route has taken over."""
        return self._best is not None

    def seconds(self, rows: int) -> float:
        """An estimate for a batch, as things stand."""
        return (self._best or self.quick).seconds(rows)

    def choose(self, rows: int, ahead: int) -> tuple[Route, Runner]:
        """The route and the runner for a batch, which `ahead` more cases will follow."""
        if self.query.is_traced_back:
            # Ties and seeded draws follow the plan, so it must depend on this call alone.
            is_large = rows * self.quick.program.seconds > 3 * self._tuning_price()
            route = self.tuned if is_large else self.quick
            return route, route.runner(rows, redo=False, credit=ahead and route.seconds(ahead))
        credit = 0.0
        if self._best is None and self.options.usable_backend != "jax":
            credit = self._spent + (ahead and self.quick.seconds(ahead))
            self._spent = credit + self.quick.seconds(rows)
            self._calls += 1
            if self._spent * min(self._calls, 3) < self._tuning_price():
                return self.quick, self.quick.runner(rows, redo=False, is_final=False)
        self._best = route = self.tuned
        if rows < 4 and self.options.usable_backend != "jax":
            credit += route.packing_seconds  # That was part of the price.
        return route, route.runner(rows, redo=False, credit=credit)

    def _tuning_price(self) -> float:
        planning = _PLANNING_SECONDS * len(self.quick.program.steps) if self.tuning_seconds else 0
        return self.tuning_seconds + planning + self.quick.packing_price
