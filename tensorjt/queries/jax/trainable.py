"""`jt.trainable`: tables in the form that an optimiser can step."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from tensorjt.errors import ModelError
from tensorjt.lowering.semirings import Array
from tensorjt.queries.core import Core, Names
from tensorjt.queries.jax.inputs import Arrays, real_arrays
from tensorjt.queries.parameters import frozen_tables, named_tables
from tensorjt.system.forking import require_jax


def trainable(
    core: Core, frozen: Names | None
) -> tuple[dict[str, Array], Callable[[Arrays], dict[str, Array]]]:
    """Finite leaves for an optimiser, and the function that makes `params` of them."""
    require_jax("jt.trainable")
    graph, dtype = core.graph, jax.dtypes.canonicalize_dtype(core.options.dtype)
    logs, kept = named_tables(core), set(frozen_tables(core, frozen))
    free = {
        name: jnp.asarray(np.where(table > -np.inf, table, 0), dtype)
        for name, table in logs.items()
        if name not in kept
    }

    def rebuild(free: Arrays) -> dict[str, Array]:
        free = real_arrays(free, "free")
        own = jnp.result_type(*free.values()) if free else dtype
        params = {}
        for name, table in logs.items():
            if name in kept:
                params[name] = jnp.asarray(table, own)
                continue
            if name not in free or table.shape not in (free[name].shape, free[name].shape[1:]):
                raise ModelError(
                    f"free needs a leaf {name!r} of shape ([cases,] *{table.shape}); start from "
                    "the leaves that jt.trainable returns."
                )
            is_possible = jnp.broadcast_to(table > -np.inf, free[name].shape)
            values = jnp.where(is_possible, free[name], -np.inf)
            params[name] = jax.nn.log_softmax(values) if graph.directed else values
        return params

    return free, rebuild
