"""Calling NumPy code from a jitted function, without losing float64."""

from collections.abc import Callable

import jax
import numpy as np
from jax import lax

from tensorjt.lowering.semirings import Array


def callback(function: Callable[..., Array], shape: Array, *arrays: Array) -> Array:
    """`pure_callback` on NumPy arrays, which all have the dtype of `shape`.

    Its thread may be set to round to float32, so a float64 travels as a pair of words.
    """
    if shape.dtype == np.float32:
        return jax.pure_callback(lambda *given: function(*map(np.asarray, given)), shape, *arrays)

    def on_words(*words: Array) -> Array:
        result = function(*(np.asarray(each).view(shape.dtype)[..., 0] for each in words))
        return np.ascontiguousarray(result)[..., None].view(np.uint32)

    pairs = jax.ShapeDtypeStruct((*shape.shape, 2), np.uint32)
    words = (lax.bitcast_convert_type(array, np.uint32) for array in arrays)
    return lax.bitcast_convert_type(jax.pure_callback(on_words, pairs, *words), shape.dtype)
