"""The search's estimate of a pairwise step's time, from its scopes and the tables' zeros.

Scopes are bit sets here, so that a move of the search is a few operations on integers. A step's
share of entries that are not zero is the product of the shares that each table allows there:

>>> copy = ((0, 1), np.eye(4, dtype=bool))
>>> costs = StepCosts([(0, 1), (1, 2)], cards=[4, 4, 4], masks=[copy])
>>> costs.members((0, 2))
5
>>> costs.sizes[0b111], costs.sizes[0b110]  # All the entries, and those that are not zero.
((64.0, 16.0), (16.0, 16.0))
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tensorjt.graph import Scope
from tensorjt.plan.cost import (
    ENTRY,
    LARGEST_PACKED,
    MULTIPLY_ADD,
    ROW,
    STAGE_SLOWDOWN,
    STAGE_STEP,
    TERM,
)
from tensorjt.plan.tables import Mask

Masks = Sequence[tuple[Scope, Mask]]
"""For each table with zeros, its variables and which of its entries are not zero."""
Entries = tuple[float, float]
"""The entries of a table, and an estimate of those that are not zero."""

# Only the variables of the largest scopes get a bit, so that memory stays linear in the size of
# the network.
_MAX_BITS = 2048
_FINDING_ZEROS = 0.01
"""Zeros are found by one dense run, which this share of each case pays for."""


class StepCosts:
    """Seconds for one case. With `masks`, a step may be packed where that is cheaper."""

    def __init__(self, scopes: Sequence[Scope], cards: Sequence[int], masks: Masks | None) -> None:
        self.cards, self.packs = cards, masks is not None
        self.bits: dict[int, int] = {}
        for scope in sorted(scopes, key=lambda scope: -math.prod(map(cards.__getitem__, scope))):
            for variable in scope:
                if len(self.bits) < _MAX_BITS:
                    self.bits.setdefault(variable, len(self.bits))
        self.sizes = _Sizes(self.bits, cards, masks or ())

    def members(self, scope: Scope) -> int | None:
        """A scope as a bit set, or None if one of its variables has no bit."""
        members, bits = 0, self.bits
        for variable in scope:
            if variable not in bits:
                return None
            members |= 1 << bits[variable]
        return members

    def of_scopes(self, left: Scope, right: Scope, result: Scope) -> float:
        """A step. A table over variables without bits is taken to have no zeros."""
        return self.of_entries(*map(self._entries, (left, right, result, tuple({*left, *right}))))

    def _entries(self, scope: Scope) -> Entries:
        if self.packs and (members := self.members(scope)) is not None:
            return self.sizes[members]
        size = math.prod(map(self.cards.__getitem__, scope), start=1.0)
        return size, size

    def of_entries(self, left: Entries, right: Entries, result: Entries, joint: Entries) -> float:
        """A step whose products fill the table `joint`."""
        (a, live_a), (b, live_b), (c, live_c), (whole, live) = left, right, result, joint
        dense = MULTIPLY_ADD * whole + ENTRY * (a + b + c)
        if not self.packs:
            return dense
        packed = TERM * live + ROW / 3 * (live_a + live_b + live_c)
        unpacked = STAGE_STEP + STAGE_SLOWDOWN * dense
        if packed > unpacked or a + b + c > LARGEST_PACKED:
            packed = unpacked
        return packed + _FINDING_ZEROS * dense


class _Sizes(dict[int, Entries]):
    """The entries for each bit set, worked out when first asked for."""

    def __init__(self, bits: Mapping[int, int], cards: Sequence[int], masks: Masks) -> None:
        self.cards = [float(cards[variable]) for variable in bits]
        self.constraints: list[list[_Densities]] = [[] for _ in bits]
        for scope, mask in masks:
            if len(scope) > 1 and all(variable in bits for variable in scope):
                axes = [bits[variable] for variable in scope]
                self.constraints[axes[-1]].append(_Densities(axes, mask))

    def __missing__(self, members: int) -> Entries:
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
        self[members] = density = int(np.count_nonzero(allowed)) / allowed.size
        return density
