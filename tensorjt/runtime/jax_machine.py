"""The traced loop that runs a bytecode on a tile of cases."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import lax

from tensorjt.runtime.bytecode import Bytecode, Code, Kernel
from tensorjt.runtime.semirings import Array, Semiring

# Indices are never negative or out of range, and the checks would cost as much as the work.
window = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
store = partial(lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)


def take(array: Array, index: Array) -> Array:
    """`array[index]`, unchecked."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def run_tile(
    bytecode: Bytecode,
    code: Code,
    semiring: Semiring,
    buffer: Array,
    shared: Array,
    cases: Array,
    case_by_case: bool,
) -> tuple[Array, Array]:
    """The buffer, for reuse, and the results on axes (entries, cases).

    `code` is `bytecode.code`, passed as an argument so that it is not compiled in as a constant.
    With `case_by_case` the crown takes one case at a time, so that its tensors stay in cache.
    """
    circuit, lanes = bytecode.circuit, cases.shape[1]
    lifted = jnp.broadcast_to(take(shared, code.lifted)[:, None], (len(code.lifted), lanes))
    buffer = store(buffer, lifted, 0)
    if len(code.cases):
        buffer = store(buffer, take(cases, code.cases), len(code.lifted))
    run = partial(_run, bytecode, code, semiring, take(shared, code.weights))
    if not circuit.crown.steps:
        buffer = run(buffer, 0, len(code.kernels))
        return buffer, take(buffer, code.results)

    buffer = run(buffer, 0, bytecode.before_crown)
    crown = partial(circuit.run_crown, semiring, shared)
    exports = take(buffer, code.exports)
    if case_by_case:
        columns = cases.T[:, :, None], exports.T[:, :, None]
        imports = lax.map(lambda column: crown(*column)[:, 0], columns).T
    else:
        imports = crown(cases, exports)
    buffer = store(buffer, imports, bytecode.first_import)
    buffer = run(buffer, bytecode.before_crown, len(code.kernels))
    return buffer, take(buffer, code.results)


def _run(
    bytecode: Bytecode,
    code: Code,
    semiring: Semiring,
    weights: Array,
    buffer: Array,
    start: int,
    stop: int,
) -> Array:
    if start == stop:
        return buffer

    def branch(kernel: Kernel) -> Callable[[Array, Array, Array], Array]:
        def compute(buffer: Array, previous: Array, at: Array) -> Array:
            line = window(code.lines, at, 1)[0]
            left, right = (window(side, line, kernel.terms) for side in (code.left, code.right))
            terms = [previous] if kernel.continues else []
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
        return buffer, lax.switch(window(code.kernels, at, 1)[0], branches, buffer, previous, at)

    blank = jnp.zeros((bytecode.width, buffer.shape[1]), buffer.dtype)
    buffer, last = lax.fori_loop(start, stop, turn, (buffer, blank))
    return store(buffer, last, code.targets[stop])
