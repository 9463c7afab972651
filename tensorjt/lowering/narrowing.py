"""Running the dense stage for each case on only the states that its evidence leaves possible.

An observation fixes one variable, and the zeros of the tables then rule out states of others. In
a clique of a dozen variables little remains. The shapes differ for every case, which costs NumPy
nothing and would make XLA compile each time.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from tensorjt.graph import Scope
from tensorjt.lowering.dense import CASE, DenseSteps, Tensor
from tensorjt.lowering.semirings import Array, Semiring
from tensorjt.plan.program import Op, Program
from tensorjt.plan.tables import Ints, Mask

_MAX_ROUNDS = 4


def can_narrow(program: Program) -> bool:
    """Whether entries that no possible assignment passes through may be dropped case by case.

    An upper bound must keep those that underflowed, and tied tables are added across variables.
    """
    return program.only_possible_entries and all(step.op != Op.ADD for step in program.steps)


def run_narrowed(
    stage: DenseSteps,
    semiring: Semiring,
    inputs: Mapping[int, Tensor],
    wanted: Mapping[int, Ints],
    lanes: int,
) -> Array:
    """The `wanted` entries of the dense stage's results, on axes (entries, cases)."""
    program = stage.program
    possible = _possible_states(stage, semiring, inputs, lanes)
    dtype = next(iter(inputs.values())).array.dtype
    result = np.empty((lanes, sum(map(len, wanted.values()))), dtype)
    by_case = {
        slot: np.ascontiguousarray(np.moveaxis(array, -1, 0))
        for slot, (array, axes) in inputs.items()
        if CASE in axes
    }
    for lane in range(lanes):
        states = _States((v, mask[:, lane]) for v, mask in possible.items())
        values = {}
        for slot, (array, axes) in inputs.items():
            array = by_case[slot][lane] if slot in by_case else array
            values[slot] = Tensor(states.narrowed(array, program.scopes[slot]), axes[: array.ndim])
        stage.run(semiring, values)
        start = 0
        for slot, positions in wanted.items():
            array, axes = values[slot]
            whole = np.full(program.shapes[slot], semiring.zero, dtype)
            in_order = array.transpose(sorted(range(len(axes)), key=axes.__getitem__))
            states.fill(whole, program.scopes[slot], in_order)
            result[lane, start : (start := start + len(positions))] = whole.take(positions)
    return result.T


class _States:
    """The states that one case leaves. A run of them is a slice, which NumPy need not copy."""

    def __init__(self, masks: Iterable[tuple[int, Mask]]) -> None:
        self._runs: dict[int, slice] = defaultdict(lambda: slice(None))
        self._scattered: dict[int, Ints] = {}
        for variable, mask in masks:
            kept = mask.nonzero()[0].tolist() or [0]
            if kept[-1] - kept[0] < len(kept):
                self._runs[variable] = slice(kept[0], kept[-1] + 1)
            else:
                self._scattered[variable] = np.array(kept)

    def _view(self, whole: Array, scope: Scope) -> Array:
        return whole[(*map(self._runs.__getitem__, scope), ...)]

    def narrowed(self, whole: Array, scope: Scope) -> Array:
        """The part of a tensor that is left."""
        part = self._view(whole, scope)
        for axis, variable in enumerate(scope):
            if variable in self._scattered:
                part = part.take(self._scattered[variable], axis)
        return part

    def fill(self, whole: Array, scope: Scope, part: Array) -> None:
        """Put such a part in its place."""
        axes = [axis for axis, variable in enumerate(scope) if variable in self._scattered]
        order = [*axes, *(axis for axis in range(len(scope)) if axis not in axes)]
        index = np.ix_(*(self._scattered[scope[axis]] for axis in axes))
        self._view(whole, scope).transpose(order)[index] = part.transpose(order)


def _possible_states(
    stage: DenseSteps, semiring: Semiring, inputs: Mapping[int, Tensor], lanes: int
) -> dict[int, Mask]:
    """Arc consistency among the factors of Z that enter the stage, on axes (states, cases)."""
    program = stage.program
    factors = {slot for step in program.inward for slot in (step.left, step.right)}
    possible: dict[int, Mask] = {}
    masks = {}
    for slot in sorted(factors.intersection(inputs), key=program.sizes.__getitem__):
        array, axes = inputs[slot]
        if not (mask := array != semiring.zero).all():
            masks[slot] = mask if CASE in axes else mask[..., None]
    for _ in range(_MAX_ROUNDS):
        before = sum(map(np.count_nonzero, possible.values()))
        for slot, mask in masks.items():
            scope = program.scopes[slot]
            for axis, variable in enumerate(scope):
                if variable in possible:
                    mask = mask & possible[variable].reshape(
                        -1, *[1] * (len(scope) - axis - 1), lanes
                    )
            for variable in scope:
                alive = mask.reshape(len(mask), -1, mask.shape[-1]).any(axis=1)
                possible[variable] = np.broadcast_to(alive, (len(alive), lanes))
                mask = mask.any(axis=0)
        if sum(map(np.count_nonzero, possible.values())) == before:
            break
    return possible
