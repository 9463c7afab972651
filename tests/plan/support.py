"""A network as the planner sees it, and the plainest way to run a program."""

import numpy as np

import tensorjt as tjt
from tensorjt.plan.cost import dense_seconds
from tensorjt.plan.problem import EVIDENCE, general_problem
from tensorjt.plan.program import Op
from tensorjt.plan.tables import Tables


def problem_of(net):
    return general_problem(Tables(net.factor_graph))


def run(program, problem, dtype="float64", likelihoods=None):
    """Every slot's value for one case, in plain floats. The tables are shifted to at most 1."""
    tables = problem.tables
    shifted = np.exp(tables.logs - tables.shifts)
    values = [0, 1, np.exp(program.log_floor)]
    for leaf in problem.leaves:
        if leaf.table == EVIDENCE:
            (variable,) = leaf.scope
            values.append((likelihoods or {}).get(variable, np.ones(problem.cards[variable])))
        else:
            values.append(shifted[problem.leaf_entries(leaf)])
    values = [np.asarray(v, dtype).reshape(s) for v, s in zip(values, program.shapes, strict=False)]
    for op, _, left, right, form in program.steps:
        axes, ones = list(range(len(form.dims))), np.ones(form.dims, dtype)
        a = np.einsum(values[left], form.left, ones, axes, axes)
        b = np.einsum(values[right], form.right, ones, axes, axes)
        whole = a + b if op == Op.ADD else a / b if op == Op.DIVIDE else a * b
        whole = np.moveaxis(whole, form.out, range(len(form.out)))
        gone = tuple(axes[len(form.out) :])
        values.append(whole.max(gone) if op == Op.MAX else whole.sum(gone))
    return values


def seconds(plan):
    """The inward pass as dense steps, worked out apart from the search's own estimate."""
    scopes, size = plan.scopes, plan.size
    return sum(
        dense_seconds(size({*scopes[a], *scopes[b]}), sum(size(scopes[n]) for n in (a, b, node)))
        for node, (a, b) in enumerate(plan.merges, plan.leaf_count)
    )


def random_field(seed):
    """Random links among variables of unequal sizes, where no one heuristic is always best."""
    rng = np.random.default_rng(seed)
    cards = {f"v{i}": int(rng.integers(2, 9)) for i in range(20)}
    links = [[f"v{i}" for i in rng.permutation(20)[:2]] for _ in range(36)]
    factors = [tjt.Factor(link, rng.random([cards[v] for v in link])) for link in links]
    return tjt.MarkovNetwork(cards, factors)
