"""`Factors` against the same model written as a `Factor` for each scope."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorjt as tjt
from tests.oracle import Oracle, random_logs

CARDS = {"a": 2, "b": 3, "c": 2, "d": 3}
PAIRS = [("a", "b"), ("c", "b"), ("c", "d"), ("a", "d")]
LOGS = random_logs(np.random.default_rng(0), (4, 2, 3), 0.1, 1)
FIRST, LAST = tjt.Factor(["b"], [1, 2, 3], name="first"), tjt.Factor(["c"], [5, 1], name="last")
EDGES = tjt.Factors(PAIRS, log_tables=LOGS, name="edges")
STACKED = tjt.MarkovNetwork(CARDS, [FIRST, EDGES, LAST])
SINGLES = [tjt.Factor(PAIRS[i], log_table=LOGS[i], name=f"edges[{i}]") for i in range(4)]
PLAIN = tjt.MarkovNetwork(CARDS, [FIRST, *SINGLES, LAST])
CASES = [{"a": 1}, {"b": 2, "c": 0}, {}]


def assert_stacks(stacked, plain, axis=0, **tolerance):
    assert list(stacked) == ["first", "edges", "last"]
    edges = np.stack([plain[factor.name] for factor in SINGLES], axis)
    assert_allclose(stacked["edges"], edges, **tolerance)
    assert_allclose(stacked["last"], plain["last"], **tolerance)


def test_queries_agree_with_enumeration():
    jt, oracle = tjt.compile(STACKED), Oracle(PLAIN, {"a": "1"})
    assert_allclose(jt.log_evidence({"a": 1}), oracle.log_evidence)
    assert_allclose(jt.joint(["b", "d"], {"a": 1}), oracle.joint(["b", "d"]))
    assert_allclose(jt.mpe({"a": 1}).log_score, oracle.logs.max())
    assert "table[edges]" in str(jt.plan)
    assert STACKED.edges_among(CARDS) == PLAIN.edges_among(CARDS)


def test_it_is_one_parameter():
    jt, plain = tjt.compile(STACKED), tjt.compile(PLAIN)
    assert_stacks(STACKED.tables, PLAIN.tables)
    assert_stacks(jt.params, plain.params)
    assert_stacks(jt.expected_counts(CASES)[0], plain.expected_counts(CASES)[0])
    doubled = jt.with_params({"edges": LOGS + np.log(2)})
    assert_allclose(doubled.log_partition(), plain.log_partition() + 4 * np.log(2))
    with pytest.raises(tjt.ModelError, match=r"needs \(4, 2, 3\)"):
        jt.with_params({"edges": LOGS[0]})


def test_sensitivity_describes_each_entry_by_its_own_scope():
    stacked, plain = (tjt.compile(net).sensitivity("d", 0, CASES) for net in (STACKED, PLAIN))
    assert_stacks(stacked, plain, axis=1)
    assert [s.entry for s in stacked.ranked(None, 0)] == [s.entry for s in plain.ranked(None, 0)]
    assert list(stacked.to_frame()["entry"]) == list(plain.to_frame()["entry"])


def test_fit_learns_the_same_tables():
    data = tjt.compile(PLAIN).sample(200).to_frame()[list(CARDS)].astype(object)
    data.loc[:50, "b"] = None
    stacked, plain = (tjt.fit(net, data, l2=1, max_iter=3).model for net in (STACKED, PLAIN))
    assert_stacks(stacked.tables, plain.tables)
    assert not np.allclose(stacked.tables["edges"], EDGES.tables)
    assert tjt.fit(STACKED, data, frozen="edges", l2=1, max_iter=1).model.factors[1] is EDGES


def test_two_with_one_name_are_tied():
    a, b = (tjt.Factors(PAIRS[i : i + 2], log_tables=LOGS[:2], name="e") for i in (0, 2))
    net = tjt.MarkovNetwork(CARDS, [a, b])
    oracle = Oracle(tjt.MarkovNetwork(CARDS, net.unstacked()))
    counts = [oracle.joint(PAIRS[i]) + oracle.joint(PAIRS[i + 2]) for i in range(2)]
    assert_allclose(tjt.compile(net).expected_counts({})[0]["e"], counts)
    with pytest.raises(tjt.ModelError, match="one shared parameter"):
        net.add(tjt.Factor(["a", "c", "b"], log_table=LOGS[:2], name="e"))


def test_editing():
    flat = STACKED.replace(tjt.Factors(PAIRS[::-1], np.ones((4, 2, 3))))
    assert (flat.tables["edges"] == 1).all()
    net = tjt.MarkovNetwork({"a": 2, "c": 2}, [tjt.Factors(["a", "c"], [[1, 2], [3, 4]])])
    assert net.remove("a").tables["factor_0"].tolist() == [[3, 4]]
    assert net.remove("a", "c").factors == ()
    with pytest.raises(tjt.ModelError, match="must replace one factor"):
        net.replace(tjt.Factor(["a", "c"], np.ones((2, 2))))
    with pytest.raises(tjt.ModelError, match="'edges' still use"):
        STACKED.remove("a")


def test_json_and_pickle_keep_it(tmp_path):
    tjt.save(STACKED, tmp_path / "net.json")
    for net in tjt.load(tmp_path / "net.json"), pickle.loads(pickle.dumps(STACKED)):
        assert list(net.factors[1].scopes) == PAIRS
        assert_array_equal(net.factors[1].log_tables, LOGS)
    text = (tmp_path / "net.json").read_text()
    for old, new in [
        ('["a", "b"]', '"a"'),
        ('["a", "b"]', '["a", "z"]'),
        ('["c", "d"]', '["z", "d"]'),
    ]:
        (tmp_path / "bad.json").write_text(text.replace(old, new))
        with pytest.raises(tjt.FormatError, match=r"'scopes'|'z'"):
            tjt.load(tmp_path / "bad.json")


def test_uai_expands_it_and_ties_nothing_by_accident(tmp_path):
    tjt.save(STACKED.add(tjt.Factor(["a"], [1, 1], name="edges[0]")), tmp_path / "net.uai")
    net = tjt.load(tmp_path / "net.uai")
    assert list(net.tables)[1:3] == ["edges[0]_", "edges[1]"]
    assert_allclose(Oracle(net).logs, Oracle(PLAIN).logs)


@pytest.mark.parametrize(
    ("scopes", "tables", "message"),
    [
        (PAIRS, np.ones((2, 3)), r"needs \(4, states, states\)"),
        (PAIRS, None, "either tables or log_tables"),
        (PAIRS, -np.ones((4, 2, 3)), "not negative"),
        ([], np.ones((0, 2)), "at least one scope"),
        (set(PAIRS), np.ones((4, 2, 3)), "list of scopes"),
        (pd.DataFrame(PAIRS), np.ones((4, 2, 3)), "list of scopes"),
        ([("a", "b"), ("a",)], np.ones((2, 2, 3)), "one length"),
        ([("a", "a")], np.ones((1, 2, 2)), "twice"),
        ([("a", "b"), ("b", "a")], np.ones((2, 2, 3)), r"need \(3, 2\)"),
        ([("a", "b"), ("a", "z")], np.ones((2, 2, 3)), "does not define"),
    ],
)
def test_refusals(scopes, tables, message):
    with pytest.raises(tjt.ModelError, match=message):
        tjt.MarkovNetwork(CARDS, [tjt.Factors(scopes, tables)])
