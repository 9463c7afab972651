"""Running a program that makes some of its messages several times, so as to fit in memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tensorjt.execute.executable import Executable
from tensorjt.execute.runner import Answer, Cases, Inputs, Runner
from tensorjt.lowering.dense import DenseSteps
from tensorjt.lowering.semirings import Array, Semiring
from tensorjt.plan.recomputation import READ


class RecomputingRunner(Runner):
    """One case at a time, with NumPy. A circuit or a compiler would merge the repeated steps."""

    block = 1

    name = "NumPy, recomputing messages to save memory"

    def __init__(self, executable: Executable, dtype: str, semiring: Semiring, budget: int) -> None:
        super().__init__(executable, dtype, semiring, budget)
        program, order, walks = (
            self.program,
            executable.recomputation,
            executable.query.is_traced_back,
        )
        assert order is not None
        self.replays, self._seconds = walks, order.seconds
        self._results = program.checks if walks else program.results
        self._all = DenseSteps(program, order.steps, self._results)
        # A walk starts from Z, before it reads any operand.
        inward = [step for step in order.steps if step.out != READ]
        last = max((at for at, step in enumerate(inward) if step.out in program.checks), default=0)
        self._first = DenseSteps(program, inward[: last + 1], self._results) if walks else self._all

    def run(self, inputs: Inputs, cases: Cases) -> Answer:
        given = inputs.evidence(self.semiring, cases.codes.T, cases.likelihoods)
        values = self._first.inputs(inputs.shared, given)
        self._first.run(self.semiring, values)
        answer = self._answer(np.concatenate([values[s].rows(np, 1) for s in self._results]))
        replay = partial(self._operands, inputs.shared, given)
        return answer._replace(outputs=replay) if self.replays else answer

    def _operands(self, shared: Array, given: Array) -> Iterator[Array]:
        """For each choice in turn, the entries of its two operands."""
        values = self._all.inputs(shared, given)
        for step in self._all.pausing(self.semiring, values):
            yield np.concatenate([values[slot].rows(np, 1) for slot in step.operands])

    def seconds(self, cases: int) -> float:
        return cases * self._seconds
