"""Cases that are spread over devices: each device runs the whole program on its own.

XLA must not partition the program itself. It would gather the cases, as the loops' counts depend
on the data. In every array here the cases are on the last axis.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax._src import dispatch
from jax.core import ShapedArray
from jax.experimental.custom_partitioning import custom_partitioning
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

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


def with_automatic_axes(function: Callable[..., Any], arguments: Any, by_case: Any) -> Any:
    """`function(arguments)`, with any explicit mesh axes left to the compiler.

    The results' first axis is sharded as that of the arrays `by_case`.
    """
    leaves, tree = jax.tree.flatten(arguments)
    shardings = [jax.typeof(leaf).sharding for leaf in leaves]
    meshes = jax.sharding.get_abstract_mesh(), *(each.mesh for each in shardings)
    mesh = next((each for each in meshes if each.explicit_axes), None)
    # JAX cannot differentiate `auto_axes` inside a `shard_map`, so there it is a last resort.
    if mesh is None or (mesh.manual_axes and not any(any(each.spec) for each in shardings)):
        return function(arguments)

    def of_placed(placed: dict[int, Array]) -> Any:
        return function(tree.unflatten([placed.get(*pair) for pair in enumerate(leaves)]))

    axes = next(filter(None, (jax.typeof(array).sharding.spec[0] for array in by_case)), None)
    sharding = NamedSharding(mesh, PartitionSpec(axes) if axes else PartitionSpec())
    automatic = jax.sharding.auto_axes(of_placed, axes=mesh.explicit_axes, out_sharding=sharding)
    # An array that is on no mesh goes round it: under `vmap`, its gradient could not come back.
    return automatic({at: leaves[at] for at, each in enumerate(shardings) if not each.mesh.empty})


def allow_partitioning(primitive: Primitive) -> None:
    """Have JAX tell the primitive's lowering about the devices. It has no public way to ask."""
    getattr(dispatch, "prim_requires_devices_during_lowering", set[Primitive]()).add(primitive)


def is_partitioned(context: Any) -> bool:
    """Whether XLA will divide what is being lowered among devices."""
    module = context.module_context
    if module.lowering_parameters.for_export:  # The rule below cannot be serialised.
        return False
    if mesh := getattr(module.axis_context, "mesh", None):
        return bool(set(mesh.axis_names) - set(module.axis_context.manual_axes))
    return len(getattr(module.axis_context, "device_assignment", None) or ()) > 1


def on_each_device(
    function: Callable[..., list[Array]], is_summed: bool, *arrays: Array
) -> list[Array]:
    """`function(*arrays)`, whose results have a column for each case, or their sum.

    An array has the cases if it has as many columns as the first. Otherwise it is common to them.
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
