"""Simulated annealing of a contraction tree, by rotations that each change two steps."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from tensorjt.graph import Scope
from tensorjt.plan.cost import (
    CROWN_SLOWDOWN,
    CROWN_STEP,
    ENTRY,
    LARGEST_PACKED,
    MULTIPLY_ADD,
    ROW,
    TERM,
)
from tensorjt.plan.messages import Plan
from tensorjt.plan.tables import Mask

Children = dict[int, tuple[int, int]]

# Scopes are bit sets. Only the variables of the largest steps get a bit, so that memory stays
# linear in the size of the network; steps with any other variable are left as they are.
_MAX_BITS = 2048
_MOVES_PER_SWEEP = 1000
_FINDING_ZEROS = 0.01
"""Zeros are found by one dense run, which this share of each case pays for."""
_HOT = 0.25


class Schedule(NamedTuple):
    """How a run spends its moves."""

    focus: float
    """A step is tried in proportion to this power of its cost."""
    slack: float
    """The share of an average step's cost below which a change hardly counts."""
    cold: float


FOCUSED = Schedule(0.8, 0.3, 0.02)
"""For a short run, whose gains are in the few dearest steps."""
BROAD = Schedule(0.5, 1.0, 0.01)
"""For a hard case, whose dear steps shrink only when the tree around them changes."""


class _Sizes(dict[int, tuple[float, float]]):
    """For a bit set: the entries of its table, and an estimate of those that are not zero."""

    def __init__(
        self, bits: Mapping[int, int], cards: Sequence[int], masks: Sequence[tuple[Scope, Mask]]
    ) -> None:
        self.cards = [float(cards[variable]) for variable in bits]
        self.constraints: list[list[_Densities]] = [[] for _ in bits]
        for scope, mask in masks:
            if len(scope) > 1 and all(variable in bits for variable in scope):
                axes = [bits[variable] for variable in scope]
                self.constraints[axes[-1]].append(_Densities(axes, mask))

    def __missing__(self, members: int) -> tuple[float, float]:
        size = density = 1.0
        rest, cards, constraints = members, self.cards, self.constraints
        while rest:
            bit = rest.bit_length() - 1
            rest ^= 1 << bit
            size *= cards[bit]
            for constraint in constraints[bit]:
                density *= constraint[members & constraint.members]
        self[members] = sizes = (size, size * density)
        return sizes


class _Densities(dict[int, float]):
    """For some of a table's variables: the share of their joint states that it allows."""

    def __init__(self, axes: list[int], mask: Mask) -> None:
        self.axes, self.mask = axes, mask
        self.members = sum(1 << bit for bit in axes)

    def __missing__(self, members: int) -> float:
        absent = tuple(axis for axis, bit in enumerate(self.axes) if not members >> bit & 1)
        allowed = self.mask.any(axis=absent)
        self[members] = density = np.count_nonzero(allowed) / allowed.size
        return density


class Annealer:
    """A contraction tree under change. With `masks`, a step may be packed where that is cheaper."""

    def __init__(self, plan: Plan, masks: Sequence[tuple[Scope, Mask]] | None) -> None:
        self.children: Children = dict(enumerate(plan.merges, plan.leaf_count))
        self.packs = masks is not None
        bits: dict[int, int] = {}
        for scope in sorted(plan.scopes, key=plan.size, reverse=True):
            for variable in scope:
                if len(bits) < _MAX_BITS:
                    bits.setdefault(variable, len(bits))
        self.sizes = _Sizes(bits, plan.cards, masks or ())
        self.members = {
            node: sum(1 << bits[variable] for variable in scope)
            for node, scope in enumerate(plan.scopes)
            if all(variable in bits for variable in scope)
        }
        self.costs = {
            node: self._cost(self.members[left], self.members[right], self.members[node])
            for node, (left, right) in self.children.items()
            if left in self.members and right in self.members
        }

    @property
    def seconds(self) -> float:
        """The cost of the inward pass, for one case."""
        return sum(self.costs.values())

    def _cost(self, left: int, right: int, result: int) -> float:
        sizes = self.sizes
        (a, live_a), (b, live_b), (c, live_c) = sizes[left], sizes[right], sizes[result]
        whole, live = sizes[left | right]
        dense = MULTIPLY_ADD * whole + ENTRY * (a + b + c)
        if not self.packs:
            return dense
        packed = TERM * live + ROW / 3 * (live_a + live_b + live_c)
        crown = CROWN_STEP + CROWN_SLOWDOWN * dense
        if packed > crown or a + b + c > LARGEST_PACKED:
            packed = crown
        return packed + _FINDING_ZEROS * dense

    def anneal(self, moves: int, seed: int, schedule: Schedule) -> None:
        """Try `moves` rotations, cooling all the way, and keep the best tree seen."""
        random = Random(seed)
        nodes = list(self.costs)
        per_sweep = max(min(_MOVES_PER_SWEEP, moves // 20), len(nodes) // 2, 1)
        sweeps = moves // per_sweep if nodes else 0
        best, snapshot = self.seconds, self._snapshot()
        for sweep in range(sweeps):
            temperature = _HOT * (schedule.cold / _HOT) ** (sweep / sweeps)
            # Cheap steps get some moves too, as their shape decides what the dear ones can do.
            weights = [cost**schedule.focus for cost in self.costs.values()]
            for node in random.choices(nodes, weights, k=per_sweep):
                self._rotate(node, random, temperature, schedule.slack * best / len(nodes))
            if (seconds := self.seconds) < best:
                best, snapshot = seconds, self._snapshot()
        self.children, self.members, self.costs = snapshot

    def _snapshot(self) -> tuple[Children, dict[int, int], dict[int, float]]:
        return self.children.copy(), self.members.copy(), self.costs.copy()

    def _rotate(self, top: int, random: Random, temperature: float, typical: float) -> None:
        """Perhaps turn ((raised, stays), lowered) into ((lowered, stays), raised)."""
        children, members, costs = self.children, self.members, self.costs
        choice = random.getrandbits(2)
        inner, lowered = children[top]
        if choice & 1 or inner not in costs:
            inner, lowered = lowered, inner
        if inner not in costs:
            return
        raised, stays = children[inner]
        if choice & 2:
            raised, stays = stays, raised
        below, beside, above = members[lowered], members[stays], members[raised]
        middle = (below | beside) & (above | members[top])
        inner_cost = self._cost(below, beside, middle)
        top_cost = self._cost(middle, above, members[top])
        ratio = (inner_cost + top_cost + typical) / (costs[inner] + costs[top] + typical)
        if ratio <= 1 or ratio * random.random() ** temperature < 1:
            children[inner], children[top] = (lowered, stays), (inner, raised)
            members[inner], costs[inner], costs[top] = middle, inner_cost, top_cost
