"""Annealing pays: the same search, with no moves, ends on a dearer plan."""

import numpy as np
import pytest

import tensorjt as tjt
from tensorjt.plan.annealing import Annealer
from tensorjt.plan.contraction import contraction, packed_seconds
from tensorjt.plan.problem import simplified_problem
from tensorjt.plan.query import Pattern, Query
from tensorjt.plan.search import Search
from tensorjt.plan.tables import Tables
from tests.plan.support import problem_of, random_field, seconds


def with_and_without_moves(problem, search, monkeypatch):
    annealed = contraction(problem, Query(), search)
    monkeypatch.setattr(Annealer, "anneal", lambda *arguments: None)
    return annealed, contraction(problem, Query(), search)


@pytest.mark.parametrize(
    ("net", "search"),
    [
        (random_field(9), Search(effort=0.1, cases=10**5)),
        (random_field(11), Search(effort=0.1, cases=10**5)),
        (random_field(9), Search(effort=500)),
    ],
    ids=["batch", "another batch", "one case"],
)
def test_annealing_lowers_the_cost_of_dense_steps(net, search, monkeypatch):
    annealed, start = with_and_without_moves(problem_of(net), search, monkeypatch)
    assert seconds(annealed.plan) < 0.8 * seconds(start.plan)


def test_annealing_makes_use_of_zeros():
    net, rng = random_field(9), np.random.default_rng(0)
    factors = [
        tjt.Factor(f.variables, (rng.random(f.values.shape) < 0.1) + np.eye(*f.values.shape))
        if index % 2
        else f
        for index, f in enumerate(net.factors)
    ]
    tables = Tables(tjt.MarkovNetwork(net.variables, factors).factor_graph)
    problem = simplified_problem(tables, Query(), Pattern())
    aware, blind = (
        packed_seconds(problem, contraction(problem, Query(), Search(None, 0.1, 10**5, packs)))
        for packs in (True, False)
    )
    assert aware < 0.9 * blind
