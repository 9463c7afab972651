"""A long program of a few large shapes, such as a chain's, as one loop over dense steps.

Packing would write out every product of every step, and unrolling would compile every step. Here
each shape is compiled once. Tensors are runs of rows in a buffer, with a column for each case.
For a chain whose table T has 3 states, with the evidence of two steps in rows 0 to 5:

    shape            left     right    target
    "ab,a->b"        T        row 0    row 6
    "a,a->a"         row 6    row 3    row 9
    "ab,a->b"        T        row 9    row 6     its last reader has run
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorjt.plan import cost
from tensorjt.plan.problem import Problem
from tensorjt.plan.program import Form, Op, Program, Step
from tensorjt.plan.tables import CONSTANTS, ONE, Ints


class Shape(NamedTuple):
    """One kind of step."""

    op: Op
    form: Form
    are_shared: tuple[bool, bool]
    """For each operand, whether it is in the shared vector and not in the buffer."""
    uses: int
    """The steps whose results it adds up, as the gradient by a tied table does."""


class Turns(NamedTuple):
    """For each turn its shape, its first line in `operands`, and the first row of its result."""

    shapes: Ints
    lines: Ints
    targets: Ints
    operands: Ints
    """Where the left and the right operand start, with a line for each use."""


def _groups(program: Program) -> dict[int, list[Step]]:
    """The steps of each turn, by the slot that it makes."""
    sums = program.fusable_sums
    groups = {step.out: sums.get(step.out, [step]) for step in program.steps}
    # A result is read from the buffer, so an input that is one must be copied there.
    for slot in filter(program.is_shared, program.results):
        axes = tuple(range(len(program.shapes[slot])))
        groups[slot] = [Step(Op.SUM, slot, slot, ONE, Form(axes, (), axes, program.shapes[slot]))]
    return {slot: steps for slot, steps in groups.items() if steps}


def _shape(program: Program, steps: list[Step]) -> Shape:
    op, _, left, right, form = steps[0]
    return Shape(op, form, (program.is_shared(left), program.is_shared(right)), len(steps))


def is_worth_looping(program: Program, problem: Problem) -> bool:
    """Whether its shapes are few, and large enough that matrix products beat the packed circuit."""
    if program.multiply_adds < cost.LOOPED_TURN * len(program.steps) / cost.TERM:
        return False
    groups = _groups(program).values()
    shapes = {_shape(program, steps) for steps in groups}
    if len(shapes) > min(cost.MOST_LOOPED_SHAPES, len(groups) / cost.LEAST_TURNS_PER_SHAPE):
        return False
    masks = enumerate(map(problem.mask, problem.leaves), CONSTANTS)
    density = {slot: mask.mean() for slot, mask in masks if mask is not None}
    looped = packed = 0.0
    for steps in groups:
        _, out, left, right, form = steps[0]
        read = sum(program.sizes[slot] for slot in (left, right) if not program.is_shared(slot))
        products, rows = len(steps) * form.size, program.sizes[out]
        looped += cost.LOOPED_TURN + cost.dense_seconds(products, len(steps) * read + rows)
        packed += cost.packed_seconds(products * density.get(left, 1) * density.get(right, 1), rows)
    return looped < packed


class DenseLoop:
    """The turns that make the `wanted` entries of some slots. By default, the whole program.

    The buffer starts with a case's vector, and then the slots in `loaded`.
    """

    kept = None
    """No entry of the outputs is left out."""

    def __init__(
        self,
        program: Program,
        steps: Sequence[Step] | None = None,
        loaded: Sequence[int] = (),
        wanted: Sequence[tuple[int, Ints]] | None = None,
    ) -> None:
        groups = _groups(program) if steps is None else {step.out: [step] for step in steps}
        sizes = program.sizes
        wanted = wanted or [(slot, np.arange(sizes[slot])) for slot in program.results]
        start = {slot: given.start for slot, given in enumerate(program.inputs)}
        own = (slot for slot, given in enumerate(program.inputs) if given.per_case)
        self.rows = max((start[slot] + sizes[slot] for slot in own), default=0)
        for slot in loaded:
            start[slot], self.rows = self.rows, self.rows + sizes[slot]
        last_reader = {
            s: out for out, each in groups.items() for step in each for s in step.operands
        }
        last_reader.update(dict.fromkeys([*start, *(slot for slot, _ in wanted)], -1))
        free: dict[int, list[int]] = defaultdict(list)
        numbers: dict[Shape, int] = {}
        turns: list[tuple[int, int, int]] = []
        operands: list[list[int]] = []
        row = dict(start)
        for out, each in groups.items():
            if not free[sizes[out]]:
                free[sizes[out]].append(self.rows)
                self.rows += sizes[out]
            row[out] = free[sizes[out]].pop()
            number = numbers.setdefault(_shape(program, each), len(numbers))
            turns.append((number, len(operands), row[out]))
            operands += [[start.get(slot, row[slot]) for slot in step.operands] for step in each]
            for slot in {slot for step in each for slot in step.operands}:
                if last_reader[slot] == out:
                    free[sizes[slot]].append(row[slot])
        self.shapes = list(numbers)
        shapes, lines, targets = np.array(turns, np.int32).T
        self.turns = Turns(shapes, lines, targets, np.array(operands, np.int32))
        self.results: Ints = np.concatenate([row[s] + at for s, at in wanted], dtype=np.int32)
        """The rows of the wanted entries."""
        largest = max(s.uses * _read(s.form) + s.form.temporaries for s in self.shapes)
        self.case_entries = self.rows + len(self.results) + largest
        self.seconds = cost.LOOPED_TURN * len(turns) + cost.MULTIPLY_ADD * program.multiply_adds


def _read(form: Form) -> int:
    return form.entries - math.prod(form.shape(form.out))
