"""Tables that repeat themselves, and new tables that no longer do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorjt as tjt
from tensorjt.plan.search import Search
from tensorjt.runtime import plans, policy
from tests.engines import compiler, seeds
from tests.oracle import Oracle, log_sum, random_evidence, random_logs
from tests.queries.test_against_oracle import check_explanations, check_marginals, check_samples

pytestmark = pytest.mark.filterwarnings("ignore::tensorjt.ImpossibleRowsWarning")


def repetitive_network(seed):
    """In each table, a parent's states fall into two classes, or the rows into three."""
    rng = np.random.default_rng(seed)
    names, tables = [f"v{i}" for i in range(6)], []
    for index, name in enumerate(names):
        parents = [str(parent) for parent in rng.permutation(names[:index])[:3]]
        rows = random_logs(rng, (8, 4), 0.15 * (seed // 2 % 2), 1)
        rows[:, 0] = 0
        classes = rng.integers(3, size=[4] * len(parents))
        if index % 2:
            axes = np.ix_(*(rng.integers(2, size=4) << axis for axis in range(len(parents))))
            classes = sum(axes)
        logs = (rows - log_sum(rows, -1)[:, None])[classes]
        tables.append(tjt.CPT(name, 4, parents=parents, log_table=logs))
    if seed % 2:
        factors = [tjt.Factor(cpt.variables, log_table=2 * cpt.log_table) for cpt in tables]
        return tjt.MarkovNetwork(dict.fromkeys(names, 4), factors)
    return tjt.BayesianNetwork(tables)


def perturbed(jt, rng, keep_zeros):
    params = {}
    for name, logs in jt.params.items():
        logs = (logs if keep_zeros else np.maximum(logs, -3)) + rng.normal(size=logs.shape)
        params[name] = logs - log_sum(logs, -1)[..., None]
    return jt.with_params(params)


@pytest.fixture
def rewritten(monkeypatch):
    """Tune every plan at once and prefer the rewritten tables. List the problems that had some."""
    problems = []

    def seconds(problem, _):
        problems.extend([problem] * (problem.equal is not None))
        return problem.equal is None

    monkeypatch.setattr(plans, "packed_seconds", seconds)
    monkeypatch.setattr(plans.Plans, "tuning_seconds", 1.0)
    monkeypatch.setattr(policy, "_tuning_price", lambda _: 0.0)
    monkeypatch.setattr(Search, "_moves", lambda self, size: 600)
    return problems


@seeds(numpy=2, jax=1)
def test_rewriting_changes_no_answer_even_after_new_tables(way, seed, rewritten, monkeypatch):
    net, rng = repetitive_network(seed), np.random.default_rng(seed)
    names = list(net.variables)
    jt = compiler(way, monkeypatch)(net, architecture=("shafer-shenoy", "hugin")[seed % 3 == 1])
    cases = [random_evidence(net, rng) for _ in range(3)] + [{}]
    if seed % 4 == 1:  # An observed column gives each of its tables a private copy.
        cases = [case | {"v1": "0"} for case in cases]
    others = [perturbed(jt, rng, True), perturbed(jt, rng, False), jt.with_params({})]
    for each in (jt, *others[: 1 if way.startswith("jax") else None]):
        oracles = [Oracle(each.model, case) for case in cases]
        check_marginals(each.marginals(cases), oracles)
        if not way.startswith("jax"):
            assert_allclose(each.joint(names[::2], cases)[-1], oracles[-1].joint(names[::2]), 1e-9)
            check_explanations(each.top_k(cases, k=3), oracles, names, 3)
            check_explanations([each.marginal_map(names[2:4], cases)], oracles, names[2:4], 1)
            check_samples(each.sample(300, cases), oracles)
    assert rewritten


@pytest.mark.parametrize("seed", range(2))
def test_draws_under_new_tables_do_not_depend_on_earlier_calls(seed, rewritten):
    jt = tjt.compile(repetitive_network(seed), backend="numpy")
    other = jt.with_params({})
    before = other.sample(50, {"v5": 0}).codes
    jt.sample(50, {"v5": 0})
    assert rewritten
    assert_array_equal(other.sample(50, {"v5": 0}).codes, before)
