"""Small inputs with known answers: faults that users of other libraries have reported."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tensorjt as tjt
from tests import networks
from tests.networks import bernoulli


def ways(*settings):
    """A fixture of `tjt.compile` with each backend and architecture given."""

    @pytest.fixture(params=settings, ids="-".join)
    def compile(request):
        backend, architecture = request.param
        return partial(tjt.compile, backend=backend, architecture=architecture)

    return compile


ON_NUMPY = ("numpy", "shafer-shenoy"), ("numpy", "hugin")
compile = ways(*ON_NUMPY, ("jax", "shafer-shenoy"))
on_numpy = ways(*ON_NUMPY)


def pair(table):
    return tjt.MarkovNetwork({"a": 2, "b": 2}, [tjt.Factor(["a", "b"], table)])


def test_disconnected_parts_and_observed_targets(compile):
    jt = compile(networks.disconnected())
    result = jt.marginals({"B": 1, "C": 1})
    assert_allclose(result["A"], [14 / 41, 27 / 41], atol=1e-14)
    assert np.exp(result.log_evidence) == pytest.approx(0.246, abs=1e-14)
    assert jt.marginals({"B": 1})["B"].tolist() == [0, 1]
    everything = jt.marginals({"A": 1, "B": 1, "C": 1})
    assert np.exp(everything.log_evidence) == pytest.approx(0.162, abs=1e-14)
    assert jt.tree.separators == ((),)


def test_pruning_does_not_hide_impossible_evidence(compile):
    net = tjt.BayesianNetwork(
        [
            tjt.CPT("a", 2, [0.9, 0.1]),
            tjt.CPT("b", 2, [0.8, 0.2]),
            tjt.CPT("either", 2, bernoulli((0, 1), (1, 1)), ["a", "b"]),
            tjt.CPT("sign", 2, bernoulli(0.1, 0.7), ["either"]),
        ]
    )
    jt, case = compile(net, targets=["sign"]), {"either": 1, "a": 0, "b": 0}
    assert jt.log_evidence(case) == -np.inf
    with pytest.raises(tjt.ImpossibleEvidenceError, match="either=1"):
        jt.marginals(case)
    with pytest.warns(tjt.ImpossibleRowsWarning, match="1 case has") as caught:
        result = jt.marginals([{"a": 1}, case, {"either": 0}])
    assert [warning.message.rows.tolist() for warning in caught] == [[1]]
    assert_allclose(result["sign"], [[0.3, 0.7], [np.nan] * 2, [0.9, 0.1]], atol=1e-14)
    assert_allclose(result.log_evidence, [np.log(0.1), -np.inf, np.log(0.72)], atol=1e-14)


@pytest.mark.parametrize(
    "ask",
    [
        lambda jt, case: jt.calibrate(case),
        lambda jt, case: jt.joint(["C"], case),
        lambda jt, case: jt.mpe(case),
        lambda jt, case: jt.top_k(case),
        lambda jt, case: jt.marginal_map(["C"], case),
        lambda jt, case: jt.sample(0, case),
        lambda jt, case: jt.sample(3, case),
    ],
)
def test_every_query_refuses_an_impossible_case(ask):
    with pytest.raises(tjt.ImpossibleEvidenceError):
        ask(tjt.compile(networks.sprinkler()), {"S": 0, "R": 0, "W": 1})


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-4)])
def test_underflow(compile, dtype, tolerance):
    net, evidence, _ = networks.underflow()
    result = compile(net, dtype=dtype).marginals(evidence)
    assert_allclose(result["C"], [0.5, 0.5], atol=tolerance)
    assert result.log_evidence == pytest.approx(200 * np.log(0.01 * 0.02), rel=tolerance / 100)


@pytest.mark.parametrize(
    ("backend", "architecture", "dtype", "tolerance"),
    [("numpy", "hugin", "float64", 1e-9), ("jax", "shafer-shenoy", "float32", 1e-4)],
)
def test_overturned(backend, architecture, dtype, tolerance):
    net, evidence, log_evidence = networks.overturned()
    bits = [f"b{i}" for i in range(3000)]
    jt = tjt.compile(net, targets=bits, backend=backend, architecture=architecture, dtype=dtype)
    result = jt.marginals(evidence)
    assert_allclose([result[bit] for bit in bits], 0.5, atol=tolerance)
    assert result.log_evidence == pytest.approx(log_evidence, rel=tolerance / 100)


def test_overflow(on_numpy):
    jt = on_numpy(networks.chain(1000, 800 * np.eye(2)))
    assert jt.log_partition() == pytest.approx(999 * 800 + np.log(2), abs=1e-8)
    (codes,) = jt.sample(400).codes
    assert (codes == codes[:, :1]).all()
    assert 160 < codes[:, 0].sum() < 240


def test_equal_factors_both_count(on_numpy):
    jt = on_numpy(tjt.MarkovNetwork({"A": 2}, [tjt.Factor(["A"], [1, 3])] * 2))
    assert_allclose(jt.marginals()["A"], [0.1, 0.9], atol=1e-14)
    assert jt.log_partition() == pytest.approx(np.log(10), abs=1e-14)


def test_a_chain_with_more_indices_than_letters(on_numpy):
    jt = on_numpy(networks.chain(61, np.zeros((2, 2))))
    assert jt.log_partition() == pytest.approx(61 * np.log(2), abs=1e-12)


def test_a_hundred_factors_on_one_variable(on_numpy):
    factors = [tjt.Factor(["a"], [1, 1.01]) for _ in range(100)]
    result = on_numpy(tjt.MarkovNetwork({"a": 2}, factors)).marginals()
    assert result["a"][0] == pytest.approx(1 / (1 + 1.01**100), abs=1e-12)


def test_a_root_with_a_thousand_children(on_numpy):
    children = [tjt.CPT(f"x{i}", 2, bernoulli(0.2, 0.6), ["root"]) for i in range(1000)]
    jt = on_numpy(tjt.BayesianNetwork([tjt.CPT("root", 2, [0.5, 0.5]), *children]))
    assert_allclose(jt.marginals({"x0": 1})["x999"], [0.5, 0.5], atol=1e-12)
    assert jt.mpe({"x0": 1}).log_joint == pytest.approx(np.log(0.1) + 999 * np.log(0.8), abs=1e-9)


def test_a_factor_with_sixty_axes_of_one_state(on_numpy):
    names = [f"v{i}" for i in range(60)]
    factor = tjt.Factor([*names, "a"], np.reshape([1.0, 3.0], [1] * 60 + [2]))
    jt = on_numpy(tjt.MarkovNetwork(dict.fromkeys(names, 1) | {"a": 2}, [factor]))
    result = jt.marginals({"v3": 0})
    assert_allclose(result["a"], [0.25, 0.75], atol=1e-14)
    assert result["v59"].tolist() == [1]


def test_loop(on_numpy):
    assert on_numpy(networks.sprinkler()).marginals()["W"][1] == pytest.approx(0.6471, abs=1e-14)


def test_too_wide_is_refused_with_its_cost_until_evidence_cuts_it():
    net = networks.grid(60)
    jt = tjt.compile(net)
    with pytest.raises(tjt.TooLargeError, match=r"multiply-adds.*widest clique has \d+.*Try"):
        jt.marginals()
    evidence = {name: 0 for name in net.variables if name != "0,0"}
    logs = sum(factor.log_table[:, 0] for factor in net.factors if "0,0" in factor.variables)
    assert_allclose(jt.marginals(evidence)["0,0"], np.exp(logs) / np.exp(logs).sum(), atol=1e-12)


def test_a_joint_of_forty_variables_is_refused_with_its_size():
    net = networks.chain(40, np.zeros((2, 2)))
    with pytest.raises(tjt.TooLargeError, match=r"1\.1e12 entries"):
        tjt.compile(net).joint(net.variables)


def test_map_is_not_mpe(on_numpy):
    jt = on_numpy(pair([[0, 3], [2, 2]]))
    best, marginal = jt.mpe(), jt.marginal_map(["a"])
    assert (best.assignment, marginal.assignment) == ({"a": "0", "b": "1"}, {"a": "1"})
    assert_allclose(np.exp([best.log_joint, marginal.log_joint]), [3 / 7, 4 / 7], atol=1e-14)


def test_ties_are_never_mixed(on_numpy):
    jt = on_numpy(pair([[0, 1], [1, 0]]))
    assert sorted(jt.mpe().assignment.values()) == ["0", "1"]
    assert sorted(each.codes[0].tolist() for each in jt.top_k(k=4)) == [[0, 1], [1, 0]]


def test_many_unknowns_need_little_memory():
    net = networks.chain(22, np.log(0.1 + 0.5 * np.eye(5)))
    tjt.compile(net, backend="numpy").mpe()  # Whatever is imported on first use.
    tracemalloc.start()
    best = tjt.compile(net, backend="numpy").mpe({"v0": 3, "v1": 3})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert set(best.assignment.values()) == {"3"}
    assert best.log_score == pytest.approx(21 * np.log(0.6), abs=1e-12)
    assert peak < 500_000


def test_evidence_goes_by_labels_and_not_by_positions():
    net = tjt.BayesianNetwork(
        [
            tjt.CPT("n", [1, 2, 3], [0.2, 0.3, 0.5]),
            tjt.CPT("b", ["True", "False"], [0.4, 0.6]),
            tjt.CPT("f", 2, [0.3, 0.7]),
        ]
    )
    jt = tjt.compile(net)
    assert jt.marginals({"n": 1})["n"].tolist() == [1, 0, 0]
    with pytest.raises(tjt.EvidenceError):
        jt.marginals({"n": 0})
    assert jt.marginals({"b": True})["b"].tolist() == [1, 0]
    for column in (
        [0.0, 1.0, np.nan],
        pd.array([0, 1, None], "Int64"),
        pd.Categorical([0, 1, None], categories=[1, 0]),
    ):
        found = jt.marginals(pd.DataFrame({"f": column}))["f"]
        assert_allclose(found, [[1, 0], [0, 1], [0.3, 0.7]], atol=1e-14)


def test_virtual_evidence_leaves_no_trace(compile):
    jt = compile(tjt.BayesianNetwork([tjt.CPT("A", 2, [0.8, 0.2])]))
    for evidence, chance in (({"A": tjt.Likelihood([0.5, 0.5])}, 0.5), (None, 1)):
        result = jt.marginals(evidence)
        assert_allclose(result["A"], [0.8, 0.2], atol=1e-14)
        assert result.log_evidence == pytest.approx(np.log(chance), abs=1e-14)
