"""Any Optax optimiser, on minibatches or on all the cases."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import optax

from tensorjt.errors import OptionError
from tensorjt.learning.history import History
from tensorjt.learning.likelihood import CaseSums
from tensorjt.learning.objective import Objective
from tensorjt.learning.spool import Spool
from tensorjt.learning.stepper import Stepper
from tensorjt.learning.weighted import Weighted
from tensorjt.model.tables import Floats

_LEARNING_RATE = 0.1
_STALLED_PASSES, _STALLED_STEPS = 3, 100


def dealt(
    pieces: Iterable[Weighted], size: int, minibatches: Spool, rng: np.random.Generator
) -> Iterator[Weighted]:
    """Pass the pieces on, and deal each one's cases at random into minibatches of up to `size`."""
    for cases in pieces:
        for rows in np.array_split(rng.permutation(len(cases)), -(-len(cases) // size)):
            minibatches.append(cases.take(rows))
        yield cases


def optax_steps(
    objective: Objective,
    cases: CaseSums,
    start: Floats,
    history: History,
    *,
    optimizer: Any,
    minibatches: Spool,
    rng: np.random.Generator,
) -> None:
    """An iteration takes a step for each minibatch, in a new order, or one if there are none."""
    entries = objective.entries
    latest = objective.at(start, cases)

    def loss(part: CaseSums, scores: Floats) -> tuple[float, Floats]:
        logs, scale = entries.logs(_finite(scores)), 1 if part is cases else len(minibatches)
        is_known = part is cases and np.array_equal(logs, latest.logs)
        point = latest if is_known else objective.at(logs, part, scale)
        return objective.loss(point, cases.weight)

    def parts() -> Iterator[CaseSums]:
        for position in rng.permutation(len(minibatches)):
            yield objective.over([minibatches[position]], [])
        if not len(minibatches):
            yield cases

    stepper = Stepper(optimizer or optax.adam(_LEARNING_RATE), start[entries.free])
    best, stalled = -np.inf, 0
    while True:
        for part in parts():
            stepper.step(partial(loss, part))
        latest = objective.at(entries.logs(_finite(stepper.scores)), cases)
        if history.add(latest):
            return
        best, stalled = (latest.objective, 0) if latest.objective > best else (best, stalled + 1)
        is_stalled = stalled >= _STALLED_PASSES and stalled * len(minibatches) >= _STALLED_STEPS
        if optimizer is None and is_stalled:
            stepper.damping /= 2  # Noise now outweighs the gradient.
            best, stalled = latest.objective, 0


def _finite(scores: Floats) -> Floats:
    if not np.abs(scores).max() < 1e100:
        raise OptionError("The optimiser diverged. Lower its learning rate, or add l2.")
    return scores
