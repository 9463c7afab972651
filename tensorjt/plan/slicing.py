"""Fitting a program into memory: fix a few variables, run once for each of their joint states."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection

from tensorjt.errors import TooLargeError
from tensorjt.plan.problem import Problem
from tensorjt.plan.program import Program

MAX_MULTIPLY_ADDS = 2**42
"""For one case, over all slices. That is hours of work."""
MAX_SLICES = 2**16


class DoesNotFitError(TooLargeError):
    """No slicing helps. The queries add the names of the variables."""

    def __init__(self, program: Program, budget: int) -> None:
        widest = max(program.steps, key=lambda step: step.form.size, default=None)
        operands = (widest.left, widest.right) if widest else ()
        self.widest = sorted({v for slot in operands for v in program.scopes[slot]})
        super().__init__(
            f"One case needs about {magnitude(program.multiply_adds)} multiply-adds and "
            f"{magnitude(8 * program.peak_entries)} bytes, and max_memory is "
            f"{magnitude(8 * budget)} bytes."
        )


def magnitude(count: int) -> str:
    """A count in a few characters, even one too large for a float."""
    if count < 10**7:
        return f"{count:,}"
    exponent, fraction = divmod(math.log10(count), 1)
    return f"{10**fraction:.1f}e{exponent:.0f}"


def sliced_to_fit(
    problem: Problem, build: Callable[[Problem], Program], budget: int, allowed: Collection[int]
) -> tuple[Program, list[int]]:
    """A program that holds at most `budget` entries, and the variables that it leaves fixed."""
    whole = program = build(problem)
    fixed: list[int] = []
    while True:
        slices = math.prod(problem.cards[variable] for variable in fixed)
        if slices > MAX_SLICES or slices * program.multiply_adds > MAX_MULTIPLY_ADDS:
            raise DoesNotFitError(whole, budget)
        if program.peak_entries <= budget:
            return program, fixed
        # The best variable is in most of the memory, and in most of the work, so that little
        # of that is repeated.
        entries = sum(program.sizes)
        share: dict[int, float] = defaultdict(float)
        for _, out, left, right, form in program.steps:
            for variable in program.scopes[out]:
                share[variable] += program.sizes[out] / entries
            for variable in {*program.scopes[left], *program.scopes[right]}:
                share[variable] += form.seconds / program.seconds
        best = max((v for v in share if v in allowed), key=share.__getitem__, default=None)
        if best is None:
            raise DoesNotFitError(whole, budget)
        fixed.append(best)
        program = build(problem.sliced(dict.fromkeys(fixed, 0)))
