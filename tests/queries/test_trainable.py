import jax
import numpy as np
from numpy.testing import assert_allclose

import tensorjt as tjt
from tensorjt.queries.entries import Entries
from tests.networks import sprinkler


def operations(count):
    step = [[0.5, 0.5], [0, 1]]
    cpts = [tjt.CPT(f"x{i}", 2, step, [f"x{i - 1}"]) for i in range(1, count)]
    roots = [tjt.CPT(f"x{-i}", 2, [0.2, 0.8]) for i in range(count)]
    free, rebuild = tjt.compile(tjt.BayesianNetwork(cpts + roots)).trainable()
    return len(jax.make_jaxpr(rebuild)(free).eqns)


def test_a_thousand_tables_trace_as_few_operations_as_six():
    assert operations(500) == operations(3) < 40


def test_leaves_of_one_shape_keep_their_own_zeros_and_cases():
    rows = {"a": [0.5, 0.5, 0], "b": [0, 0.5, 0.5], "c": [0.5, 0, 0.5], "d": [1, 0, 0]}
    net = tjt.BayesianNetwork([tjt.CPT(name, 3, row) for name, row in rows.items()])
    rng, (_, rebuild) = np.random.default_rng(0), tjt.compile(net).trainable()
    free = {name: rng.normal(size=(4, 3) if name in "ac" else 3) for name in rows}
    params = rebuild(free)
    assert list(params) == list(rows)
    for name, row in rows.items():
        weights = np.exp(free[name]) * np.sign(row)
        assert_allclose(np.exp(params[name]), weights / weights.sum(-1, keepdims=True), rtol=1e-5)


def test_constant_and_stacked_factors_have_leaves():
    edges = tjt.Factors([("a",), ("b",)], [[1, 0], [2, 3]], name="edges")
    net = tjt.MarkovNetwork({"a": 2, "b": 2}, [tjt.Factor([], 2), tjt.Factor([], 3), edges])
    jt = tjt.compile(net)
    free, rebuild = jt.trainable()
    for name, logs in rebuild(free).items():
        assert np.isfinite(free[name]).all()
        assert_allclose(logs, jt.params[name], rtol=1e-6)


def test_fit_makes_the_same_tables_of_the_same_scores():
    jt = tjt.compile(sprinkler())
    entries, (free, rebuild) = Entries(jt.core, "R"), jt.trainable("R")
    scores = np.random.default_rng(0).normal(size=len(entries.given))
    expected = entries.flat(rebuild({name: entries.table(scores, name) for name in free}))
    for logs in entries.logs, jax.jit(entries.logs):
        assert_allclose(logs(scores[entries.free]), expected, atol=1e-6)
