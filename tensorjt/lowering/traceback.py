"""The walk back from the root, which picks each step's summed states given those picked so far."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from tensorjt.graph import Scope
from tensorjt.lowering.terms import offsets, strides
from tensorjt.plan.program import Program
from tensorjt.plan.query import Query
from tensorjt.plan.schedules import choice_steps
from tensorjt.plan.tables import Ints

# Scores this close are tied, and the first option wins. Otherwise rounding, which differs between
# backends, would decide.
TIE = 2.0**-36


class Operand(NamedTuple):
    """How to find an operand's entries among a program's outputs."""

    offsets: Ints
    """For each option, its position when the variables picked earlier are all 0."""
    strides: Mapping[int, int]
    """How far each of those variables moves it."""


class Choice(NamedTuple):
    """One step. Its options are the joint states of `variables`, the last varying fastest."""

    variables: Scope
    dims: Scope
    given: Mapping[int, int]
    """The variables picked earlier that the weights depend on, with their cardinalities."""
    operands: tuple[Operand, Operand]

    @property
    def options(self) -> int:
        """How many there are."""
        return math.prod(self.dims)


def choices_of(program: Program, query: Query) -> list[Choice]:
    """The choices in the order that they are made."""
    starts = accumulate(program.sizes[output.slot] for output in program.outputs)
    result = []
    for _, _, left, right, form in choice_steps(program, query):
        sides = (left, form.left), (right, form.right)
        variable = {
            a: v for slot, axes in sides for a, v in zip(axes, program.scopes[slot], strict=True)
        }
        summed = tuple(axis for axis in variable if axis not in form.out)
        first, second = (
            Operand(
                offsets(summed, form.dims, stride).astype(int) + next(starts),
                {variable[axis]: step for axis, step in stride.items() if axis in form.out},
            )
            for stride in (strides(axes, form.dims) for _, axes in sides)
        )
        given = {variable[axis]: form.dims[axis] for axis in form.out}
        picked = tuple(map(variable.__getitem__, summed))
        result.append(Choice(picked, form.shape(summed), given, (first, second)))
    return result
