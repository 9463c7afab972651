"""ln Z and all its derivatives as JAX primitives.

Differentiating the programs' loops in reverse would keep a copy of their buffer for every turn, and
`vmap` would run both sides of the fallback. Neither is needed. The gradient of ln Z is the outward
pass. Every derivative is symmetric, so its transpose only opens another slot. And a `vmap` axis is
just more cases.

Each primitive takes a point's codes and parts, then arrays of its own. All are matrices with a
column for each case, or one for all.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from tensorjt.execute.xla.device import our_settings
from tensorjt.lowering.semirings import Array
from tensorjt.queries.jax import derivatives, sharding
from tensorjt.queries.jax.derivatives import CASES, Filled, Slot
from tensorjt.queries.jax.log_partition import (
    GIVEN,
    NO_PROMISES,
    LogPartition,
    Part,
    Parts,
    Primals,
)

_POINT = 1 + len(GIVEN)
_CACHED_ENTRIES = 2**16
_FULL_TILE = 128

Axes = Sequence[int | None]


def log_partition(function: LogPartition, point: Primals) -> Array:
    """ln Z on axes (cases,)."""
    return _bind(_value, _flat(point), function=function, kept=())[0][0]


def gradient(function: LogPartition, point: Primals, parts: Parts) -> Array:
    """The gradient of each case's ln Z, on axes (entries, cases)."""
    return _differentiate(function, _flat(point), [], Slot(parts))


def assignment(function: LogPartition, point: Primals, *uniforms: Array) -> Array:
    """Codes on axes (variables, cases): an MPE or, given a uniform for each, a sample."""
    return _bind(_assignment, [*lax.stop_gradient(_flat(point)), *uniforms], function=function)[0]


def _flat(point: Primals) -> list[Array]:
    # A part with no rows travels as one zero. Under `shard_map`, JAX 0.11 crashes on an empty array
    # that a backward pass needs.
    parts = (point.parts[part] for part in GIVEN)
    return [point.codes, *(each if len(each) else jnp.zeros((1, 1), each.dtype) for each in parts)]


def _point(function: LogPartition, arrays: Sequence[Array]) -> Primals:
    parts = zip(GIVEN, arrays[1:_POINT], strict=True)
    return Primals(arrays[0], {part: a if function.of(part) else a[:0] for part, a in parts})


def _bind(primitive: Primitive, arrays: Sequence[Array], /, **static: Any) -> list[Array]:
    return list(primitive.bind(*sharding.varying_alike(arrays), **static))


def _differentiate(
    function: LogPartition, point: Sequence[Array], filled: Filled, result: Slot, *known: Array
) -> Array:
    """A derivative. One of the first order may be given each case's gradient as `known`."""
    slots, arrays = tuple(slot for slot, _ in filled), [array for _, array in filled]
    static = {"function": function, "slots": slots, "result": result}
    return _bind(_derivative, [*point, *arrays, *known], **static)[0]


def _operands(arrays: Sequence[Any], slots: Sequence[Slot]) -> tuple[Any, list[Any], Any]:
    """A derivative's point, filled slots, and known gradient if any."""
    end = _POINT + len(slots)
    return arrays[:_POINT], list(zip(slots, arrays[_POINT:end], strict=True)), arrays[end:]


# What they compute.


def _compute_value(*arrays: Array, function: LogPartition, kept: Sequence[Slot]) -> list[Array]:
    return derivatives.value(function, _point(function, arrays), kept)


def _compute_derivative(
    *arrays: Array, function: LogPartition, slots: Sequence[Slot], result: Slot
) -> list[Array]:
    point, filled, known = _operands(arrays, slots)
    if known:
        return [derivatives.from_each_case(lambda *_: known[0], filled, result)]
    return [derivatives.derivative(function, _point(function, point), filled, result)]


def _compute_assignment(*arrays: Array, function: LogPartition) -> list[Array]:
    return [function.assignment(derivatives.with_logs(_point(function, arrays)), *arrays[_POINT:])]


def _value_types(
    codes: ShapedArray, tables: ShapedArray, *_: Any, function: LogPartition, kept: Sequence[Slot]
) -> list[ShapedArray]:
    sizes = [1, *(function.size(slot.parts) for slot in kept)]
    return [sharding.typed_like(codes, (size, codes.shape[1]), tables.dtype) for size in sizes]


def _derivative_types(
    codes: ShapedArray, tables: ShapedArray, *_: Any, function: LogPartition, **slots: Any
) -> list[ShapedArray]:
    result = slots["result"]
    rows = 1 if result == CASES else function.size(result.parts)
    shape = rows, 1 if result.is_summed else codes.shape[1]
    return [sharding.typed_like(codes, shape, tables.dtype)]


def _assignment_types(codes: ShapedArray, *_: Any, function: LogPartition) -> list[ShapedArray]:
    return [sharding.typed_like(codes, codes.shape, jnp.dtype("int32"))]


# Differentiation.


def _moves(function: LogPartition, tangents: Sequence[Any], count: int) -> Filled:
    """A point's tangents, as one direction for all the cases and one for each."""
    pairs = zip(GIVEN, tangents[1:_POINT], strict=True)
    moved = {part: t for part, t in pairs if not isinstance(t, ad.Zero) and function.of(part)}
    groups: dict[bool, dict[Part, Array]] = {}
    for part, tangent in moved.items():
        # A lone case's direction is of either kind, so it joins the tables' and saves a run.
        is_summed = tangent.shape[1] == 1 and (count != 1 or Part.TABLES in moved)
        groups.setdefault(is_summed, {})[part] = tangent
    return [
        (Slot(tuple(group), is_summed), jnp.concatenate(list(group.values())))
        for is_summed, group in groups.items()
    ]


def _should_keep(function: LogPartition, slot: Slot, count: int, is_alone: bool) -> bool:
    """Whether to keep each case's gradient until the backward pass says what the case counts for.

    Otherwise that pass runs the program again, and sums a tile at a time.
    """
    if not slot.is_summed:
        return True
    if count > function.cases_that_fit(slot.parts):
        return False
    size = function.size(slot.parts)
    if not is_alone or size * count <= _CACHED_ENTRIES:
        return True
    is_general = not function.zeros and function.pattern == NO_PROMISES
    return is_general and 16 * size <= function.programs.planner.plan.total_size


def _value_jvp(
    point: Sequence[Array], tangents: Sequence[Any], *, function: LogPartition, kept: Sequence[Slot]
) -> tuple[list[Array], list[Any]]:
    count = point[0].shape[1]
    moves = _moves(function, tangents, count)
    more = [slot for slot, _ in moves if _should_keep(function, slot, count, len(moves) == 1)]
    slots = tuple(dict.fromkeys([*kept, *more]))
    log_z, *gradients = _bind(_value, point, function=function, kept=slots)
    change = jnp.zeros_like(log_z)
    for slot, direction in moves:
        known = [gradients[slots.index(slot)]] if slot in slots else []
        change += _differentiate(function, point, [(slot, direction)], CASES, *known)
    # Only `_derivative` reads a kept gradient, and it differentiates by the point instead.
    gradients = gradients[: len(kept)]
    return [log_z, *gradients], [change, *(ad.Zero(jax.typeof(each)) for each in gradients)]


def _derivative_jvp(
    arrays: Sequence[Array], tangents: Sequence[Any], *, function: LogPartition, **static: Any
) -> tuple[list[Array], list[Array]]:
    point, filled, known = _operands(arrays, static["slots"])
    bind = partial(_differentiate, function, point)
    primal = bind(filled, result := static["result"], *known)
    change = jnp.zeros_like(primal)
    for move in _moves(function, tangents, point[0].shape[1]):
        change += bind([*filled, move], result)
    for at, move in enumerate(_operands(tangents, static["slots"])[1]):
        if not isinstance(move[1], ad.Zero):
            change += bind([*filled[:at], move, *filled[at + 1 :]], result, *known)
    return [primal], [change]


def _derivative_transpose(
    cotangents: Sequence[Any], *arrays: Any, function: LogPartition, **static: Any
) -> list[Any]:
    point, filled, known = _operands(arrays, static["slots"])
    (at,) = (at for at, (_, array) in enumerate(filled) if ad.is_undefined_primal(array))
    opened, _ = filled.pop(at)
    filled.append((static["result"], ad.instantiate_zeros(cotangents[0])))
    transposed = _differentiate(function, point, filled, opened, *known)
    return [transposed if ad.is_undefined_primal(array) else None for array in arrays]


# Batching.


def _as_more_cases(
    primitive: Primitive, arrays: Sequence[Array], axes: Axes, /, **static: Any
) -> tuple[list[Array], Axes]:
    """Fold the mapped axis into the cases, unless it is one of the shared tables."""
    size, (_, count) = sharding.mapped_size(arrays, axes), _unmapped_shape(arrays[0], axes[0])
    absent = [at for at, part in enumerate(GIVEN, 1) if not static["function"].of(part)]
    if axes[1] is not None and 1 not in absent:
        return _one_by_one(primitive, arrays, axes, **static)
    # Merged axes stay sharded only by the first, so that is the one more likely to be the data's.
    place, shape = (2, (count, size)) if axes[0] is None else (1, (size, count))
    summed = [at for at, slot in enumerate(static.get("slots", ()), _POINT) if slot.is_summed]

    def folded(at: int, array: Array, axis: int | None) -> Array:
        rows, columns = _unmapped_shape(array, axis)
        if at in absent:
            return jnp.zeros((1, 1), array.dtype)
        if axis is None and ((0 < at < _POINT and columns == 1) or at in summed):
            return array
        array = jnp.expand_dims(array, place) if axis is None else jnp.moveaxis(array, axis, place)
        return jnp.broadcast_to(array, (rows, *shape)).reshape(rows, size * count)

    results = _bind(primitive, list(map(folded, range(len(axes)), arrays, axes)), **static)
    return [each.reshape(len(each), *shape) for each in results], [place] * len(results)


def _unmapped_shape(array: Array, axis: int | None) -> list[int]:
    return [length for at, length in enumerate(array.shape) if at != axis]


def _one_by_one(
    primitive: Primitive, arrays: Sequence[Array], axes: Axes, /, **static: Any
) -> tuple[list[Array], Axes]:
    def one(own: dict[int, Array]) -> list[Array]:
        return _bind(primitive, [own.get(*pair) for pair in enumerate(arrays)], **static)

    mapped = {at: jnp.moveaxis(arrays[at], x, 0) for at, x in enumerate(axes) if x is not None}
    if sharding.mapped_size(arrays, axes) == 1:
        results = [each[None] for each in one({at: array[0] for at, array in mapped.items()})]
    else:
        results = lax.map(one, mapped)
    return results, [0] * len(results)


def _derivative_batch(arrays: Sequence[Array], axes: Axes, **static: Any) -> Any:
    function, slots, result = static["function"], static["slots"], static["result"]
    point_axes, slot_axes, known = _operands(axes, slots)
    mixes = result.is_summed or any(slot.is_summed and axis is not None for slot, axis in slot_axes)
    if not (mixes or (known and slots)):
        return _as_more_cases(_derivative, arrays, axes, **static)
    size, (_, count) = sharding.mapped_size(arrays, axes), _unmapped_shape(arrays[0], axes[0])

    # A summed slot would mix up the mapped calls, so each case gets a copy of its own.
    def by_case(*arrays: Array) -> list[Array]:
        point, filled, known = _operands(arrays, slots)

        def gradient(moves: Filled, parts: Parts) -> Array:
            spread = [(Slot(s.parts), jnp.broadcast_to(a, (len(a), count))) for s, a in moves]
            return _differentiate(function, point, spread, Slot(parts), *known)

        return [derivatives.from_each_case(gradient, filled, result)]

    is_first_order = sum(slot != CASES for slot in (*slots, result)) == 1
    is_one_gradient = is_first_order and set(point_axes) == {None}
    copies = count if is_one_gradient else count * size
    most = function.cases_that_fit({p for s in (*slots, result) if s.is_summed for p in s.parts})
    pays = copies <= max(most, size) and (is_one_gradient or count < _FULL_TILE)
    if size > 1 and (known or pays):
        return jax.vmap(by_case, tuple(axes))(*arrays), [0]
    return _one_by_one(_derivative, arrays, axes, **static)


def _primitive(name: str, compute: Callable[..., Any], types: Callable[..., Any]) -> Primitive:
    primitive = Primitive(name)

    def run(*arrays: Array, **static: Any) -> Any:
        with jax.disable_jit(False):
            return jax.jit(partial(primitive.bind, **static))(*arrays)

    def lower(context: Any, *operands: Any, is_local: bool = False, **static: Any) -> Any:
        body = partial(compute, **static)
        if not is_local and sharding.is_partitioned(context):
            local = partial(primitive.bind, is_local=True, **static)
            body = partial(sharding.on_each_device, local, static.get("result", CASES).is_summed)
        platform, *_ = context.platforms or context.module_context.platforms
        # No transformation sees inside, so here float64 is safe whatever the caller has set.
        with our_settings(platform):
            return sharding.lower_plainly(body, context, *operands)

    primitive.multiple_results = True
    primitive.def_impl(run)
    primitive.def_abstract_eval(lambda *avals, is_local=False, **static: types(*avals, **static))
    mlir.register_lowering(primitive, lower)
    # As a rule of its own, so that an export for several platforms lays out the CPU's apart.
    mlir.register_lowering(primitive, partial(lower), platform="cpu")
    sharding.allow_partitioning(primitive)
    sharding.register_batching(primitive, partial(_as_more_cases, primitive))
    return primitive


_value = _primitive("tensorjt_log_partition", _compute_value, _value_types)
_derivative = _primitive("tensorjt_derivative", _compute_derivative, _derivative_types)
_assignment = _primitive("tensorjt_assignment", _compute_assignment, _assignment_types)
ad.primitive_jvps[_value] = _value_jvp
ad.primitive_jvps[_derivative] = _derivative_jvp
ad.primitive_transposes[_derivative] = _derivative_transpose
sharding.register_batching(_derivative, _derivative_batch)
