"""Fitting a program into memory by forgetting inward messages, and making them again when needed.

The outward pass and a traceback both read the inward messages in reverse. On a long, wide tree,
such as a grid's, no one message is too large but all of them are, and no few variables are in
most of them, so slices do not help. The few messages that are kept act as checkpoints.

On a chain of messages m1 -> m2 -> m3 -> m4, with room for three of them, the order might be

    make m1, m2, m3;  forget m2;  make m4;  read m4, m3;  make m2 again from m1;  read m2, m1
"""

import math
from collections import Counter
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from tensorjt.plan.cost import DENSE_STEP
from tensorjt.plan.program import Program, Step, hoisted

READ = -1
"""In place of a step's result: a traceback reads the step's operands at this point."""


class Recomputation(NamedTuple):
    """A program's steps in running order, some of them several times."""

    steps: list[Step]
    seconds: float
    """An estimate for one case."""


def recomputation(
    program: Program, choices: Sequence[Step] | None, budget: int, most_seconds: float
) -> Recomputation | None:
    """An order that holds at most `budget` entries, or None if none is found that is quick enough.

    A traceback's `choices` read their operands one by one, and these are then not outputs.
    """
    reads = [step._replace(out=READ) for step in choices or ()]
    order = [*hoisted(program.steps, {s.out for s in program.steps[program.finish :]}), *reads]
    results = program.results if choices is None else program.checks
    memory = _Memory(program, order, results, budget)
    if max((step.form.temporaries for step in program.steps), default=math.inf) > memory.free:
        return None
    for time, step in enumerate(order):
        if not memory.run(step, time) or memory.seconds > most_seconds:
            return None
    return Recomputation(memory.steps, memory.seconds)


class _Memory:
    """A dry run. When it is full, it forgets what is cheapest to make again, for its size."""

    def __init__(
        self, program: Program, order: list[Step], results: list[int], budget: int
    ) -> None:
        self.program, self.steps, self.seconds = program, list[Step](), 0.0
        self.free = budget - 2 * (sum(program.sizes[s] for s in results) + program.case_entries)
        self._last_use = {s: time for time, step in enumerate(order) for s in step.operands}
        self._results, last_inward = set(results), max(program.checks)
        self._maker = {step.out: step for step in program.steps if step.out <= last_inward}
        self._held: set[int] = set()
        self._awaited: Counter[int] = Counter()
        self._cheapest: list[tuple[float, int]] = []

    def run(self, step: Step, time: int) -> bool:
        """Add a step, after those that restore its operands. False if they cannot fit."""
        waiting = [step]
        self._awaited.update(step.operands)
        while waiting:
            if missing := [slot for slot in waiting[-1].operands if self._is_missing(slot)]:
                waiting.append(self._maker[missing[0]])
                self._awaited.update(waiting[-1].operands)
            elif not self._add(waiting.pop(), time):
                return False
        return True

    def _is_missing(self, slot: int) -> bool:
        return slot in self._maker and slot not in self._held

    def _add(self, step: Step, time: int) -> bool:
        sizes, is_read = self.program.sizes, step.out == READ
        if not self._make_room(step.form.temporaries):
            return False
        self.steps.append(step)
        self.seconds += DENSE_STEP + step.form.seconds
        self._awaited.subtract(step.operands)
        for slot in self._held.intersection(step.operands) - self._results:
            if self._last_use[slot] <= time and not self._awaited[slot]:
                self._forget(slot)
        if not is_read:
            self._held.add(step.out)
        if not is_read and step.out not in self._results:
            self.free -= sizes[step.out]
            if step.out in self._maker:
                heappush(self._cheapest, (0.0, step.out))
        return True

    def _forget(self, slot: int) -> None:
        self._held.remove(slot)
        self.free += self.program.sizes[slot]

    def _make_room(self, entries: int) -> bool:
        spared = []
        while self.free < entries and self._cheapest:
            listed, slot = heappop(self._cheapest)
            if slot not in self._held:
                continue
            if self._awaited[slot]:
                spared.append((listed, slot))
            elif (price := self._seconds_to_restore(slot) / self.program.sizes[slot]) > listed:
                heappush(self._cheapest, (price, slot))  # What it is made from has gone since.
            else:
                self._forget(slot)
        for item in spared:
            heappush(self._cheapest, item)
        return self.free >= entries

    def _seconds_to_restore(self, slot: int) -> float:
        needed, seen = [slot], {slot}
        for each in needed:
            fresh = set(filter(self._is_missing, self._maker[each].operands)) - seen
            seen |= fresh
            needed += fresh
        return sum(DENSE_STEP + self._maker[each].form.seconds for each in needed)
