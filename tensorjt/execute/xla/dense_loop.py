"""The traced loop that runs dense steps of a few shapes on a tile of cases."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from tensorjt.execute.xla.indexing import at, by_kind, store, window
from tensorjt.execute.xla.strided import run_strided
from tensorjt.lowering.dense import Tensor, apply
from tensorjt.lowering.dense_loop import DenseLoop, Shape, Turns
from tensorjt.lowering.semirings import Array, Semiring
from tensorjt.plan.program import Form


class DenseInterpreter:
    """The counterpart of `CircuitInterpreter`."""

    def __init__(self, loop: DenseLoop) -> None:
        self.rows, self.results, self.code = loop.rows, loop.results, loop.turns
        self._loop = loop

    def run(
        self, code: Turns, semiring: Semiring, buffer: Array, shared: Array, evidence: Array
    ) -> Array:
        """The buffer after the whole program."""
        if semiring.is_log:  # Logarithms have no matrix product, so they gain nothing from shapes.
            return run_strided(self._loop, semiring, store(buffer, evidence, 0), shared)

        def step(shape: Shape, buffer: Array, index: Array) -> Array:
            starts = window(code.operands, at(code.lines, index), shape.uses)
            rows = _total(
                semiring, shape, [shared if s else buffer for s in shape.are_shared], starts
            )
            rows = jnp.broadcast_to(rows, (len(rows), buffer.shape[1]))
            return store(buffer, lax.optimization_barrier(rows), at(code.targets, index))

        return by_kind(
            code.shapes, [partial(step, s) for s in self._loop.shapes], store(buffer, evidence, 0)
        )


def _total(semiring: Semiring, shape: Shape, sources: list[Array], starts: Array) -> Array:
    """The sum over the uses, on axes (entries, cases or 1)."""
    op, form, _, uses = shape
    shapes = form.shape(form.left), form.shape(form.right)

    def operands(starts: Array) -> list[Array]:
        return [window(sources[k], starts[k], math.prod(shapes[k])) for k in (0, 1)]

    def product(form: Form, rows: list[Array]) -> Array:
        left, right = map(Tensor.of_rows, rows, map(form.shape, (form.left, form.right)))
        lanes = max(source.shape[1] if source.ndim > 1 else 1 for source in sources)
        return apply(semiring, op, form, left, right).rows(jnp, lanes)

    if uses == 1:
        return product(form, operands(starts[0]))
    use = len(form.dims)
    stacked = Form((use, *form.left), (use, *form.right), form.out, (*form.dims, uses))
    return product(stacked, [x.reshape(-1, *x.shape[2:]) for x in jax.vmap(operands)(starts)])
