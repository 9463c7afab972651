"""An optimiser's step as one jitted function. Its scores and state stay on the device."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tensorjt.execute.xla.device import our_settings
from tensorjt.learning.likelihood import CaseSums, Sums, counted
from tensorjt.learning.objective import Objective, Point, check_bounded
from tensorjt.learning.spool import Spool
from tensorjt.learning.traced_sums import Packed, TracedSums
from tensorjt.learning.weighted import Weighted
from tensorjt.lowering.semirings import Array
from tensorjt.model.tables import Floats


class State(NamedTuple):
    """What one step hands to the next."""

    scores: Array
    optimizer: Any


class TracedSteps:
    """Only minibatches go to the device. With none, the cases go once, and scalars come back."""

    def __init__(
        self, objective: Objective, cases: CaseSums, minibatches: Spool, optimizer: Any
    ) -> None:
        assert cases.tally is not None
        self._objective, self._all, self._tally = objective, cases, cases.tally
        self._minibatches, self._optimizer = minibatches, optimizer
        self.step = jax.jit(self._step)
        steps = map(self._of_minibatch, minibatches) if len(minibatches) else [self._of_all()]
        self._sums = TracedSums(objective.jt.core, steps)
        if not len(minibatches):
            with our_settings():
                self.cases = jax.device_put((self._sums.packed(self._of_all()), self._tally.counts))

    def _of_all(self) -> Iterator[Weighted]:
        return chain(self._tally.store, self._objective.normaliser(self._tally.weight))

    def _of_minibatch(self, cases: Weighted) -> list[Weighted]:
        objective = self._objective
        given = [cases.given(objective.targets)] if objective.targets else []
        return [cases, *given, *objective.normaliser(float(cases.weights.sum()))]

    def begin(self, start: Floats) -> None:
        """Start a run at these tables."""
        with our_settings():
            scores = jnp.asarray(start[self._objective.entries.free])
            self.state = State(scores, self._optimizer.init(scores))
            if not len(self._minibatches):
                self.state, _, _ = self.step(self.state, 1.0, *self.cases)

    def iteration(self, order: list[int], damping: float) -> Point:
        """A step for each minibatch in `order`, or one for all the cases. Returns where it ends."""
        if order:
            return self._pass(order, damping)
        # A step says how good its starting point was, so the steps are one ahead of the history.
        with our_settings():
            self.state, point, largest = self.step(self.state, damping, *self.cases)
            likelihood, objective, largest = map(
                float, (point.log_likelihood, point.objective, largest)
            )
        check_bounded(np.nan if np.isnan(objective) else largest)
        return Point(point.logs, likelihood, objective, point.gradient)

    def _pass(self, order: list[int], damping: float) -> Point:
        with our_settings():
            for position in order:
                cases = self._sums.packed(self._of_minibatch(self._minibatches[position]))
                self.state, _, _ = self.step(self.state, damping, cases, None)
            scores = np.asarray(self.state.scores)
        check_bounded(scores)
        return self._objective.at(self._objective.entries.logs(scores), self._all)

    def _step(
        self, state: State, damping: Array, cases: Packed, counts: Array | None
    ) -> tuple[State, Point, Array]:
        """The next state, then the point and the largest score that the step began at."""
        objective, scale = self._objective, max(len(self._minibatches), 1)

        def evaluate(scores: Array) -> tuple[Point, Array, Array]:
            logs = objective.entries.logs(scores)
            sums = self._sums.at(logs, cases)
            sums = sums if counts is None else Sums.total([sums, counted(counts, logs)])
            point = objective.point(logs, sums, scale)
            return point, *objective.loss(point, self._tally.weight)

        # For line searches. The outward pass has given the gradient already.
        @jax.custom_jvp
        def value_fn(scores: Array) -> Array:
            return evaluate(scores)[1]

        @value_fn.defjvp
        def value_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
            _, value, slope = evaluate(*primals)
            return value, jnp.vdot(slope, *tangents)

        point, value, slope = evaluate(state.scores)
        updates, inner = self._optimizer.update(
            slope, state.optimizer, state.scores, value=value, grad=slope, value_fn=value_fn
        )
        return State(state.scores + damping * updates, inner), point, abs(state.scores).max()
