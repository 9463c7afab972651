"""A traceback in NumPy, for many walkers at once. It is the same whichever backend ran inward."""

import numpy as np

from tensorjt.lowering.semirings import Array
from tensorjt.lowering.traceback import Choice
from tensorjt.model.tables import Floats
from tensorjt.plan.fixed_point import to_floats
from tensorjt.plan.tables import Ints
from tensorjt.runtime.batches import Block, Outcome

MAX_WEIGHTS = 2**20
"""The most options, over all walkers, that are weighed at a time."""


class Walk:
    """Walkers, each in one case of a block, and the states that they have picked."""

    def __init__(self, block: Block, outcome: Outcome, cases: Ints) -> None:
        self.cases = cases
        self.states: dict[int, Ints] = {}
        self._problem, self._values = outcome.part.problem, outcome.values
        self._width, self._runner = np.intp(len(outcome.log_z)), block.runner
        self._replay = outcome.values() if block.runner.replays else None
        self._replayed: Choice | None = None

    def weights(self, choice: Choice, walkers: slice | Ints = slice(None)) -> Floats:
        """Each option's log-weight, up to a constant, on axes (options, walkers).

        Choices must come in order.
        """
        parts, row_of, start = [], self._runner.row_of, 0
        if self._replay is not None:
            start = choice.operands[0].offsets[0]
            if choice is not self._replayed:
                self._values = None  # Its memory is needed for the next.
                self._values, self._replayed = next(self._replay), choice
        for offsets, strides in choice.operands:
            positions: Array = (offsets - start if start else offsets)[:, None]
            if strides:
                moves = [self.states[v][walkers] * stride for v, stride in strides.items()]
                positions = positions + sum(moves[1:], moves[0])
            rows = positions if row_of is None else row_of.take(positions)
            values = self._values.take(rows * self._width + self.cases[walkers])
            parts.append(values if self._runner.semiring.is_log else np.log(values, dtype=float))
        weights = np.asarray(parts[0] + parts[1])
        return to_floats(weights - weights.max(axis=0)) if weights.dtype == object else weights

    def pick(self, choice: Choice, options: Ints) -> None:
        """Give each walker one of the options."""
        states = np.unravel_index(options, choice.dims) if len(choice.dims) > 1 else (options,)
        self.states.update(zip(choice.variables, states, strict=True))

    def codes(self, variable: int) -> Ints | int:
        """The walkers' states of a variable, as positions among all of its states."""
        picked = self.states.get(variable, 0)
        remaining = self._problem.states.get(variable)
        return picked if remaining is None else remaining[picked]
