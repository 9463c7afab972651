"""Each query as a program: the inward pass, and as much of its adjoint as the query reads."""

from collections import defaultdict

from tensorjt.plan import cliques
from tensorjt.plan.builder import Builder
from tensorjt.plan.contraction import Contraction
from tensorjt.plan.problem import Problem, Window
from tensorjt.plan.program import Op, Program, Step
from tensorjt.plan.query import Query
from tensorjt.plan.tables import CONSTANTS, ONE, ZERO


def schedule(
    problem: Problem,
    contraction: Contraction,
    query: Query,
    dtype: str | None,
    architecture: str = "shafer-shenoy",
) -> Program:
    """The steps that answer `query`, rescaled to keep a `dtype` in range if one is given."""
    builder = Builder(problem, dtype)
    builder.program.only_possible_entries = query.kind not in ("slopes", "calibration")
    is_hugin = architecture == "hugin"
    if query.kind == "calibration":
        cliques.calibration(builder, contraction.plan, is_hugin)
    elif is_hugin and query.kind == "beliefs" and query.variables and not query.tables:
        cliques.hugin_marginals(builder, contraction.plan, query.variables)
    else:
        root = _inward(builder, contraction, maximise=query.kind == "maximum")
        total = builder.close(root)
        builder.program.finish = len(builder.program.steps)
        if query.is_traced_back:
            _operands_of_choices(builder, query)
        elif query.kind == "joint":
            builder.output(
                builder.normalised(root, query.variables), builder.place(query.variables)
            )
        elif query.variables or query.tables:
            _beliefs(builder, query, total)
    return builder.program


def _inward(builder: Builder, contraction: Contraction, maximise: bool) -> int:
    slots = list(range(CONSTANTS, len(builder.program.inputs)))
    ops = contraction.ops or [Op.MAX if maximise else Op.SUM] * len(contraction.merges)
    for (left, right), op in zip(contraction.merges, ops, strict=True):
        scope = builder.wide(contraction.scopes[len(slots)])
        slots.append(builder.inward(slots[left], slots[right], scope, op))
    return slots[-1]


def choice_steps(program: Program, query: Query) -> list[Step]:
    """The inward steps at which a traceback picks states, from the root outwards."""
    op = Op.MAX if query.kind == "maximum" else Op.SUM
    return [
        step
        for step in reversed(program.inward)
        if step.op == op and len(step.form.out) < len(step.form.dims)
    ]


def _operands_of_choices(builder: Builder, query: Query) -> None:
    builder.output(ZERO, Window(0, ()))
    for step in choice_steps(builder.program, query):
        for slot in (step.left, step.right):
            builder.output(slot, Window(0, ()))


def _beliefs(builder: Builder, query: Query, total: int) -> None:
    program, problem = builder.program, builder.problem
    # A marginal is read from the smallest tensor that has its variable, nearest to the root.
    smallest: dict[int, tuple[int, int]] = {}
    for step in program.inward:
        for slot in (step.left, step.right):
            size = program.shapes[slot][0] if len(program.shapes[slot]) == 1 else step.form.size + 1
            for variable in program.scopes[slot]:
                if variable not in smallest or size <= smallest[variable][0]:
                    smallest[variable] = size, slot
    holders = {v: smallest[v][1] for v in query.variables if problem.cards[v] > 1}
    uses: dict[int, dict[object, list[int]]] = {table: defaultdict(list) for table in query.tables}
    for slot, leaf in enumerate(problem.leaves if uses else (), CONSTANTS):
        if leaf.table in uses:
            uses[leaf.table][problem.source(leaf)].append(slot)
    leaves = [slot for groups in uses.values() for group in groups.values() for slot in group]

    is_slope = query.kind == "slopes"
    seed = ONE if is_slope else builder.step(Op.DIVIDE, ONE, total, ())
    adjoint = builder.adjoints(seed, [*holders.values(), *leaves])
    sums = {
        group[0]: builder.total([adjoint[slot] for slot in group])
        for groups in uses.values()
        for group in groups.values()
    }
    program.finish = len(program.steps)
    for variable in query.variables:
        marginal = ONE
        if (holder := holders.get(variable)) is not None:
            belief = builder.step(Op.SUM, holder, adjoint[holder], (variable,))
            marginal = builder.normalised(belief, (variable,))
        builder.output(marginal, builder.place((variable,)))
    first_scope = dict(zip(problem.tables.graph.table_of, problem.tables.graph.scopes, strict=True))
    for table, groups in uses.items():
        axes = [problem.leaves[group[0] - CONSTANTS].window.axes for group in groups.values()]
        start = builder.place(first_scope[table]).start
        for (slot, *others), own_axes in zip(groups.values(), axes, strict=True):
            if others:
                program.tied.append(slot)
            value = sums[slot]
            if not is_slope:
                value = builder.step(Op.SUM, slot, value, program.scopes[slot])
            builder.output(value, Window(start, own_axes))
