"""A traceback that JAX can trace. Choices of similar size share one `scan`."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tensorjt.runtime.jax_machine import take
from tensorjt.runtime.semirings import Array
from tensorjt.runtime.terms import strides
from tensorjt.runtime.traceback import Choice

_SMALL_CHOICE = 64


class _Padded(NamedTuple):
    """Choices as arrays, with an axis over them first. Padding is a variable past the real ones."""

    number: Array
    given: Array
    strides: Array
    offsets: Array
    is_option: Array
    picked: Array
    divisors: Array
    dims: Array


def _padded(choices: list[tuple[int, Choice]], spare: int) -> _Padded:
    def table(rows: list[Sequence[int]] | list[list[int]], fill: int) -> Array:
        width = max(1, *map(len, rows))
        return np.array([[*row, *[fill] * (width - len(row))] for row in rows], np.int32)

    numbers, own = zip(*choices, strict=True)
    moves = [[[c.operands[i].strides.get(v, 0) for v in c.given] for c in own] for i in (0, 1)]
    offsets = [[c.operands[i].offsets.tolist() for c in own] for i in (0, 1)]
    divisors = [sorted(strides(tuple(range(len(c.dims))), c.dims).values())[::-1] for c in own]
    return _Padded(
        np.array(numbers, np.int32),
        table([list(c.given) for c in own], spare),
        np.stack([table(rows, 0) for rows in moves], axis=1),
        np.stack([table(rows, 0) for rows in offsets], axis=1),
        table([[1] * c.options for c in own], 0) > 0,
        table([c.variables for c in own], spare),
        table(divisors, 1),
        table([c.dims for c in own], 1),
    )


def trace_back(
    choices: Sequence[Choice], logs: Array, variables: int, uniforms: Array | None = None
) -> Array:
    """States on axes (variables, cases): the best or, with a row of uniforms a choice, a draw."""
    cases = np.arange(logs.shape[1], dtype=np.int32)

    def choose(states: Array, choice: _Padded) -> tuple[Array, None]:
        moves = (choice.strides[:, :, None] * take(states, choice.given)[None]).sum(axis=1)
        weights = logs[choice.offsets[:, :, None] + moves[:, None], cases].sum(axis=0)
        weights = jnp.where(choice.is_option[:, None], weights, -np.inf)
        if uniforms is None:
            option = weights.argmax(axis=0)
        else:
            sums = jnp.exp(weights - weights.max(axis=0)).cumsum(axis=0)
            option = (sums <= uniforms[choice.number] * sums[-1]).sum(axis=0)
        picked = option.astype(np.int32)[None] // choice.divisors[:, None] % choice.dims[:, None]
        return states.at[choice.picked].set(picked), None

    states = jnp.zeros((variables + 1, len(cases)), np.int32)
    for _, alike in groupby(enumerate(choices), lambda each: max(each[1].options, _SMALL_CHOICE)):
        states, _ = lax.scan(choose, states, _padded(list(alike), variables))
    return states[:variables]
