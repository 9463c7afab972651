"""Queries under a `max_memory` that is too small for their plain plans."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorjt as tjt
from tensorjt.plan import slicing
from tests import networks
from tests.capped import with_working_memory
from tests.engines import executable_of
from tests.oracle import Oracle, random_evidence, random_network
from tests.queries.test_against_oracle import check_explanations, check_marginals, check_samples

pytestmark = pytest.mark.filterwarnings("ignore::tensorjt.ImpossibleRowsWarning")


@pytest.mark.parametrize("max_memory", [2000, "3KB", 4000, 6000])
def test_an_observed_variable_can_be_sliced(max_memory):
    rng = np.random.default_rng(0)
    children = [tjt.CPT(v, n, rng.dirichlet(np.ones(n), 30), "a") for v, n in (("b", 3), ("c", 9))]
    net = tjt.BayesianNetwork([tjt.CPT("a", 30, np.full(30, 1 / 30)), *children])
    result = tjt.compile(net, max_memory=max_memory).marginals({"a": [0, 1]})
    assert_allclose(result["c"], net.tables["c"][:2], atol=1e-12)
    assert_allclose(result.log_evidence, -np.log(30))


@pytest.mark.parametrize("seed", range(20))
def test_a_small_budget_gives_the_same_answer_or_a_refusal(seed):
    net, rng = random_network(seed), np.random.default_rng(seed)
    columns = list(net.variables)[:2]
    cases = [{name: str(rng.choice(net.variables[name])) for name in columns} for _ in range(3)]
    oracles, answers = [Oracle(net, case) for case in cases], 0
    for max_memory in (500, 1000, 2000, 4000, 30_000):
        jt = tjt.compile(net, max_memory=max_memory, backend="numpy")
        try:
            check_marginals(jt.marginals(cases), oracles)
            check_explanations([jt.mpe(cases)], oracles, list(net.variables), 1)
            answers += 1
        except tjt.TooLargeError:
            assert not answers
    assert answers


def test_recomputed_messages_change_no_answer(monkeypatch):
    monkeypatch.setattr(slicing, "MAX_SLICES", 1)
    net, rng = networks.grid(4), np.random.default_rng(0)
    cases = [{}] + [random_evidence(net, rng) for _ in range(3)]
    oracles = [Oracle(net, case) for case in cases]
    jt = tjt.compile(net, order=list(net.variables), max_memory=2500)
    steps = executable_of(jt, cases).recomputation.steps
    assert len(steps) > len(set(steps))
    check_marginals(jt.marginals(cases), oracles)
    check_explanations(jt.top_k(cases, k=3), oracles, list(net.variables), 3)
    check_samples(jt.sample(200, cases), oracles)


@pytest.mark.parametrize("query", ["marginals", "mpe"])
def test_a_grid_is_exact_in_a_fraction_of_its_memory(query):
    net = networks.grid(14)
    order = list(net.variables)

    def measured(max_memory):
        jt = tjt.compile(net, order=order, backend="numpy", max_memory=max_memory)
        getattr(jt, query)()  # Plans come on top of the cap.
        return with_working_memory(getattr(jt, query))

    (free, free_peak), (bounded, peak) = measured(None), measured("6MB")
    assert peak < 6e6 < free_peak / 3
    if query == "mpe":
        assert_array_equal(bounded.codes, free.codes)
    else:
        assert_allclose(bounded["7,7"], free["7,7"], atol=1e-12)


def test_mutual_information_of_many_states_stays_within_the_cap():
    rows = np.random.default_rng(0).dirichlet(np.ones(1000), (2, 2))
    leaves = [tjt.CPT(name, 1000, own, "h") for name, own in zip("ab", rows, strict=True)]
    net = tjt.BayesianNetwork([tjt.CPT("h", 2, [0.5, 0.5]), *leaves])
    jt = tjt.compile(net, max_memory="2MB", backend="numpy")
    found, peak = with_working_memory(lambda: jt.mutual_information("a", candidates=["b"])["b"])
    joint = rows[0].T @ rows[1] / 2
    alone = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    assert found == pytest.approx((joint * np.log(joint / alone)).sum(), abs=1e-12)
    assert peak < 2e6


@pytest.mark.parametrize("name", ["step", None])
def test_many_tables_of_one_array_are_held_once(name):
    table = np.random.default_rng(0).dirichlet(np.ones(100), 100)
    steps = [tjt.CPT(i + 1, 100, table, [i], name=name) for i in range(150)]
    jt = tjt.compile(tjt.BayesianNetwork([tjt.CPT(0, 100, table[0]), *steps]), backend="numpy")
    assert_allclose(jt.marginals({0: 3})[2], table[3] @ table, atol=1e-12)
    assert jt.mpe({0: 3}).codes.shape == jt.sample(1).codes.shape[1:]
    assert "tables" not in vars(jt.core) or jt.core.lean is jt.core
    assert jt.core.lean.tables.logs.size < 2 * table.size
    # Each name is still a parameter of its own.
    counts, _ = jt.expected_counts({0: [3]})
    assert counts[name or "7"].sum() == pytest.approx(150 if name else 1)
