"""What every way of running a program has in common."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tensorjt.lowering.semirings import Array, Semiring
from tensorjt.plan.problem import Problem
from tensorjt.plan.program import Program
from tensorjt.plan.tables import CONSTANTS, FLOOR, Ints, Tables


class Wiring(NamedTuple):
    """Where a program's inputs come from. Only this differs between slices."""

    shared: Ints
    """Positions in the flat tables."""
    cases: Ints
    """Positions in a case's vector."""

    @classmethod
    def of(cls, program: Program, problem: Problem) -> "Wiring":
        """Look up the entries of every leaf."""
        parts: tuple[list[Ints], list[Ints]] = [np.arange(CONSTANTS)], [np.zeros(0, int)]
        for leaf in program.sources:
            parts[leaf.per_case].append(problem.leaf_entries(leaf))
        return cls(*map(np.concatenate, parts))


class Inputs(NamedTuple):
    """A program's inputs, but for the cases."""

    shared: Array
    entries: Array
    """For each entry that a case gives the program: its position in the case's vector, ..."""
    variables: Array
    """... its variable, ..."""
    states: Array
    """... and its state."""

    def cases(self, semiring: Semiring, codes: Array, likelihoods: Array | None) -> Array:
        """The evidence of `codes` (cases, variables) and `likelihoods` (entries, cases)."""
        seen = codes.T[self.variables]
        allowed = (seen == self.states[:, None]) | (seen < 0)
        zero, one = self.shared[:1], self.shared[1:2]
        return semiring.xp.where(
            allowed, one if likelihoods is None else likelihoods[self.entries], zero
        )


class Cases(NamedTuple):
    """A block of cases."""

    codes: Array
    likelihoods: Array
    """On axes (entries, cases), or None."""
    weights: Array
    """What each case counts for. None unless the outputs are wanted only as a sum."""


class Runner(ABC):
    """Runs one program on blocks of cases."""

    block: int
    """The most cases in one call."""
    lanes: int = 1
    """The cases that are computed together, so that fewer take as long."""
    workers: int = 1
    """The calls that may run at a time."""
    decodes: bool = False
    """Whether it returns, in place of the outputs, each variable's state in the maximum."""
    replays: bool = False
    """Whether it returns, in their place, a function that goes through each choice's operands."""
    sums: bool = False
    """Whether it returns the outputs' weighted sum over the cases whose Z it has left positive."""
    kept: Ints | None = None
    """The entries of the outputs that are returned, the rest being zero; None for all."""

    def __init__(self, program: Program, dtype: str, semiring: Semiring) -> None:
        self.program = program
        self.dtype = np.dtype(dtype)
        self.semiring = semiring

    def load(self, tables: Tables, wiring: Wiring) -> Inputs:
        """Prepare the inputs that all the cases share."""
        logs = tables.logs[wiring.shared]
        if not self.semiring.is_log:
            logs[FLOOR] = self.program.log_floor
        starts = np.array(tables.evidence_starts)
        variables = np.searchsorted(starts, wiring.cases, "right") - 1
        states = (wiring.cases - starts[variables]).astype(code_type(tables))
        with np.errstate(over="ignore"):
            shared = self.semiring.from_shifted(logs, tables.shifts[wiring.shared])
        return Inputs(shared.astype(self.dtype, copy=False), wiring.cases, variables, states)

    @cached_property
    def row_of(self) -> Ints | None:
        """For a traceback, the row of each output entry. Those left out get the first: zero."""
        return None if self.kept is None else output_rows(self.program, self.kept)

    @abstractmethod
    def run(self, inputs: Inputs, cases: Cases) -> tuple[Array, Array]:
        """The checks and the outputs, in this runner's semiring, on axes (entries, cases)."""

    def _split(self, results: Array) -> tuple[Array, Array]:
        checks = len(self.program.checks)
        return results[:checks], results[checks:]

    def rest(self) -> None:  # noqa: B027
        """Give back any large working memory, as another runner is next."""

    @abstractmethod
    def seconds(self, rows: int) -> float:
        """An estimate for a batch."""


def output_rows(program: Program, kept: Ints) -> Ints:
    """The inverse of `kept`."""
    rows = np.zeros(sum(program.sizes[output.slot] for output in program.outputs), np.int32)
    rows[kept] = np.arange(len(kept))
    return rows


def code_type(tables: Tables) -> np.dtype[Any]:
    """The smallest integer that holds every state's position, and -1."""
    return np.min_scalar_type(-max(tables.graph.cards, default=1))
