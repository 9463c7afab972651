"""A kind of table that the package has never heard of needs only `factorise`."""

import numpy as np
from numpy.testing import assert_allclose

import tensorjt as tjt
from tensorjt.model.potentials import Helper, Node, Piece
from tensorjt.plan.program import Op
from tensorjt.plan.query import Query
from tests.engines import executable_of
from tests.oracle import Oracle

XOR = np.eye(2)[[[0, 1], [1, 0]]]


class Parity(Node):
    shape = (2, 2, 2, 2)
    table = np.tensordot(XOR, XOR, 1)

    def __init__(self):
        vars(self).update(name="odd", variable="odd", states=("0", "1"))
        vars(self).update(parents=("a", "b", "c"), variables=("a", "b", "c", "odd"))

    def factorise(self):
        so_far = Helper("odd", self.states, is_determined=True)
        return [Piece(None, [("a", "b", so_far)], XOR), Piece(None, [(so_far, "c", "odd")], XOR)]


def test_a_new_kind_of_table_is_queried_learned_and_saved(tmp_path):
    roots = [tjt.CPT(name, 2, [p, 1 - p]) for name, p in zip("abc", [0.1, 0.3, 0.6], strict=True)]
    net = tjt.BayesianNetwork([*roots, Parity()])
    jt, oracle = tjt.compile(net), Oracle(net, {"odd": "1"})
    assert_allclose(jt.marginals({"odd": 1})["a"], oracle.joint(["a"]))
    assert_allclose(jt.mpe({"odd": 1}).log_score, oracle.logs.max())
    assert list(jt.sensitivity("a", 0, {"odd": 1})) == list(jt.params) == ["a", "b", "c"]
    assert any("odd#4" in clique for clique in jt.tree.cliques)
    cases = [{"a": None, "b": 0, "c": 0, "odd": 1}]
    assert_allclose(tjt.fit(net, cases, hidden="a", pseudocount=0).model.tables["a"], [0, 1])
    for suffix in "json", "bif", "xdsl", "uai":
        tjt.save(net, tmp_path / f"net.{suffix}")
        assert_allclose(tjt.load(tmp_path / f"net.{suffix}").tables["odd"], net.tables["odd"])


def test_a_determined_helper_is_maximised_with_the_rest():
    roots = [tjt.CPT(name, 2, [0.4, 0.6]) for name in "abc"]
    jt = tjt.compile(tjt.BayesianNetwork([*roots, Parity()]))
    program = executable_of(jt, {"odd": 1}, Query("maximum", (0, 1, 2, 3))).program
    assert {step.op for step in program.inward} == {Op.MAX}
