"""ln Z and its derivatives of any order, by forward mode through the programs.

A derivative is a symmetric form with one slot for each differentiation, and perhaps one more for a
number by which each case counts. All slots but one are filled, and the result is what the open one
takes. With tables t and scores s:

    filled                     open            gives
    nothing                    s, by case      the marginals
    CASES: c                   t, summed       the gradient of the sum of c ln Z
    t, summed: v               CASES           each ln Z's slope along v
    t, summed: v; CASES: c     t, summed       that sum's Hessian times v
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tensorjt.execute.xla.compensated import COMPENSATED
from tensorjt.lowering.semirings import Array
from tensorjt.queries.jax.log_partition import LogPartition, Part, Parts, Posterior, Primals
from tensorjt.queries.jax.potentials import posterior_by_weights


class Slot(NamedTuple):
    """Takes an array with the rows of some parts in turn, and a column for each case."""

    parts: Parts
    is_summed: bool = False
    """Whether it has one column instead: a direction for all cases, or a sum over them."""


CASES = Slot(())
"""Takes one row."""

Filled = Sequence[tuple[Slot, Array]]

_matmul = partial(jnp.matmul, precision="highest")


def value(function: LogPartition, point: Primals, slots: Sequence[Slot]) -> list[Array]:
    """ln Z on axes (1, cases), then each case's gradient by the parts of each slot."""
    wanted = tuple(sorted({part for slot in slots for part in slot.parts}))
    log_z, gradient = _evaluate(function, point, wanted)
    return [log_z[None], *(_joined(gradient, slot.parts) for slot in slots)]


def derivative(function: LogPartition, point: Primals, filled: Filled, result: Slot) -> Array:
    """What the open slot takes."""
    slots = [result, *(slot for slot, _ in filled)]
    if result != CASES and not any(Part.WEIGHTS in slot.parts for slot in slots):
        if result.is_summed:
            moves, by_case = _apart(filled)
            if by_case is None:
                by_case = jnp.ones((1, point.codes.shape[1]), point.parts[Part.TABLES].dtype)
            return _gradient(function, point, moves, result.parts, by_case)
        return from_each_case(partial(_gradient, function, point), filled, result)
    # The programs cannot sum these over the cases, so each case holds a gradient for a while.
    most = function.cases_that_fit({p for slot in slots if slot.is_summed for p in slot.parts})
    return _in_pieces(function, point, filled, result, most)


def from_each_case(
    gradient: Callable[[Filled, Parts], Array], filled: Filled, result: Slot
) -> Array:
    """The same from `gradient`, which differentiates each case's gradient along directions."""
    moves, by_case = _apart(filled)
    if result == CASES:
        *moves, (slot, last) = moves
        each = gradient(moves, slot.parts)
        return _matmul(last.T, each) if slot.is_summed else (last * each).sum(0, keepdims=True)
    each = gradient(moves, result.parts)
    if by_case is None:
        return each.sum(1, keepdims=True) if result.is_summed else each
    return _matmul(each, by_case.T) if result.is_summed else each * by_case


def _apart(filled: Filled) -> tuple[Filled, Array | None]:
    """The directions, and what each case counts for."""
    by_case = next((array for slot, array in filled if slot == CASES), None)
    return [pair for pair in filled if pair[0] != CASES], by_case


def _in_pieces(
    function: LogPartition, point: Primals, filled: Filled, result: Slot, most: int
) -> Array:
    count = point.codes.shape[1]
    if count <= most:
        return from_each_case(partial(_gradient, function, point), filled, result)

    def piece(cases: Array) -> Array:
        def own(array: Array) -> Array:
            return jnp.take(array, cases, 1, mode="clip") if array.shape[1] == count else array

        at = jax.tree.map(own, point)
        given = [(slot, own(array)) for slot, array in filled]
        each = from_each_case(partial(_gradient, function, at), given, Slot(result.parts))
        return jnp.where(cases < count, each, 0).sum(1) if result.is_summed else each

    pieces = lax.map(piece, jnp.arange(count + -count % most).reshape(-1, most))
    if result.is_summed:
        return pieces.sum(axis=0)[:, None]
    return pieces.swapaxes(0, 1).reshape(pieces.shape[1], -1)[:, :count]


def _gradient(
    function: LogPartition,
    point: Primals,
    moves: Filled,
    wanted: Parts,
    by_case: Array | None = None,
) -> Array:
    """The gradient, differentiated along each of the moves."""
    moved = tuple(part for slot, _ in moves for part in slot.parts)
    steps = [function.split(array, slot.parts) for slot, array in moves]
    parts = dict(point.parts)
    for step in steps:
        for part, change in step.items():
            parts[part] = jnp.broadcast_arrays(parts.get(part, jnp.zeros_like(change)), change)[0]

    def along(order: int, parts: dict[Part, Array]) -> Array:
        if not order:
            at = Primals(point.codes, parts)
            return _joined(_evaluate(function, at, wanted, moved, by_case)[1], wanted)
        step = steps[order - 1]
        start = {part: parts[part] for part in step}
        change = {part: jnp.broadcast_to(step[part], parts[part].shape) for part in step}
        return jax.jvp(lambda own: along(order - 1, parts | own), (start,), (change,))[1]

    return along(len(steps), parts)


def _joined(gradient: dict[Part, Array], parts: Parts) -> Array:
    return jnp.concatenate([gradient[part] for part in parts])


def with_logs(point: Primals) -> Primals:
    """The point as the programs take it."""
    return point.with_parts({Part.WEIGHTS: jnp.log(point.parts[Part.WEIGHTS])})


def _evaluate(
    function: LogPartition,
    point: Primals,
    wanted: Parts,
    moved: Parts = (),
    by_case: Array | None = None,
) -> tuple[Array, dict[Part, Array]]:
    """ln Z, less the normaliser if there is one, and its gradient."""

    def run(function: LogPartition, point: Primals, by_case: Array | None) -> Posterior:
        if Part.WEIGHTS in wanted + moved:
            return posterior_by_weights(function, point, wanted, moved)
        return function(with_logs(point), wanted, by_case)

    dtype, count = point.parts[Part.TABLES].dtype, point.codes.shape[1]
    if not function.is_normalised:
        log_z, scale, gradient = run(function, point, by_case)
        return COMPENSATED.from_parts(log_z + scale, dtype), gradient

    # Cases that differ only in their codes have one normaliser.
    normalisers = count if any(part.shape[1] != 1 for part in point.parts.values()) else 1
    no_codes = jnp.full((len(point.codes), normalisers), -1, point.codes.dtype)
    against: Array = None
    if by_case is not None:
        against = -by_case if normalisers == count else -by_case.sum(1, keepdims=True)
    if function.pattern.observed:
        unpromised = replace(function, pattern=function.pattern._replace(observed=frozenset()))
        above = run(function, point, by_case)
        below = run(unpromised, Primals(no_codes, point.parts), against)
        log_z, normaliser = above.log_z, below.log_z + (below.scale - above.scale)
        sign = -1 if by_case is None else 1
        gradient = {part: above.gradient[part] + sign * below.gradient[part] for part in wanted}
    else:
        # As further cases, the normalisers cost no second compilation.
        twice = {p: a if a.shape[1] == 1 else jnp.tile(a, (1, 2)) for p, a in point.parts.items()}
        both = Primals(jnp.concatenate([point.codes, no_codes], 1), twice)
        counted = None if by_case is None else jnp.concatenate([by_case, against], 1)
        log_z, _, gradient = run(function, both, counted)
        log_z, normaliser = log_z[:, :count], log_z[:, count:]
        if by_case is None:
            gradient = {part: each[:, :count] - each[:, count:] for part, each in gradient.items()}
    # Both logarithms may be huge, so they are subtracted before they are rounded.
    ratio = COMPENSATED.difference(log_z, normaliser, dtype)
    return jnp.where(log_z[-1] == -np.inf, -np.inf, ratio), gradient
