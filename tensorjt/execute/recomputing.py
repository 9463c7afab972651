"""Running a program that makes some of its messages several times, so as to fit in memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tensorjt.execute.runner import Cases, Inputs, Runner
from tensorjt.lowering.dense import DenseSteps
from tensorjt.lowering.semirings import Array, Semiring
from tensorjt.plan.program import Program
from tensorjt.plan.recomputation import READ, Recomputation


class RecomputingRunner(Runner):
    """One case at a time, with NumPy. A circuit or a compiler would merge the repeated steps."""

    block = 1

    def __init__(
        self, program: Program, order: Recomputation, dtype: str, semiring: Semiring, walks: bool
    ) -> None:
        super().__init__(program, dtype, semiring)
        self.replays, self._seconds = walks, order.seconds
        self._results = program.checks if walks else program.results
        self._all = DenseSteps(program, order.steps, self._results)
        # A walk starts from Z, before it reads any operand.
        inward = [step for step in order.steps if step.out != READ]
        last = max((at for at, step in enumerate(inward) if step.out in program.checks), default=0)
        self._first = DenseSteps(program, inward[: last + 1], self._results) if walks else self._all

    def run(self, inputs: Inputs, cases: Cases) -> tuple[Array, Array]:
        given = inputs.cases(self.semiring, cases.codes, cases.likelihoods)
        values = self._first.inputs(inputs.shared, given)
        self._first.run(self.semiring, values)
        checks, outputs = self._split(
            np.concatenate([values[s].rows(np, 1) for s in self._results])
        )
        return checks, partial(self._operands, inputs.shared, given) if self.replays else outputs

    def _operands(self, shared: Array, given: Array) -> Iterator[Array]:
        """For each choice in turn, the entries of its two operands."""
        values = self._all.inputs(shared, given)
        for step in self._all.pausing(self.semiring, values):
            yield np.concatenate([values[slot].rows(np, 1) for slot in step.operands])

    def seconds(self, rows: int) -> float:
        return rows * self._seconds
