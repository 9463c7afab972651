"""An Optax optimiser driven from the host, with a loss that cannot be traced.

A line search evaluates the loss inside its jitted update. A callback to the host can deadlock, and
Optax's searches fail with jit disabled. So the update takes the evaluations made so far as an
argument and returns the next point that it needs, and is run again until it needs no more.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tensorjt.errors import OptionError
from tensorjt.model.tables import Floats
from tensorjt.system.forking import require_jax

Loss = Callable[[Floats], tuple[float, Floats]]

# Room for evaluations grows in long strides, as each new size is compiled.
_FIRST_ROOM, _GROWTH = 4, 8


class Stepper:
    """An optimiser's state. It works in float64, whatever JAX's settings are."""

    def __init__(self, optimizer: Any, scores: Floats) -> None:
        if not isinstance(optimizer, optax.GradientTransformation):
            raise OptionError(
                f"optimizer must be one of Optax's, such as optax.adam(0.1), not {optimizer!r:.60}."
            )
        require_jax("An Optax optimiser")
        self.scores, self.damping = scores, 1.0
        self._update = jax.jit(partial(_update, optax.with_extra_args_support(optimizer)))
        self._room = _FIRST_ROOM
        with jax.enable_x64(True):
            self._state = optimizer.init(jnp.asarray(scores))

    def step(self, loss: Loss) -> None:
        """Move the scores once."""
        evaluations = [np.append(*loss(self.scores))]
        while True:
            known = np.zeros((self._room, 1 + len(self.scores)))
            known[: len(evaluations)] = evaluations
            with jax.enable_x64(True):
                updates, state, needed, point = self._update(
                    self._state, self.scores, known, len(evaluations)
                )
            if int(needed) <= len(evaluations):
                break
            evaluations.append(np.append(*loss(np.asarray(point))))
            self._room *= _GROWTH if len(evaluations) > self._room else 1
        self.scores, self._state = self.scores + self.damping * np.asarray(updates), state


def _update(optimizer: Any, state: Any, scores: jax.Array, known: jax.Array, count: int) -> Any:
    """The updates and the new state, how many evaluations they took, and the first that is unknown.

    The first `count` rows of `known` each hold a value and then its gradient: those at `scores`,
    and those at each point that the optimiser asks about in turn.
    """
    asked, unknown = jax.new_ref(jnp.array(1)), jax.new_ref(scores)

    def value_fn(point: jax.Array) -> jax.Array:
        fixed, turn = jax.lax.stop_gradient(point), asked[...]
        asked[...] = turn + 1
        unknown[...] = jnp.where(turn == count, fixed, unknown[...])
        row = known.at[turn].get(mode="fill", fill_value=0)
        return row[0] + jnp.vdot(row[1:], point - fixed)

    value, slope = known[0, 0], known[0, 1:]
    updates, state = optimizer.update(
        slope, state, scores, value=value, grad=slope, value_fn=value_fn
    )
    return updates, state, asked[...], unknown[...]
