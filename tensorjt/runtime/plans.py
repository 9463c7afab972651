"""The executables that could answer one query for one pattern of evidence."""

from dataclasses import replace
from functools import cached_property, partial

from tensorjt.errors import TooLargeError
from tensorjt.execute.executable import Executable
from tensorjt.graph import eliminate, moralise
from tensorjt.plan import cost
from tensorjt.plan.contraction import Contraction, contraction, kept_variables, packed_seconds
from tensorjt.plan.messages import Plan
from tensorjt.plan.problem import Problem, general_problem, simplified_problem
from tensorjt.plan.query import Pattern, Query
from tensorjt.plan.repeats import without_repeats
from tensorjt.plan.search import Search
from tensorjt.plan.tables import Tables
from tensorjt.runtime.options import Options


class Plans:
    """A quick plan and a tuned one. Each is made when first asked for, and is always the same.

    A calibration has only one, on the `general` tree that the caller sees.
    """

    def __init__(
        self,
        tables: Tables,
        query: Query,
        pattern: Pattern,
        options: Options,
        general: Plan | None,
    ) -> None:
        self.tables, self.query, self.options = tables, query, options
        self._general = general
        self.problem = (
            general_problem(tables) if self._general else simplified_problem(tables, query, pattern)
        )
        self._search = Search(options.order, options.effort, cost.TUNED_FOR, packs=True)
        self._tuned: dict[bool, Executable] = {}

    @cached_property
    def rough_size(self) -> int:
        """The entries of a junction tree that took no search."""
        problem = self.problem
        scopes = [leaf.scope for leaf in problem.leaves] + [kept_variables(problem, self.query)]
        graph = moralise(len(problem.cards), scopes)
        return eliminate(graph, problem.cards, limit=2**40).total_size

    @property
    def rough_seconds(self) -> float:
        """What one case would take on that tree."""
        return 2 * cost.ENTRY * min(self.rough_size, 2**62)

    @cached_property
    def _quick_contraction(self) -> Contraction:
        if self._general:
            return Contraction.of(self._general)
        return contraction(
            self.problem, self.query, Search(self.options.order, self.options.effort)
        )

    @cached_property
    def quick(self) -> Executable:
        """The best for a single case."""
        return self._executable(self.problem, self._quick_contraction, may_slice=not self._general)

    @cached_property
    def tuning_seconds(self) -> float:
        """What a longer search takes; zero if it would find nothing."""
        return 0.0 if self._general else self._search.seconds_for(self._quick_contraction.plan)

    def tuned(self, may_rewrite: bool) -> Executable:
        """The best for many cases. With `may_rewrite` it may rely on tables' equal entries."""
        if may_rewrite not in self._tuned:
            self._tuned[may_rewrite] = (
                self._tune(may_rewrite) if self.tuning_seconds else self.quick
            )
        return self._tuned[may_rewrite]

    def _tune(self, may_rewrite: bool) -> Executable:
        problem, search, quick = self.problem, self._search, self._quick_contraction
        # A hard case has had a longer search already than a batch would get.
        earlier = quick if cost.ENTRY * quick.plan.total_size > cost.HARD_CASE else None
        if may_rewrite and not self.query.tables and earlier is None:
            smaller = without_repeats(problem, quick.plan)
            if smaller is not problem:
                trial = replace(search, effort=search.effort / 5)
                starts = [
                    (each, contraction(each, self.query, trial)) for each in (problem, smaller)
                ]
                problem, earlier = min(starts, key=lambda start: packed_seconds(*start))
                search = replace(search, effort=search.effort * 3 / 5)
        try:
            # It is wider where zeros make that cheap, and slices cannot skip zeros.
            found = contraction(problem, self.query, search, earlier)
            return self._executable(problem, found, may_slice=False)
        except TooLargeError:
            return self.quick

    def _executable(self, problem: Problem, found: Contraction, may_slice: bool) -> Executable:
        options = self.options
        build = partial(
            Executable.of, problem, found, self.query, options.dtype, options.architecture
        )
        executable = build(options.budget, may_slice)
        # Asking an accelerator for its memory starts JAX, which a small query must not wait for.
        peak = executable.program.peak_entries
        if peak > cost.FITS_ANY_DEVICE and peak > options.device_budget:
            return build(options.device_budget, may_slice)
        return executable
