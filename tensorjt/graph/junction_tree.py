"""Junction trees: cliques joined so that those with any one variable are connected.

Cliques go by their positions. Here clique 1 hangs from clique 2, with which it shares most:

>>> tree = JunctionTree.spanning([("a", "b"), ("c", "d"), ("b", "c")], root=0)
>>> tree.edges, tree.separators
(((1, 2), (2, 0)), (('c',), ('b',)))
>>> tree.assign([("d",), ("c", "b")])
[1, 2]
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from typing import Generic, TypeVar

from tensorjt.graph.undirected import components, moralise

Variable = TypeVar("Variable", bound=Hashable)


@dataclass(frozen=True)
class JunctionTree(Generic[Variable]):
    """One tree over all the cliques. Disconnected parts are joined by empty separators."""

    cliques: tuple[tuple[Variable, ...], ...]
    edges: tuple[tuple[int, int], ...]
    """(child, parent) pairs. A clique's own edge comes after those of its children."""

    @classmethod
    def spanning(
        cls, cliques: Sequence[tuple[Variable, ...]], root: int = 0
    ) -> "JunctionTree[Variable]":
        """The spanning tree with the largest separators, by Prim's algorithm.

        For the maximal cliques of a chordal graph, a clique's heaviest edge into the tree carries
        all of its variables that the tree has so far. So counting those is enough, and no two
        cliques are ever compared.
        """
        holders = _holders(cliques)
        shared = dict.fromkeys(range(len(cliques)), 0)
        parent = dict.fromkeys(shared, root)
        heap = [(-1, root), *((0, index) for index in shared)]
        edges = []
        while heap:
            _, index = heappop(heap)
            if shared.pop(index, None) is None:
                continue
            edges.append((index, parent[index]))
            for variable in cliques[index]:
                for other in holders.pop(variable, ()):
                    if other in shared:
                        shared[other] += 1
                        parent[other] = index
                        heappush(heap, (-shared[other], other))
        return cls(tuple(cliques), tuple(edges[:0:-1]))

    @property
    def root(self) -> int:
        """The clique that the inward messages end at."""
        return self.edges[-1][1] if self.edges else 0

    @cached_property
    def separators(self) -> tuple[tuple[Variable, ...], ...]:
        """The variables that each edge's two cliques share."""
        members = [set(clique) for clique in self.cliques]
        return tuple(
            tuple(variable for variable in self.cliques[child] if variable in members[parent])
            for child, parent in self.edges
        )

    def assign(self, scopes: Iterable[Sequence[Variable]]) -> list[int]:
        """For each scope, the clique with the fewest variables that holds it."""
        members = [frozenset(clique) for clique in self.cliques]
        holders = _holders(self.cliques)
        for indices in holders.values():
            indices.sort(key=lambda index: len(members[index]))

        def home(scope: Sequence[Variable]) -> int:
            if not scope:
                return self.root
            candidates = min(map(holders.__getitem__, scope), key=len)
            return next(index for index in candidates if members[index].issuperset(scope))

        return list(map(home, scopes))

    def has_running_intersection(self) -> bool:
        """Whether this is a tree in which the cliques with any one variable are connected."""
        count = len(self.cliques)
        parts = components(moralise(count, self.edges), range(count))
        if len(parts) != 1 or len(self.edges) != count - 1:
            return False
        # Within a tree, k cliques are connected exactly when k - 1 edges join them.
        edges = Counter(variable for separator in self.separators for variable in separator)
        return all(edges[v] == len(held) - 1 for v, held in _holders(self.cliques).items())


def _holders(cliques: Sequence[tuple[Variable, ...]]) -> dict[Variable, list[int]]:
    holders = defaultdict(list)
    for index, clique in enumerate(cliques):
        for variable in clique:
            holders[variable].append(index)
    return holders
