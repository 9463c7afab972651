"""The search for a cheap plan. Effort is counted in moves, so equal inputs give equal plans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from tensorjt.graph import Elimination, Graph, Scope, eliminate, eliminate_in_order, moralise
from tensorjt.graph.undirected import components
from tensorjt.plan.annealing import BROAD, FOCUSED, Annealer
from tensorjt.plan.cost import ENTRY, MOVES_PER_STEP, MOVES_PER_VERTEX, SECONDS_PER_MOVE
from tensorjt.plan.messages import Plan
from tensorjt.plan.regroup import regrouped
from tensorjt.plan.tables import Mask

_FIRST_RUN = 50_000
_BATCH_RUN = 220_000
"""The longest search, in moves, that many cases can ask for."""
_CASE_SECONDS = 15.0
"""The longest search that one hard case can ask for, ..."""
_OVERTIME_SECONDS = 90.0
"""... unless that has brought it within reach. A hopeless one is refused without this wait."""
_WITHIN_REACH = 2**41
_SHARE = 0.5
"""Search time, as a share of the time of the inward passes ahead."""
_TOO_DEAR_TO_PACK = 0.04
"""Past this inward pass the large steps will stay dense, so their zeros are no guide."""
_BEYOND_REPAIR = 2**62


@dataclass(frozen=True)
class Search:
    """How to plan, and for how much work."""

    order: str | Sequence[int] | None = None
    """A heuristic or an elimination order. Either one replaces the search."""
    effort: float = 1.0
    cases: float = 1
    packs: bool = False
    """Whether steps can run as packed circuits, which skip zeros."""

    def plan(
        self,
        leaves: Sequence[Scope],
        cards: Sequence[int],
        keep: Scope = (),
        masks: Sequence[tuple[Scope, Mask]] = (),
        earlier: Plan | None = None,
    ) -> Plan:
        """A plan that contracts the leaves down to `keep`.

        `masks` are the tables with zeros. An `earlier` plan of the same leaves is the start.
        """
        plan = earlier or self._triangulated(leaves, cards, keep)
        if not (moves := round(self.seconds_for(plan) / SECONDS_PER_MOVE)):
            return plan
        annealer = Annealer(plan, masks if self.packs else None)
        if self.packs and annealer.seconds > _TOO_DEAR_TO_PACK:
            annealer = Annealer(plan, None)
        # A short run often makes a hopeless-looking case easy, and a long one needless.
        spent = 0
        while (remaining := moves - spent) > spent / 2:
            length = min(remaining, max(2 * spent, _FIRST_RUN if self.cases == 1 else _BATCH_RUN))
            annealer.anneal(length, spent, BROAD if self.cases == 1 else FOCUSED)
            spent += length
            size = int(annealer.seconds / ENTRY)
            moves = max(min(moves, self._moves(size)), self._overtime(size))
        return regrouped(plan, annealer.children)

    def _triangulated(self, leaves: Sequence[Scope], cards: Sequence[int], keep: Scope) -> Plan:
        variables = sorted({variable for scope in leaves for variable in scope})
        number = {variable: index for index, variable in enumerate(variables)}
        graph = moralise(len(number), ([number[v] for v in scope] for scope in (*leaves, keep)))
        best = self._eliminated(graph, [cards[variable] for variable in variables], number)
        cliques = [tuple(variables[vertex] for vertex in clique) for clique in best.cliques]
        return Plan.over_cliques(leaves, cards, keep, cliques)

    def seconds_for(self, plan: Plan) -> float:
        """How long this search would anneal a plan."""
        if self.order is not None or len(plan.merges) < 2:
            return 0.0
        # A clique that is just one table's scope is in every junction tree.
        forced = set(map(frozenset, plan.scopes[: plan.leaf_count]))
        open_size = sum(plan.size(c) for c in plan.tree.cliques if frozenset(c) not in forced)
        moves = self._moves(open_size) - MOVES_PER_STEP * len(plan.merges)
        return max(moves, 0) * SECONDS_PER_MOVE

    def _moves(self, total_size: int) -> int:
        if total_size > _BEYOND_REPAIR:
            return 0
        one_case = _SHARE * ENTRY * total_size
        seconds = max(
            min(one_case * self.cases, _BATCH_RUN * SECONDS_PER_MOVE), min(one_case, _CASE_SECONDS)
        )
        return int(self.effort * seconds / SECONDS_PER_MOVE)

    def _overtime(self, total_size: int) -> int:
        """The moves for a case that can be answered, but in far more time than the search took."""
        seconds = min(_SHARE * ENTRY * total_size, _OVERTIME_SECONDS)
        is_due = seconds > _CASE_SECONDS and total_size <= _WITHIN_REACH
        return is_due * int(self.effort * seconds / SECONDS_PER_MOVE)

    def _eliminated(self, graph: Graph, cards: list[int], number: dict[int, int]) -> Elimination:
        if isinstance(self.order, str):
            return eliminate(graph, cards, self.order)
        if self.order is not None:
            rank = {number[v]: index for index, v in enumerate(self.order) if v in number}
            order = sorted(range(len(graph)), key=lambda vertex: rank.get(vertex, -1))
            return eliminate_in_order(graph, cards, order)
        best = eliminate(graph, cards)
        most = 12 * _FIRST_RUN if self.cases == 1 else 2 * _BATCH_RUN
        spent = 0
        for rival in _rivals(graph):
            spent += MOVES_PER_VERTEX * len(graph) + 4 * sum(map(len, best.cliques)) + 50
            # Sweeps are cheap to refute, and can rescue a grid that looks hopeless.
            is_sweep = isinstance(rival, list) and best.total_size > _BEYOND_REPAIR
            if spent > min(self._moves(best.total_size), self.effort * most) / 6 and not is_sweep:
                break
            limit = min(best.total_size, _BEYOND_REPAIR)
            if isinstance(rival, list):
                found = eliminate_in_order(graph, cards, rival, limit)
            else:
                found = eliminate(graph, cards, *rival, limit)
            best = min(best, found, key=lambda elimination: elimination.total_size)
        return best


def _rivals(graph: Graph) -> Iterator[list[int] | tuple[str, int | None]]:
    """Orders that sweep across the graph, then heuristics with their seeds."""
    natural = list(range(len(graph)))
    yield natural
    far_ends = [part[-1] for part in components(graph, natural)]
    yield [vertex for part in components(graph, far_ends) for vertex in part]
    yield "weighted-min-fill", None
    yield "min-weight", None
    for seed in count():
        yield ("min-fill", "weighted-min-fill")[seed % 2], seed
