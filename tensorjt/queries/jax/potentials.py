"""Derivatives by `potentials`, which are right where a weight is zero.

The programs work on logarithms, and give the marginal: a weight times its slope. At zero that says
nothing of the slope, and near zero it underflows. But Z is linear in each variable's weights. So
the slope by the weight of a=1 is Z with a's weights set to (0, 1), and for a change z in the small
weights,

    Z(w + z) = Z(w) + sum over k of z[k] Z(k set) + sum over k < l of z[k] z[l] Z(k, l set) + ...

The same holds for Z times any marginal. Here z is zero and has only tangents, so a derivative of
order n needs n sums, and is exact. Each term is one more run of the program.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tensorjt.execute.xla.compensated import COMPENSATED
from tensorjt.lowering.semirings import Array
from tensorjt.queries.jax.log_partition import LogPartition, Part, Parts, Posterior, Primals

Moments = tuple[Array, dict[Part, Array]]
"""Z, and Z times the gradient by logarithms, both over Z at the point itself."""


def posterior_by_weights(
    function: LogPartition, point: Primals, wanted: Parts, moved: Parts
) -> Posterior:
    """Each case's gradient, where the weights are plain numbers.

    It can be differentiated forwards by each part as many times as that is in `moved`.
    """
    weights = point.parts[Part.WEIGHTS]
    weights = jnp.broadcast_to(weights, (len(weights), point.codes.shape[1]))
    fixed, order = lax.stop_gradient(weights), moved.count(Part.WEIGHTS)
    owners = function.owners(function.weighted)
    is_small = _is_small(fixed, owners, order + (Part.WEIGHTS in wanted))
    divisors = jnp.where(is_small, 1, weights)
    logs = jnp.where(is_small, jnp.log(fixed), jnp.log(divisors))
    asked = tuple(sorted({*wanted, *moved}))

    def run(logs: Array) -> tuple[Posterior, Array]:
        at = point.with_parts({Part.WEIGHTS: logs})
        found = function(at, asked)
        pairs = [(found.gradient[part], at.parts[part]) for part in set(moved)]
        return found, sum(_change(*pair) for pair in pairs)

    base, change = run(logs)
    is_possible = base.log_z[-1] != -np.inf

    def moments(found: Posterior, change: Array) -> Moments:
        ratio = COMPENSATED.difference(found.log_z, base.log_z, np.dtype(np.float64))
        z = jnp.exp(jnp.where(is_possible, lax.stop_gradient(ratio), 0) + change)
        z = z.astype(weights.dtype)
        return z, {part: z * found.gradient[part] for part in wanted}

    def for_each(entries: Array, logs: Array, visit: Callable[..., Any], state: Any) -> Any:
        """Set each case's marked entries in turn, the cases side by side."""

        def step(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            left, state = carry
            first = left.argmax(axis=0)
            chosen = left & (np.arange(len(owners))[:, None] == first)
            siblings = (owners[:, None] == jnp.asarray(owners)[first]) & left.any(axis=0)
            with_it_set = jnp.where(chosen, 0, jnp.where(siblings, -np.inf, logs))
            return left & ~chosen, visit(state, chosen, with_it_set, left, siblings)

        return lax.while_loop(lambda carry: carry[0].any(), step, (entries, state))[1]

    def expanded(start: Moments, logs: Array, entries: Array, depth: int) -> Moments:
        def add(total: Moments, chosen: Array, logs: Array, left: Array, siblings: Array) -> Any:
            z = jnp.where(chosen, weights - fixed, 0).sum(axis=0)
            term = expanded(moments(*run(logs)), logs, left & ~siblings, depth - 1)
            return jax.tree.map(lambda a, b: a + z * jnp.where(chosen.any(0), b, 0), total, term)

        return for_each(entries, logs, add, start) if depth else start

    def note(slopes: Array, chosen: Array, logs: Array, _: Array, siblings: Array) -> Array:
        z, _ = expanded(moments(*run(logs)), logs, entries & ~siblings, order)
        return jnp.where(chosen, z, slopes)

    seen = point.codes[owners]
    is_allowed = (seen < 0) | (seen == function.states(function.weighted)[:, None])
    entries = is_small & is_allowed & is_possible
    z, sums = expanded(moments(base, change), logs, entries, order)
    if Part.WEIGHTS in wanted:
        sums[Part.WEIGHTS] = for_each(entries, logs, note, sums[Part.WEIGHTS] / divisors)
    return base._replace(gradient={part: each / z for part, each in sums.items()})


def _is_small(weights: Array, owners: Array, order: int) -> Array:
    """Where a marginal could underflow or, past the first order, dividing magnifies errors."""
    floats = np.finfo(weights.dtype)
    least = float(floats.tiny if order < 2 else floats.eps) ** 0.25
    _, segments = np.unique(owners, return_inverse=True)
    peaks = jax.ops.segment_max(weights, segments, segments.max() + 1)
    return weights <= least * peaks[segments]


@jax.custom_jvp
def _change(gradient: Array, logs: Array) -> Array:
    """Zero, with the derivatives of ln Z by `logs`. The programs' own ln Z has none."""
    return jnp.zeros(gradient.shape[1], gradient.dtype)


@_change.defjvp
def _change_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return _change(*primals), (primals[0] * tangents[1]).sum(axis=0)
