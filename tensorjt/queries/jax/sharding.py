"""Cases that are spread over devices: each device runs the whole program on its own.

XLA must not partition the program itself. It would gather the cases, as the loops' counts depend
on the data. On explicit mesh axes `shard_map` prevents that. On automatic ones only XLA knows how
the cases are sharded, so it is given a rule to divide them by.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax._src import dispatch
from jax.core import ShapedArray
from jax.experimental.custom_partitioning import custom_partitioning
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from tensorjt.lowering.semirings import Array


def varying_alike(arrays: Sequence[Array]) -> list[Array]:
    """Under `shard_map`, the arrays marked as varying over the same mesh axes.

    The transpose of the marking is what sums a gradient over the devices.
    """
    own = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    every = frozenset().union(*own)
    return [
        array if axes == every else lax.pcast(array, tuple(sorted(every - axes)), to="varying")
        for array, axes in zip(arrays, own, strict=True)
    ]


def typed_like(like: ShapedArray, shape: Sequence[int], dtype: Any) -> Any:
    """The type of a primitive's result, which varies over the mesh as `like` does."""
    sharding = NamedSharding(like.sharding.mesh, PartitionSpec())
    return like.update(shape=tuple(shape), dtype=dtype, weak_type=False, sharding=sharding)


def lower_plainly(function: Callable[..., Any], context: Any, *operands: Any) -> Any:
    """Lower a function as for one device, so that its loops need not say how they vary."""
    types = [ShapedArray(each.shape, each.dtype) for each in context.avals_in]
    return mlir.lower_fun(function)(context.replace(avals_in=types), *operands)


def over_explicit_axes(function: Callable[..., Any], arguments: Any, by_case: Any) -> Any:
    """`function(arguments)`, on each device's own cases if their type says how they are sharded.

    The arrays `by_case` among the arguments have the cases on their first axis, as the results do.
    """
    shardings = [jax.typeof(leaf).sharding for leaf in jax.tree.leaves(arguments)]
    mesh = next((each.mesh for each in shardings if any(each.spec)), None)
    if mesh is None:
        return function(arguments)
    axes = next(filter(None, (jax.typeof(array).sharding.spec[0] for array in by_case)), None)
    cases, with_cases = PartitionSpec(axes), set(map(id, by_case))
    specs = jax.tree.map(lambda a: cases if id(a) in with_cases else PartitionSpec(), arguments)

    def placed(array: Array, spec: PartitionSpec) -> Array:
        must_move = any(spec) or any(jax.typeof(array).sharding.spec)
        return jax.reshard(array, NamedSharding(mesh, spec)) if must_move else array

    if axes:
        names = {axes} if isinstance(axes, str) else set(axes)
        function = jax.shard_map(
            function, mesh=mesh, in_specs=(specs,), out_specs=cases, axis_names=names
        )
    return function(jax.tree.map(placed, arguments, specs))


def register_batching(primitive: Primitive, rule: Callable[..., Any]) -> None:
    """`rule(arrays, axes, **static)` gets only a device's own part of the mapped axis."""

    def batch(_: Any, arrays: Sequence[Array], axes: Sequence[Any], **static: Any) -> Any:
        def bind(*arrays: Array) -> list[Array]:
            return list(primitive.bind(*varying_alike(arrays), **static))

        if set(axes) == {None}:
            return (results := bind(*arrays)), [None] * len(results)
        pairs = list(zip(arrays, axes, strict=True))
        if not any(jax.typeof(a).sharding.spec[axis] for a, axis in pairs if axis is not None):
            return rule(arrays, axes, **static)
        arrays = [a if axis is None else jnp.moveaxis(a, axis, 0) for a, axis in pairs]
        mapped = jax.vmap(bind, tuple(None if axis is None else 0 for axis in axes))
        by_case = [a for a, axis in zip(arrays, axes, strict=True) if axis is not None]
        results = over_explicit_axes(lambda own: mapped(*own), arrays, by_case)
        return results, [0] * len(results)

    batching.fancy_primitive_batchers[primitive] = batch


def mapped_size(arrays: Sequence[Array], axes: Sequence[int | None]) -> int:
    """In a batching rule, the length of the mapped axis."""
    return next(int(a.shape[x]) for a, x in zip(arrays, axes, strict=True) if x is not None)


def allow_partitioning(primitive: Primitive) -> None:
    """Have JAX tell the primitive's lowering about the devices. It has no public way to ask."""
    getattr(dispatch, "prim_requires_devices_during_lowering", set[Primitive]()).add(primitive)


def is_partitioned(context: Any) -> bool:
    """Whether XLA will divide what is being lowered among devices."""
    module = context.module_context
    if module.lowering_parameters.for_export:  # The rule below cannot be serialised.
        return False
    if mesh := getattr(module.axis_context, "mesh", None):
        automatic = set(mesh.auto_axes) - set(module.axis_context.manual_axes)
        return bool(automatic) and isinstance(mesh, Mesh)
    return len(getattr(module.axis_context, "device_assignment", None) or ()) > 1


def on_each_device(
    function: Callable[..., list[Array]], is_summed: bool, *arrays: Array
) -> list[Array]:
    """`function(*arrays)`, whose results have a column for each case, or their sum.

    A matrix has the cases if it has as many columns as the first. Otherwise it is common to them.
    """
    count = arrays[0].shape[1]
    if count < 2:
        return function(*arrays)

    def partition(mesh: Any, operands: Any, results: Any) -> Any:
        specs: Any = [
            getattr(each.sharding, "spec", ()) for each in operands if each.shape[1] == count
        ]
        axes = next(filter(None, (spec[1] for spec in specs if spec[1:])), None)

        def placed(each: Any) -> NamedSharding:
            own = axes if each.shape[1] == count else None
            return NamedSharding(mesh, PartitionSpec(None, own))

        def local(*arrays: Array) -> Any:
            # This is traced while XLA compiles, under whatever mesh the caller has set then.
            with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
                results = function(*arrays)
                return lax.psum(results, axes) if is_summed and axes else results

        return mesh, local, jax.tree.map(placed, results), jax.tree.map(placed, operands)

    def axes_of(name: str, group: Sequence[Any]) -> str:
        return ", ".join(
            f"{name}{at} {'cases' if each.shape[1] == count else f'{name}_one{at}'}"
            for at, each in enumerate(group)
        )

    whole = custom_partitioning(lambda *arrays: function(*arrays))
    rule = f"{axes_of('given', arrays)} -> {axes_of('result', jax.eval_shape(function, *arrays))}"
    whole.def_partition(partition, sharding_rule=rule)
    return list(whole(*arrays))
