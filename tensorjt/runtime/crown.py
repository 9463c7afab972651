"""Which steps stay dense einsums when the rest are packed."""

import math

from tensorjt.plan.cost import DENSE_STEP, packed_seconds
from tensorjt.plan.program import Program, Step
from tensorjt.runtime.supports import Supports

_COMPILE_SHARE = 25e-6
"""A dense step's compilation, spread over a few thousand cases."""


def crown_steps(program: Program, supports: Supports, max_terms: int) -> list[Step]:
    """The steps that gain most from being dense, and all steps that lie between two of them.

    Whatever is left runs wholly before or wholly after these, so a program has three stages at
    most. Plans put the root beside the largest step, which keeps the steps in between few.
    """
    terms, gains = {}, {}
    for _, out, _, _, form in program.steps:
        origin = program.origins.get(out, out)
        twin = supports.slots.get(program.twins.get(out, out))
        rows = twin.count if twin else program.sizes[out]
        terms[out] = supports.terms.get(origin, form.size * rows // program.sizes[out])
        gains[out] = packed_seconds(terms[out], rows) - form.seconds - DENSE_STEP - _COMPILE_SHARE
    total = sum(terms.values())
    candidates = [out for out, gain in gains.items() if gain > 0 or total > max_terms]
    candidates.sort(key=terms.__getitem__, reverse=True)

    def merit(steps: list[Step]) -> tuple[int, float]:
        excess = total - sum(terms[step.out] for step in steps) - max_terms
        return -max(excess, 0), sum(gains[step.out] for step in steps)

    best: list[Step] = []
    for doubling in range(math.ceil(math.log2(len(candidates))) + 1 if candidates else 0):
        best = max(best, _between(program, set(candidates[: 2**doubling])), key=merit)
    return best


def _between(program: Program, chosen: set[int]) -> list[Step]:
    after, before = set(chosen), set(chosen)
    for step in program.steps:
        if step.left in after or step.right in after:
            after.add(step.out)
    for step in reversed(program.steps):
        if step.out in before:
            before.update((step.left, step.right))
    return [step for step in program.steps if step.out in after and step.out in before]
