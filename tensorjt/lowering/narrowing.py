"""Running the crown for each case on only the states that its evidence leaves possible.

An observation fixes one variable, and the zeros of the tables then rule out states of others. In
a clique of a dozen variables little remains. The shapes differ for every case, which costs NumPy
nothing and would make XLA compile each time.
"""

from collections.abc import Mapping

import numpy as np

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
    crown: DenseSteps,
    semiring: Semiring,
    inputs: Mapping[int, Tensor],
    wanted: Mapping[int, Ints],
    lanes: int,
) -> Array:
    """The `wanted` entries of the crown's results, on axes (entries, cases)."""
    program = crown.program
    possible = _possible_states(crown, semiring, inputs, lanes)
    result = np.empty(
        (lanes, sum(map(len, wanted.values()))), next(iter(inputs.values())).array.dtype
    )
    for lane in range(lanes):
        states = {}
        for variable, mask in possible.items():
            if len(kept := mask[:, lane].nonzero()[0]) < len(mask):
                states[variable] = kept if len(kept) else np.zeros(1, int)
        values = {}
        for slot, (array, axes) in inputs.items():
            array = array[..., lane] if CASE in axes else array
            for axis, variable in enumerate(program.scopes[slot]):
                if variable in states:
                    array = array.take(states[variable], axis)
            values[slot] = Tensor(array, axes[: array.ndim])
        crown.run(semiring, values)
        start = 0
        for slot, positions in wanted.items():
            array, axes = values[slot]
            whole = np.full(program.shapes[slot], semiring.zero, result.dtype)
            ranges = zip(program.scopes[slot], whole.shape, strict=True)
            index = np.ix_(*(states[v] if v in states else np.arange(card) for v, card in ranges))
            whole[index] = array.transpose(sorted(range(len(axes)), key=axes.__getitem__))
            result[lane, start : (start := start + len(positions))] = whole.take(positions)
    return result.T


def _possible_states(
    crown: DenseSteps, semiring: Semiring, inputs: Mapping[int, Tensor], lanes: int
) -> dict[int, Mask]:
    """Arc consistency among the factors of Z that enter the crown, on axes (states, cases)."""
    program = crown.program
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
