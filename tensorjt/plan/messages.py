"""The plan: a junction tree whose inward messages are einsums, broken into pairwise steps.

A chain of variables 0 - 1 - 2 has leaves 0 to 3: a vector, two links, and a vector. The clique
(1, 2) sends node 4 to the root, which makes nodes 5 and 6:

>>> leaves = [(0,), (0, 1), (1, 2), (2,)]
>>> plan = Plan.over_cliques(leaves, cards=[2, 2, 2], keep=(), cliques=[(0, 1), (1, 2)])
>>> [(einsum.clique, einsum.operands, einsum.result) for einsum in plan.einsums]
[(1, (2, 3), 4), (0, (0, 1, 4), 6)]
>>> plan.merges, plan.scopes[4:]
([(3, 2), (1, 0), (5, 4)], [(1,), (1,), ()])
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensorjt.graph import JunctionTree, Scope
from tensorjt.plan.paths import MAX_OPERANDS, Path, contraction_path


class Einsum(NamedTuple):
    """A product of nodes, summed down to the scope of the node `result`."""

    clique: int
    operands: tuple[int, ...]
    path: Path
    result: int


class Plan:
    """A contraction of all the leaves down to the variables in `keep`.

    Nodes are numbered: first the leaves, then the result of each of `merges`. A variable is
    summed in the step that brings the last of its leaves together.
    """

    tree: JunctionTree[int]
    homes: list[int]
    """The clique of each leaf."""

    def __init__(self, leaves: Sequence[Scope], cards: Sequence[int], keep: Scope = ()) -> None:
        self.cards = cards
        self.keep = keep
        self.leaf_count = len(leaves)
        self.scopes = list(leaves)
        self.merges: list[tuple[int, int]] = []
        self.einsums: list[Einsum] = []
        """In running order. A clique's last einsum is its message to its parent."""
        self._uses = Counter(variable for scope in (*leaves, keep) for variable in scope)

    @classmethod
    def over_cliques(
        cls, leaves: Sequence[Scope], cards: Sequence[int], keep: Scope, cliques: Sequence[Scope]
    ) -> "Plan":
        """Send messages along the junction tree of a triangulation, towards its largest clique."""
        cliques = cliques or [()]
        plan = cls(leaves, cards, keep)
        roots = (index for index, clique in enumerate(cliques) if set(keep).issubset(clique))
        root = max(roots, key=lambda index: plan.size(cliques[index]))
        plan.tree = JunctionTree.spanning(cliques, root)
        operands: list[list[int]] = [[] for _ in cliques]
        plan.homes = plan.tree.assign(leaves)
        for leaf, home in enumerate(plan.homes):
            operands[home].append(leaf)
        for child, parent in plan.tree.edges:
            if operands[child]:
                operands[parent].append(plan.contract(child, operands[child]))
        plan.contract(root, operands[root])
        return plan

    def size(self, scope: Scope) -> int:
        """The entries in a table over `scope`."""
        return math.prod(map(self.cards.__getitem__, scope))

    @property
    def total_size(self) -> int:
        """The entries in all the cliques' tables."""
        return sum(map(self.size, self.tree.cliques))

    def contract(self, clique: int, operands: Sequence[int], path: Path | None = None) -> int:
        """Add the einsum of some nodes, by default on opt_einsum's path, and return its node."""
        while len(operands) > MAX_OPERANDS:
            alike = sorted(operands, key=lambda node: sorted(self.scopes[node]))
            starts = range(0, len(alike), MAX_OPERANDS)
            operands = [self.contract(clique, alike[at : at + MAX_OPERANDS]) for at in starts]
        if len(operands) == 1:
            return operands[0]
        path = path or self._opt_einsum_path([self.scopes[node] for node in operands])
        result = self.follow(path, operands)
        self.einsums.append(Einsum(clique, tuple(operands), path, result))
        return result

    def _opt_einsum_path(self, scopes: list[Scope]) -> Path:
        inside: dict[int, int] = {}
        for scope in scopes:
            for variable in scope:
                inside[variable] = inside.get(variable, 0) + 1
        output = tuple(v for v, count in inside.items() if count < self._uses[v])
        return contraction_path(scopes, output, self.cards)

    def follow(self, path: Path, operands: Iterable[int]) -> int:
        """Add the steps of a path over some nodes, and return the node of its result."""
        nodes = list(operands)
        for first, second in path:
            nodes.append(self.merge(nodes.pop(second), nodes.pop(first)))
        return nodes[0]

    def merge(self, left: int, right: int) -> int:
        """Add one pairwise step, and return the node of its result."""
        uses, scope = self._uses, list(self.scopes[left])
        for variable in self.scopes[right]:
            if variable not in scope:
                scope.append(variable)
            elif uses[variable] == 2:
                scope.remove(variable)
            else:
                uses[variable] -= 1
        self.scopes.append(tuple(scope))
        self.merges.append((left, right))
        return len(self.scopes) - 1
