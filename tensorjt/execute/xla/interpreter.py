"""The traced loop that runs a bytecode on a tile of cases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from tensorjt.execute.xla.layout import on_cpu
from tensorjt.lowering.bytecode import Bytecode, Code, Instructions, Kernel
from tensorjt.lowering.semirings import Array, Semiring

# Indices are never negative or out of range, and the checks would cost as much as the work.
window = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
store = partial(lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)


@contextmanager
def our_settings() -> Iterator[None]:
    """Our code does not depend on the caller's JAX settings. These apply to this thread alone."""
    with (
        jax.enable_x64(True),
        jax.disable_jit(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
        jax.core.eval_context(),
    ):
        yield


def take(array: Array, index: Array) -> Array:
    """`array[index]`, unchecked."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def as_one_kernel(loop: Callable[..., Array], state: Array, *arrays: Any) -> Array:
    """Run `loop(zero, state, *arrays)`, of entrywise steps and gathers, as one native function.

    The attributes are those that XLA gives small loops on a CPU. Without them, each turn is several
    calls from its runtime, and each call may be split among threads at a great loss.

    XLA aborts the process if such a function has an argument that it does not use. So `loop` must
    count from `zero`, which is computed from every argument in a way that XLA cannot see through.
    """
    if not on_cpu():
        return loop(np.int32(0), state, *arrays)

    def anchored(zero: Array, *arguments: Any) -> Array:
        probes = [
            (leaf.ravel()[0].real > 0).astype(np.int32) for leaf in jax.tree.leaves(arguments)
        ]
        return loop(zero * sum(probes), *arguments)

    result = jax.jit(anchored)(*lax.optimization_barrier((np.int32(0), state, *arrays)))
    return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")


def run_tile(
    bytecode: Bytecode,
    code: Code,
    semiring: Semiring,
    buffer: Array,
    shared: Array,
    cases: Array,
) -> Array:
    """The buffer, with the results in the rows `code.results`.

    `code` is `bytecode.code`, passed as an argument so that it is not compiled in as a constant.
    """
    buffer = before_crown(bytecode, code, semiring, buffer, shared, cases)
    if not bytecode.circuit.crown.steps:
        return buffer
    crown = partial(bytecode.circuit.run_crown, semiring, shared)
    exports = take(buffer, code.exports)
    if on_cpu():
        # One case at a time, so that its tensors stay in the cache.
        columns = cases.T[:, :, None], exports.T[:, :, None]
        imports = lax.map(lambda column: crown(*column)[:, 0], columns).T
    else:
        imports = crown(cases, exports)
    return after_crown(bytecode, code, semiring, buffer, shared, imports)


def before_crown(
    bytecode: Bytecode, code: Code, semiring: Semiring, buffer: Array, shared: Array, cases: Array
) -> Array:
    """Store the inputs, and run as far as the crown, or to the end if there is none."""
    shape = len(code.lifted), cases.shape[1]
    buffer = store(buffer, jnp.broadcast_to(take(shared, code.lifted)[:, None], shape), 0)
    if len(code.cases):
        buffer = store(buffer, take(cases, code.cases), len(code.lifted))
    stop = bytecode.before_crown if bytecode.circuit.crown.steps else len(bytecode)
    return _run(bytecode, code, semiring, buffer, shared, range(stop))


def after_crown(
    bytecode: Bytecode, code: Code, semiring: Semiring, buffer: Array, shared: Array, imports: Array
) -> Array:
    """Store the crown's results, and run to the end."""
    buffer = store(buffer, imports, bytecode.first_import)
    rest = range(bytecode.before_crown, len(bytecode))
    return _run(bytecode, code, semiring, buffer, shared, rest)


def _run(
    bytecode: Bytecode, code: Code, semiring: Semiring, buffer: Array, shared: Array, span: range
) -> Array:
    if not span:
        return buffer
    is_weighted = any(kernel.is_weighted for kernel in bytecode.kernels)
    weights = take(shared, code.weights) if is_weighted else None
    loop = partial(_loop, bytecode, semiring, span.start, span.stop)
    return as_one_kernel(loop, buffer, code.instructions, weights)


def _loop(
    bytecode: Bytecode,
    semiring: Semiring,
    start: int,
    stop: int,
    zero: Array,
    buffer: Array,
    code: Instructions,
    weights: Array | None,
) -> Array:
    def branch(kernel: Kernel) -> Callable[[Array, Array], Array]:
        def compute(buffer: Array, at: Array) -> Array:
            line = window(code.lines, at, 1)[0]
            left, right = (window(side, line, kernel.terms) for side in (code.left, code.right))
            terms = []
            if kernel.continues:
                terms.append(window(buffer, window(code.targets, at, 1)[0], bytecode.width))
            for k in range(kernel.terms):
                a = take(weights, left[k])[:, None] if kernel.is_weighted else take(buffer, left[k])
                terms.append(semiring.pair(kernel.op, a, take(buffer, right[k])))
            return semiring.fold(kernel.op, terms)

        return compute

    branches = list(map(branch, bytecode.kernels))

    # Each result is stored at the start of the next turn. XLA would fuse a store in the same turn
    # with the sum, and then, as that may not read the buffer it writes, copy every gather out.
    def turn(at: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        buffer, previous = state
        target = jnp.where(at == start, bytecode.scratch, window(code.targets, at, 1)[0])
        buffer = store(buffer, previous, target)
        return buffer, lax.switch(window(code.kernels, at, 1)[0], branches, buffer, at)

    blank = jnp.zeros((bytecode.width, buffer.shape[1]), buffer.dtype)
    buffer, last = lax.fori_loop(zero + start, np.int32(stop), turn, (buffer, blank))
    return store(buffer, last, window(code.targets, stop, 1)[0])
