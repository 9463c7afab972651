"""Logarithms in two floats, so that a mask of -1e30 does not swallow what is added to it.

A value travels as a complex number. Its real part counts whole units, which add exactly; its
imaginary part is the rest, and -inf for a zero. Traced code cannot use the host's integers.
"""

from dataclasses import dataclass
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import lax

from tensorjt.lowering.semirings import Array, Log
from tensorjt.plan.program import Op

_UNIT = 2.0**10
_MANTISSA_BITS = 39
"""Of a count of units. The bits left over let thousands of one mask add up without rounding."""
_LARGEST_REST = 2.0**20
_EXACT_UNITS = 2.0**50
_SWALLOWING_REST = 2.0**36

_LOG = Log(jnp)


@dataclass(frozen=True)
class Compensated(Log):
    """Right unless a case cannot avoid huge terms of sizes that are far apart."""

    def from_logs(self, logs: Array) -> Array:
        logs = logs.astype(np.float64)
        fixed = lax.stop_gradient(jnp.where(jnp.isfinite(logs), logs, 0))
        units = lax.reduce_precision(jnp.round(fixed / _UNIT), 11, _MANTISSA_BITS)
        is_rounding = jnp.abs(fixed - units * _UNIT) > _LARGEST_REST
        return lax.complex(units, logs - jnp.where(is_rounding, fixed, units * _UNIT))

    def from_shifted(self, logs: Array, shifts: Array) -> Array:
        return self.pair(Op.DIVIDE, self.from_logs(logs), self.from_logs(shifts))

    def to_linear(self, values: Array) -> Array:
        return jnp.exp(self.relative(values, 0))

    def pair(self, op: Op, left: Array, right: Array) -> Array:
        if op == Op.ADD:
            return self.fold(Op.SUM, [left, right])
        a, b = left.real, -right.real if op == Op.DIVIDE else right.real
        # Knuth's two-sum: what the rounding of a + b loses goes to the rest.
        units = a + b
        lost = (a - (units - (units - a))) + (b - (units - a))
        return lax.complex(units, _LOG.pair(op, left.imag, right.imag) + lost * _UNIT)

    def fold(self, op: Op, terms: list[Array]) -> Array:
        if len(terms) == 1:
            return terms[0]
        top = self.finite(reduce(jnp.maximum, map(self.units, terms)))
        return lax.complex(top, _LOG.fold(op, [self.relative(term, top) for term in terms]))

    def total(self, op: Op, values: Array, axis: tuple[int, ...]) -> Array:
        top = self.finite(self.units(values).max(axis, keepdims=True))
        return lax.complex(top.squeeze(axis), _LOG.total(op, self.relative(values, top), axis))

    def product(self, values: Array) -> Array:
        values = lax.stop_gradient(values)
        return lax.reduce(values, np.complex128(0), lambda a, b: self.pair(Op.SUM, a, b), (0,))

    def comparable(self, values: Array) -> Array:
        return self.relative(values, self.finite(self.units(values).max(axis=0)))

    def is_precise(self, log_z: Array, least: float) -> Array:
        """Not where so much has gone to the rest that it swallows small terms in its turn."""
        return jnp.abs(log_z.imag) <= _SWALLOWING_REST

    def units(self, values: Array) -> Array:
        """The whole units, and -inf for a zero."""
        return lax.stop_gradient(jnp.where(values.imag == -np.inf, -np.inf, values.real))

    def relative(self, values: Array, units: Array) -> Array:
        """Plain logarithms, less some units."""
        return (
            jnp.minimum(lax.stop_gradient(values.real - units), _EXACT_UNITS) * _UNIT + values.imag
        )

    def parts(self, values: Array) -> Array:
        """Three terms of each logarithm, on a new first axis. Like terms can be added safely."""
        huge = jnp.where(jnp.abs(values.real) > _EXACT_UNITS, values.real, 0)
        return jnp.stack([huge, values.real - huge, values.imag])

    def from_parts(self, parts: Array, dtype: np.dtype[np.floating]) -> Array:
        """Plain logarithms, which are -inf only for a zero."""
        largest = np.finfo(dtype).max
        whole = ((parts[0] + parts[1]) * _UNIT).clip(-largest, largest)
        return (whole + parts[2]).astype(dtype)

    def difference(self, above: Array, below: Array, dtype: np.dtype[np.floating]) -> Array:
        """Of two logarithms in parts. It is NaN where they cancel down to their rounding."""
        result = self.from_parts(above - below, dtype)
        rest = jnp.maximum(jnp.abs(above[2]), jnp.abs(below[2]))
        is_lost = (rest < np.inf) & (rest > _SWALLOWING_REST * jnp.maximum(jnp.abs(result), 1))
        return jnp.where(is_lost, np.nan, result)


COMPENSATED = Compensated(jnp)
