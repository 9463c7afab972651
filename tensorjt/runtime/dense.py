"""Steps as dense einsums, in any semiring and either array library."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from tensorjt.graph import Scope
from tensorjt.plan.program import Form, Op, Program, Step
from tensorjt.runtime.semirings import Array, Semiring

CASE = -1

_SMALL_STEP = 512
_SMALLEST_MATRIX = {True: 48, False: 256}
"""Multiply-adds in one product below which broadcasting beats a batched matmul, by is-NumPy."""
_LARGEST_TEMPORARY = 2**16


class Tensor(NamedTuple):
    """An array whose axes are those of its slot in the order `axes`, and perhaps `CASE`.

    Results stay in the order that their step left them in, which saves a transpose each.
    """

    array: Array
    axes: Scope

    def rows(self, xp: Array, lanes: int) -> Array:
        """The entries in their slot's order, on axes (entries, cases)."""
        order = sorted(range(len(self.axes)), key=lambda i: (self.axes[i] == CASE, self.axes[i]))
        flat = self.array.transpose(order).reshape(-1, lanes if CASE in self.axes else 1)
        return flat if CASE in self.axes else xp.broadcast_to(flat, (len(flat), lanes))

    @classmethod
    def of_rows(cls, rows: Array, shape: Scope) -> "Tensor":
        """The inverse of `rows`. Entries that all cases share come with no case axis."""
        axes = (*range(len(shape)), *(CASE,) * (rows.ndim - 1))
        return cls(rows.reshape(shape + rows.shape[1:]), axes)


class _View(NamedTuple):
    """How an operand becomes a stack of matrices: what to sum first, the order, the shape."""

    private: Scope
    order: Scope
    shape: Scope


class _Recipe(NamedTuple):
    equation: str | None
    is_matmul: bool
    views: tuple[_View, _View]
    shape: Scope
    axes: Scope


@lru_cache(maxsize=16384)
def _recipe(
    form: Form, left: Scope, right: Scope, lanes: int, is_linear_sum: bool, is_numpy: bool
) -> _Recipe:
    dims = (*form.dims, lanes)
    a = [(*form.left, CASE)[axis] for axis in left]
    b = [(*form.right, CASE)[axis] for axis in right]
    kept = (*form.out, CASE) if CASE in a or CASE in b else form.out

    def size(group: Iterable[int]) -> int:
        return math.prod(dims[label] for label in group)

    def view(labels: list[int], groups: Sequence[list[int]]) -> _View:
        used = [label for group in groups for label in group if label in labels]
        rest = [label for label in labels if label in used]
        return _View(
            tuple(axis for axis, label in enumerate(labels) if label not in used),
            tuple(map(rest.index, used)),
            tuple(size(label for label in group if label in labels) for group in groups),
        )

    # Shared axes keep the larger operand's order, so that its runs of memory stay long.
    shared = [label for label in max(a, b, key=size) if label in a and label in b]
    summed = [label for label in shared if label not in kept]
    batch = [label for label in shared if label in kept]
    rows = [label for label in a if label not in b and label in kept]
    columns = [label for label in b if label not in a and label in kept]
    is_small = is_linear_sum and is_numpy and form.size <= _SMALL_STEP
    is_matmul = (
        is_linear_sum
        and size(summed) > 1
        and size(rows + summed + columns) >= _SMALLEST_MATRIX[is_numpy]
        and (is_numpy or min(size(rows), size(columns)) > 1)
    )
    if is_matmul:
        groups = [batch, rows, columns]
        views = view(a, [batch, rows, summed]), view(b, [batch, summed, columns])
    else:
        groups = sorted([batch, rows, columns], key=size)
        views = view(a, [summed, *groups]), view(b, [summed, *groups])
    labels = kept if is_small else [label for group in groups for label in group]
    equation = None
    if is_small:
        first, second, out = ("".join(ascii_letters[i] for i in part) for part in (a, b, kept))
        equation = f"{first},{second}->{out}"
    axes = tuple(CASE if label == CASE else form.out.index(label) for label in labels)
    return _Recipe(equation, is_matmul, views, tuple(dims[label] for label in labels), axes)


def apply(
    semiring: Semiring, op: Op, form: Form, left: Tensor, right: Tensor, lanes: int
) -> Tensor:
    """One step on `lanes` cases."""
    xp = semiring.xp
    is_linear_sum = op == Op.SUM and not semiring.is_log
    recipe = _recipe(form, left.axes, right.axes, lanes, is_linear_sum, xp is np)
    if recipe.equation:
        return Tensor(np.einsum(recipe.equation, left.array, right.array), recipe.axes)
    a, b = (
        (semiring.total(op, array, private) if private else array).transpose(order).reshape(shape)
        for array, (private, order, shape) in zip(
            (left.array, right.array), recipe.views, strict=True
        )
    )
    if recipe.is_matmul:
        # GPUs would otherwise round float32 operands to 10 bits.
        result = a @ b if xp is np else xp.matmul(a, b, precision="highest")
    elif len(a) == 1:
        result = semiring.pair(op, a[0], b[0])
    elif xp is not np:
        result = semiring.total(op, semiring.pair(op, a, b), (0,))
    elif is_linear_sum:
        result = np.einsum("k...,k...->...", a, b)
    else:
        result = _in_pieces(semiring, op, a, b, _LARGEST_TEMPORARY // math.prod(recipe.shape))
    return Tensor(result.reshape(recipe.shape), recipe.axes)


def _in_pieces(semiring: Semiring, op: Op, a: Array, b: Array, length: int) -> Array:
    """Reduce the first axis of a product without holding it all: NumPy fuses nothing."""
    result = None
    for start in range(0, len(a), length or 1):
        piece = slice(start, start + length) if length else start
        part = semiring.pair(op, a[piece], b[piece])
        part = semiring.total(op, part, (0,)) if length else part
        result = part if result is None else semiring.fold(op, [result, part])
    return result


class DenseSteps:
    """Some of a program's steps, run in order, with each tensor dropped after its last use."""

    def __init__(self, program: Program, steps: Sequence[Step], wanted: Collection[int]) -> None:
        self.program, self.steps, self.wanted = program, steps, wanted
        needed = set(wanted)
        self.spent = []
        for step in reversed(steps):
            self.spent.append({step.left, step.right} - needed)
            needed.update(self.spent[-1])
        self.spent.reverse()
        self.leaves = sorted(slot for slot in needed if slot < len(program.inputs))

    def __call__(
        self, semiring: Semiring, shared: Array, cases: Array, given: Mapping[int, Tensor]
    ) -> dict[int, Tensor]:
        """The wanted slots, from the two input vectors and the slots that others computed."""
        program, lanes = self.program, cases.shape[1]
        values = dict(given)
        for slot in self.leaves:
            per_case, start = program.inputs[slot]
            rows = (cases if per_case else shared)[start : start + program.sizes[slot]]
            values[slot] = Tensor.of_rows(rows, program.shapes[slot])
        for (op, out, left, right, form), spent in zip(self.steps, self.spent, strict=True):
            values[out] = apply(semiring, op, form, values[left], values[right], lanes)
            for slot in spent:
                del values[slot]
        return values
