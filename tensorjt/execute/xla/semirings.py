"""Plain potentials and logarithms, as a caller's JAX program needs them."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from tensorjt.lowering.semirings import Array, Linear, Log
from tensorjt.plan.program import Op


@jax.custom_jvp
def _divide(left: Array, right: Array) -> Array:
    return Linear(jnp).pair(Op.DIVIDE, left, right)


@_divide.defjvp
def _divide_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # JAX's own rule squares the divisor, which overflows when Z is small.
    quotient = _divide(*primals)
    return quotient, _divide(tangents[0] - quotient * tangents[1], primals[1])


@dataclass(frozen=True)
class _SmoothLinear(Linear):
    def pair(self, op: Op, left: Array, right: Array) -> Array:
        return _divide(left, right) if op == Op.DIVIDE else super().pair(op, left, right)


class _WideLog(Log):
    """A float32 logarithm in the thousands is off by 1e-4, and such errors add up on a chain."""

    def from_shifted(self, logs: Array, shifts: Array) -> Array:
        return logs.astype(np.float64) - shifts


SMOOTH_LINEAR, WIDE_LOG = _SmoothLinear(jnp), _WideLog(jnp)
