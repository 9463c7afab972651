"""The general plan in words and figures, before anything runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorjt.plan.contraction import Contraction
from tensorjt.plan.limits import MAX_MULTIPLY_ADDS, magnitude
from tensorjt.plan.messages import Plan
from tensorjt.plan.paths import Path, subscripts
from tensorjt.plan.problem import CLASSES, EVIDENCE, ONES, Problem, general_problem
from tensorjt.plan.query import Query
from tensorjt.plan.schedules import schedule
from tensorjt.queries.core import Core
from tensorjt.results.display import printable
from tensorjt.results.overview import listed


class Message(NamedTuple):
    """One einsum of the inward pass. A long product comes in several parts."""

    source: int
    target: int | None
    """None at the root, and for a part of a product."""
    equation: str
    variables: tuple[str, ...]
    """The name of each letter, in order of first use."""
    operands: tuple[str, ...]
    path: Path
    """The pairs to contract, in opt_einsum's convention."""
    name: str


@dataclass(frozen=True, repr=False)
class MessagePlan(Sequence[Message]):
    """The inward messages in running order."""

    messages: tuple[Message, ...]
    architecture: str

    @classmethod
    def of(cls, core: Core, problem: Problem, plan: Plan) -> "MessagePlan":
        """Name the operands of a plan's einsums."""
        names = variable_names(core, problem)
        table_names = core.graph.table_names
        labels = {}
        for node, (scope, table, *_) in enumerate(problem.leaves):
            kind = {EVIDENCE: "evidence", ONES: "ones", CLASSES: "classes"}.get(table, "table")
            own = table_names.get(table, "max") if table >= 0 else "".join(names[v] for v in scope)
            labels[node] = f"{kind}[{own}]"
        parent = dict(plan.tree.edges)
        last = {einsum.clique: einsum for einsum in plan.einsums}
        messages: list[Message] = []
        for einsum in plan.einsums:
            clique, operands, path, result = einsum
            equation, variables = subscripts(
                [plan.scopes[n] for n in operands], plan.scopes[result]
            )
            target = parent.get(clique) if last[clique] is einsum else None
            name = "Z" if target is None else f"message[{clique}, {target}]"
            labels[result] = name if last[clique] is einsum else f"part[{len(messages)}]"
            given = tuple(map(labels.__getitem__, operands))
            letters = tuple(names[variable] for variable in variables)
            messages.append(Message(clique, target, equation, letters, given, path, labels[result]))
        return cls(tuple(messages), core.options.architecture)

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        return self.messages[index]

    def _lines(self) -> Iterator[str]:
        yield "Inward messages"
        for message in self.messages:
            letters = dict.fromkeys(letter for letter in message.equation if letter not in ",->")
            legend = ", ".join(f"{a}={v}" for a, v in zip(letters, message.variables, strict=True))
            yield f"  {message.name} = einsum('{message.equation}', {', '.join(message.operands)})"
            yield f"      path {list(message.path)}; {legend}"
        if self.architecture == "hugin":
            yield "Outward: each separator's new belief over its old one, times the clique below."
        else:
            yield "Outward: the adjoint of each pairwise step above, in reverse order."

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._lines()))


def variable_names(core: Core, problem: Problem) -> list[str]:
    """The network's, then those of the copies and the classes that a problem has added."""
    names, originals = core.names, problem.originals
    added = range(len(names), len(problem.cards))
    return names + [f"{names[originals[v]] if v in originals else 'class'}#{v}" for v in added]


def summary(core: Core, query: Query) -> list[tuple[str, str]]:
    """Labelled figures for one case of `query` on the general plan."""
    plan, options = core.planner.plan, core.options
    problem, cliques = general_problem(core.tables), plan.tree.cliques
    program = schedule(problem, Contraction.of(plan), query, options.dtype, options.architecture)
    widest = max(cliques, key=plan.size)
    shown = printable(listed([core.names[variable] for variable in widest]))
    itemsize = np.dtype(options.dtype).itemsize
    rows = [
        ("model", repr(core.model)),
        ("cliques", f"{len(cliques):,}"),
        ("width", f"{max(max(map(len, cliques)) - 1, 0)}"),
        ("largest table", f"{magnitude(plan.size(widest))} entries, on {shown or 'no variable'}"),
        ("all tables", f"{magnitude(plan.total_size)} entries"),
        ("steps", f"{len(program.steps):,} ({options.architecture}, {options.dtype})"),
        ("multiply-adds per case", magnitude(program.multiply_adds)),
        ("bytes per case", magnitude(program.peak_entries * itemsize)),
    ]
    if program.multiply_adds > MAX_MULTIPLY_ADDS:
        rows.append(("verdict", "too wide, unless evidence or targets simplify it"))
    elif program.peak_entries > options.budget:
        rows.append(("verdict", "sliced to fit max_memory, unless evidence simplifies it"))
    return rows
