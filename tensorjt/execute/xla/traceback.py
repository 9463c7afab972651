"""A traceback that JAX can trace: loops over flat tables, the same size for any plan."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tensorjt.execute.xla.compensated import COMPENSATED
from tensorjt.execute.xla.interpreter import as_one_kernel, store, take, window
from tensorjt.lowering.semirings import Array, Log
from tensorjt.lowering.terms import strides
from tensorjt.lowering.traceback import TIE, Choice
from tensorjt.plan.program import Op


class _Lists(NamedTuple):
    """A list of records for each choice, end to end."""

    bounds: Array
    records: Array

    @classmethod
    def of(cls, lists: Iterable[Array], fields: int) -> "_Lists":
        arrays = [np.reshape(each, (-1, fields)) for each in lists]
        records = np.concatenate(
            [*arrays, np.zeros((1, fields), int)], dtype=np.int32, casting="unsafe"
        )
        return cls(np.cumsum([0, *map(len, arrays)], dtype=np.int32), records)

    def fold(self, choice: Array, step: Callable[..., Array], state: Array) -> Array:
        """Apply `step(state, position in the list, *fields)` for each of a choice's records."""
        start, stop = window(self.bounds, choice, 2)

        def turn(at: Array, state: Array) -> Array:
            return step(state, at - start, *window(self.records, at, 1)[0])

        return lax.fori_loop(start, stop, turn, state)


class Script(NamedTuple):
    """The choices as arrays."""

    given: _Lists
    """A variable, and how far it moves each operand."""
    options: _Lists
    """An offset into each operand."""
    picked: _Lists
    """A variable, its stride among the options, and its cardinality."""

    @classmethod
    def of(cls, choices: Sequence[Choice]) -> "Script":
        """Flatten the choices."""
        given = (
            [[v, *(o.strides.get(v, 0) for o in c.operands)] for v in c.given] for c in choices
        )
        options = (np.stack([operand.offsets for operand in c.operands], axis=1) for c in choices)
        picked = (
            [[c.variables[axis], step, c.dims[axis]] for axis, step in _strides(c)] for c in choices
        )
        return cls(_Lists.of(given, 3), _Lists.of(options, 2), _Lists.of(picked, 3))


def _strides(choice: Choice) -> Iterable[tuple[int, int]]:
    return strides(tuple(range(len(choice.dims))), choice.dims).items()


def trace_back(
    script: Script, logs: Array, row_of: Array, variables: int, uniforms: Array | None = None
) -> Array:
    """States on axes (variables, cases): the best or, with a row of uniforms a choice, a draw.

    `row_of` gives the row of `logs`, plain or compensated, for each entry of the program's outputs.
    """
    states = jnp.zeros((variables, logs.shape[1]), np.int32)
    if len(script.given.bounds) == 1:
        return states
    return as_one_kernel(_walk, states, script, logs, row_of, uniforms)


def _walk(
    zero: Array, states: Array, script: Script, logs: Array, row_of: Array, uniforms: Array | None
) -> Array:
    lanes, semiring = logs.shape[1], COMPENSATED if jnp.iscomplexobj(logs) else Log(jnp)
    zeros, nothing = jnp.zeros(lanes, np.int32), jnp.full(lanes, -np.inf, logs.real.dtype)

    def choose(choice: Array, states: Array) -> Array:
        def move(moves: Array, _: Array, variable: Array, *steps: Array) -> Array:
            state = window(states, variable, 1)[0]
            return tuple(total + step * state for total, step in zip(moves, steps, strict=True))

        moves = script.given.fold(choice, move, (zeros, zeros))

        def product(offsets: Sequence[Array]) -> Array:
            rows = (take(row_of, at + by) for at, by in zip(offsets, moves, strict=True))
            first, second = (take(logs.ravel(), row * lanes + jnp.arange(lanes)) for row in rows)
            return semiring.pair(Op.SUM, first, second)

        def most_units(most: Array, _: Array, *offsets: Array) -> Array:
            return jnp.maximum(most, COMPENSATED.units(product(offsets)))

        def weight(offsets: Sequence[Array]) -> Array:
            own = product(offsets)
            return COMPENSATED.relative(own, units) if semiring is COMPENSATED else own

        if semiring is COMPENSATED:
            units = COMPENSATED.finite(script.options.fold(choice, most_units, nothing))

        def keep_best(best: Array, option: Array, *offsets: Array) -> Array:
            is_better = (own := weight(offsets)) > best[0] + TIE
            return jnp.where(is_better, own, best[0]), jnp.where(is_better, option, best[1])

        def add(total: Array, _: Array, *offsets: Array) -> Array:
            return Log(jnp).fold(Op.SUM, [total, weight(offsets)])

        if uniforms is None:
            _, option = script.options.fold(choice, keep_best, (nothing, zeros))
        else:
            total = script.options.fold(choice, add, nothing)

            def spend(state: Array, option: Array, *offsets: Array) -> Array:
                left, own = state[0], weight(offsets)
                is_reached = (left >= 0) & (own > -np.inf)
                return left - jnp.exp(own - total), jnp.where(is_reached, option, state[1])

            drawn = window(uniforms, choice, 1)[0].astype(nothing.dtype)
            _, option = script.options.fold(choice, spend, (drawn, zeros))

        def pick(states: Array, _: Array, variable: Array, step: Array, card: Array) -> Array:
            return store(states, lax.rem(lax.div(option, step), card)[None], variable)

        return script.picked.fold(choice, pick, states)

    return lax.fori_loop(zero, np.int32(len(script.given.bounds) - 1), choose, states)
