"""Reads and writes without JAX's checks, which would cost as much as the work."""

from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
from jax import lax

from tensorjt.lowering.semirings import Array

window = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
store = partial(lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)


def take(array: Array, index: Array) -> Array:
    """`array[index]`, for indices that are never negative or out of range."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def at(array: Array, index: Array) -> Array:
    """The same for one index."""
    return window(array, index, 1)[0]


def by_kind(kinds: Array, steps: Sequence[Callable[[Array, Array], Array]], buffer: Array) -> Array:
    """For each turn, `buffer = steps[kinds[turn]](buffer, turn)`, in place.

    XLA would copy the buffer at each `lax.switch` whose branches write to it. It does not in loops.
    """
    padded = jnp.append(kinds, -1)

    def each_kind(state: tuple[Array, Array]) -> tuple[Array, Array]:
        for kind, step in enumerate(steps):
            state = lax.while_loop(
                lambda state, kind=kind: at(padded, state[1]) == kind,  # type: ignore[misc]
                lambda state, step=step: (step(*state), state[1] + 1),  # type: ignore[misc]
                state,
            )
        return state

    return lax.while_loop(lambda state: state[1] < len(kinds), each_kind, (buffer, jnp.int32(0)))[0]
