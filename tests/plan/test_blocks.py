"""Ordered blocks of sums and maxima, beside the same reductions of the whole joint."""

import numpy as np
import pytest

import tensorjt as tjt
from tensorjt.plan.contraction import EliminationBlock, contraction, in_blocks
from tensorjt.plan.program import Op
from tensorjt.plan.query import Query
from tensorjt.plan.schedules import schedule
from tensorjt.plan.search import Search
from tests import networks
from tests.plan.support import problem_of, run

SUM, MAX = Op.SUM, Op.MAX


def by_brute_force(net, blocks):
    number = {name: index for index, name in enumerate(net.variables)}
    operands = [
        part
        for factor in net.factors
        for part in (
            np.exp(factor.log_table - factor.log_table.max()),
            [number[name] for name in factor.variables],
        )
    ]
    joint = np.einsum(*operands, list(number.values()))
    for op, variables in blocks:
        joint = (np.max if op == MAX else np.sum)(joint, tuple(variables), keepdims=True)
    return joint.item()


@pytest.mark.parametrize("ops", [(SUM, MAX, SUM), (MAX, SUM, MAX), (SUM, MAX, SUM, MAX)])
@pytest.mark.parametrize("seed", range(4))
def test_blocks_are_eliminated_in_their_order(ops, seed):
    rng, names = np.random.default_rng(seed), list("abcdefgh")
    ring = zip(names, names[1:] + names[:1], strict=True)
    factors = [tjt.Factor(pair, rng.random((4, 4))) for pair in (*ring, ("a", "d"))]
    net = tjt.MarkovNetwork(dict.fromkeys(names, 4), factors)
    parts = np.array_split(rng.permutation(len(names)), len(ops))
    blocks = [
        EliminationBlock(op, frozenset(part.tolist())) for op, part in zip(ops, parts, strict=True)
    ]
    problem = problem_of(net)
    program = schedule(problem, in_blocks(problem, blocks, Search()), Query(), None)
    expected = by_brute_force(net, blocks)
    assert run(program, problem)[program.checks[0]] == pytest.approx(expected, rel=1e-12)
    # The order matters here: all the maxima first would give more.
    assert by_brute_force(net, sorted(blocks, key=lambda block: -block.op)) > expected * 1.001


def test_a_marginal_map_is_a_block_of_sums_and_then_one_of_maxima():
    problem, corners = problem_of(networks.grid(3)), (0, 2, 6, 8)
    found = contraction(problem, Query("maximum", corners), Search())
    eliminated = {SUM: set(), MAX: set()}
    for node, (pair, op) in enumerate(zip(found.merges, found.ops, strict=True)):
        kept = found.scopes[len(problem.leaves) + node]
        eliminated[op] |= {v for child in pair for v in found.scopes[child] if v not in kept}
    assert eliminated == {SUM: {1, 3, 4, 5, 7}, MAX: set(corners)}
    assert found.ops == sorted(found.ops)
