"""Writing a program, with the rescaling and the bound that make plain floats safe.

Between two rescalings every input is at most 1, so underflow can take at most a known floor from
any entry. Beside each rescaled message runs a copy with that floor added: an upper bound on the
exact message. Where Z and its bound agree, nothing that mattered was lost. The floor never
touches a result; it only tells which cases must be redone in log-space.

A message m with the bound u, which is m itself until the first rescaling, is rescaled by

    u = u + floor;  scale = sum(u);  m = m / scale;  u = u / scale

So in float32, with a floor of 1e-36, m = [1e-30, 0] becomes about [1, 0], under a bound of about
[1, 1e-6]. If later evidence favours the second state, the two ends disagree.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from tensorjt.graph import Scope
from tensorjt.plan.problem import Problem, Window
from tensorjt.plan.program import Input, Op, Output, Program, Step, shared_form
from tensorjt.plan.tables import CONSTANTS, FLOOR, ONE

# The share of the float's range that a typical case may use. Unlikely cases get the rest.
_RANGE_SHARE = 0.55


class Builder:
    """Appends steps. `dtype` is the float to keep in range, or None for log-space alone."""

    def __init__(self, problem: Problem, dtype: str | None) -> None:
        self.problem, self.cards = problem, problem.cards
        self.program = Program()
        self._upper: dict[int, int] = {}
        self._scales: list[int] = []
        self._load: dict[int, float] = {}
        self._growth: dict[int, float] = {}
        self._most_growth = 0.0
        self._grows = not problem.is_normalised
        self._add_leaves()
        self._log_tiny = -math.inf if dtype is None else math.log(np.finfo(dtype).tiny)
        budget = -self._log_tiny * _RANGE_SHARE
        total = sum(self._load.values()) + self._grows * sum(map(math.log, self.cards))
        # Two subtrees may meet, so each gets half.
        self._limit = math.inf if total <= budget else budget / 2

    def _add_leaves(self) -> None:
        program, problem = self.program, self.problem
        ends = {False: CONSTANTS, True: 0}
        known: dict[object, Input] = {}
        for leaf in problem.leaves:
            slot = self._slot(self.wide(leaf.scope))
            if (source := problem.source(leaf)) not in known:
                known[source] = Input(leaf.per_case, ends[leaf.per_case])
                ends[leaf.per_case] += math.prod(program.shapes[slot])
                program.sources.append(leaf)
            program.inputs.append(known[source])
            self._load[slot] = problem.decay(leaf)

    def wide(self, scope: Iterable[int]) -> Scope:
        """The variables with more than one state; the others need no axis."""
        cards = self.cards
        return tuple([variable for variable in scope if cards[variable] > 1])

    def _slot(self, scope: Scope) -> int:
        program = self.program
        program.scopes.append(scope)
        program.shapes.append(tuple(map(self.cards.__getitem__, scope)))
        return len(program.scopes) - 1

    def step(
        self, op: Op, left: int, right: int, scope: Scope, same_support: int | None = None
    ) -> int:
        """Append a step, and return the slot of its result.

        Its result matters only at the entries where the inward slot `same_support` does.
        """
        program = self.program
        variables = program.scopes[left]
        count = len(variables)
        # Tied tables are added axis by axis, though their variables differ.
        others = variables if op == Op.ADD and program.scopes[right] else program.scopes[right]
        for variable in others:
            if variable not in variables:
                variables += (variable,)
        form = shared_form(
            tuple(range(count)),
            tuple(map(variables.index, others)),
            tuple(map(variables.index, scope)),
            tuple(map(self.cards.__getitem__, variables)),
        )
        out = self._slot(scope)
        program.steps.append(Step(op, out, left, right, form))
        if same_support is not None:
            program.same_support[out] = same_support
        return out

    def inward(self, left: int, right: int, scope: Scope, op: Op = Op.SUM) -> int:
        """Append a step towards Z, rescaled if its values may have drifted far from 1."""
        program, upper, load, growth = self.program, self._upper, self._load, self._growth
        out = self.step(op, left, right, scope)
        program.inward.append(step := program.steps[-1])
        if left in upper or right in upper:
            upper[out] = bound = self._slot(scope)
            program.steps.append(
                Step(op, bound, upper.get(left, left), upper.get(right, right), step.form)
            )
            program.same_support[bound] = program.origins[bound] = out
        load[out] = load.get(left, 0) + load.get(right, 0)
        if self._grows:
            summed = math.log(step.form.size) - math.log(math.prod(program.shapes[out]))
            load[out] += summed
            growth[out] = growth.get(left, 0) + growth.get(right, 0) + summed
            self._most_growth = max(self._most_growth, growth[out])
        return self._rescaled(out) if load[out] > self._limit else out

    def _rescaled(self, slot: int) -> int:
        scope = self.program.scopes[slot]
        bound = self.step(Op.ADD, self._upper.get(slot, slot), FLOOR, scope, same_support=slot)
        self._scales.append(scale := self.step(Op.SUM, bound, ONE, ()))
        out = self.step(Op.DIVIDE, slot, scale, scope)
        self.program.inward.append(self.program.steps[-1])
        self._upper[out] = self.step(Op.DIVIDE, bound, scale, scope, same_support=out)
        return out

    def close(self, root: int) -> int:
        """End the inward pass, and return the slot of Z without its scales."""
        program = self.program
        self._limit = math.inf
        total = self.inward(root, ONE, ()) if program.scopes[root] else root
        program.checks = [total, self._upper.get(total, total), *self._scales]
        operations = 1 + 4 * sum(step.form.size for step in program.inward)
        program.log_floor = min(self._log_tiny + self._most_growth + math.log(operations), 0)
        return total

    def adjoints(self, seed: int, wanted: Iterable[int]) -> dict[int, int]:
        """The outward pass: the derivative of `seed` times Z by each wanted inward slot.

        This is Shafer-Shenoy with every partial product shared, and it never divides by a message.
        """
        program, needed = self.program, set(wanted)
        for step in program.inward:
            if step.left in needed or step.right in needed:
                needed.add(step.out)
        adjoint = {program.checks[0]: seed}
        for op, out, left, right, _ in reversed(program.inward):
            for slot, other in ((left, right), (right, left)):
                if slot in needed:
                    adjoint[slot] = self.step(op, adjoint[out], other, program.scopes[slot], slot)
                    program.origins[adjoint[slot]] = out
        return adjoint

    def total(self, slots: Sequence[int]) -> int:
        """The entrywise sum of slots with one shape."""
        program, first = self.program, len(self.program.inputs)
        groups: dict[object, list[int]] = defaultdict(list)
        for slot in slots:
            step = program.steps[slot - first] if slot >= first else None
            shared = step and (program.is_shared(step.left), program.is_shared(step.right))
            groups[step and (step.op, step.form, shared)].append(slot)
        totals = []
        for key, group in groups.items():
            start = len(program.scopes)
            totals.append(total := self._added(group))
            if key and len(group) > 1:
                steps = [program.steps[slot - first] for slot in group]
                program.sums[total] = steps, list(range(start, total))
        return self._added(totals)

    def _added(self, slots: Sequence[int]) -> int:
        while len(slots) > 1:
            pairs = zip(slots[::2], slots[1::2], strict=False)
            sums = [self.step(Op.ADD, a, b, self.program.scopes[a]) for a, b in pairs]
            slots = [*sums, *slots[2 * len(sums) :]]
        return slots[0]

    def normalised(self, slot: int, scope: Scope) -> int:
        """The slot divided by its sum, with its axes in the order of `scope`."""
        return self.step(Op.DIVIDE, slot, self.step(Op.SUM, slot, ONE, ()), self.wide(scope))

    def place(self, axes: Scope) -> Window:
        """Make room in the result for a table over all the states of `axes`."""
        window = Window(self.program.result_size, axes)
        self.program.result_size += math.prod(self.problem.tables.graph.cards[v] for v in axes)
        return window

    def output(self, slot: int, window: Window) -> None:
        """Return a slot to the caller."""
        self.program.outputs.append(Output(slot, window))
