"""Reads and writes without JAX's checks, which would cost as much as the work."""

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
