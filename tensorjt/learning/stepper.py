"""An Optax optimiser driven from the host, with a loss that cannot be traced.

A line search evaluates the loss inside its jitted update, and a pass over the data, which may run
JAX itself, is not safe inside a callback. So the callback only looks answers up. When it has none
it notes the question, and the update is replayed once the host has answered.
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
from tensorjt.runtime.xla.callback import callback

Loss = Callable[[Floats], tuple[float, Floats]]


class Stepper:
    """An optimiser's state. It works in float64, whatever JAX's settings are."""

    def __init__(self, optimizer: Any, scores: Floats) -> None:
        if not isinstance(optimizer, optax.GradientTransformation):
            raise OptionError(
                f"optimizer must be one of Optax's, such as optax.adam(0.1), not {optimizer!r:.60}."
            )
        self.scores, self.damping = scores, 1.0
        self._answers: dict[bytes, Floats] = {}
        self._questions: list[bytes] = []
        update = optax.with_extra_args_support(optimizer).update
        self._update = jax.jit(partial(update, value_fn=_differentiable(self._look_up)))
        with jax.enable_x64(True):
            self._state = optimizer.init(jnp.asarray(scores))

    def step(self, loss: Loss) -> None:
        """Move the scores once."""
        value, slope = loss(self.scores)
        self._answers = {self.scores.tobytes(): np.append(value, slope)}
        while True:
            self._questions.clear()
            with jax.enable_x64(True):
                arguments = slope, self._state, self.scores
                updates, state = self._update(*arguments, value=value, grad=slope)
            updates.block_until_ready()
            if not self._questions:
                break
            # The later questions followed from a made-up answer.
            first = self._questions[0]
            self._answers[first] = np.append(*loss(np.frombuffer(first)))
        self.scores, self._state = self.scores + self.damping * np.asarray(updates), state

    def _look_up(self, scores: Floats) -> Floats:
        question = scores.tobytes()
        if (answer := self._answers.get(question)) is None:
            self._questions.append(question)
            answer = np.zeros(len(scores) + 1)
        return answer


def _differentiable(look_up: Callable[[Floats], Floats]) -> Callable[[jax.Array], jax.Array]:
    """The loss as a JAX function, from a callback that gives its value and then its gradient."""

    def answer(scores: jax.Array) -> Any:
        return callback(look_up, jax.ShapeDtypeStruct((len(scores) + 1,), np.float64), scores)

    @jax.custom_jvp
    def value(scores: jax.Array) -> Any:
        return answer(scores)[0]

    @value.defjvp
    def _(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
        found = answer(*primals)
        return found[0], jnp.vdot(found[1:], *tangents)

    return value
