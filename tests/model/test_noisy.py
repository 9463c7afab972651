import itertools

import numpy as np
import pytest

import tensorjt as tjt

PARENTS = {"a": 2, "b": 3, "c": 2}


def _random_node(descending):
    rng = np.random.default_rng(0)
    links = {parent: rng.dirichlet(np.ones(3), count) for parent, count in PARENTS.items()}
    return tjt.NoisyMax("y", 3, links, rng.dirichlet(np.ones(3)), descending=descending)


def _network(node):
    roots = [
        tjt.CPT(p, n, np.full(n, 1 / n)) for p, n in zip(node.parents, node.shape, strict=False)
    ]
    return tjt.BayesianNetwork([*roots, node])


@pytest.mark.parametrize("descending", [False, True])
def test_the_full_table_is_the_strongest_of_independent_draws(descending):
    node = _random_node(descending)
    expected = np.zeros((2, 3, 2, 3))
    for draws in itertools.product(range(3), repeat=4):
        chances = [link[:, draw] for link, draw in zip(node.links, draws, strict=False)]
        strongest = min(draws) if descending else max(draws)
        expected[..., strongest] += np.einsum("a,b,c->abc", *chances) * node.leak[draws[-1]]
    np.testing.assert_allclose(node.table, expected, rtol=1e-13)


@pytest.mark.parametrize("descending", [False, True])
def test_the_factor_graph_sums_to_the_full_table(descending):
    node = _random_node(descending)
    graph = _network(node).factor_graph
    operands = []
    for scope, table in zip(graph.scopes, graph.table_of, strict=True):
        operands += [np.exp(graph.log_tables[table]), list(scope)]
    product = np.einsum(*operands, list(range(graph.visible)), optimize=True)
    np.testing.assert_allclose(product, node.table / 12, rtol=1e-13)


def test_noisy_or():
    node = tjt.NoisyOr("y", ["off", "on"], {"a": 0.8, "b": [0, 0.5, 0.9]}, leak=0.1)
    np.testing.assert_allclose(node.table[..., 0], 0.9 * np.outer([1, 0.2], [1, 0.5, 0.1]))


def test_many_parents_stay_small_and_refuse_to_expand():
    net = _network(tjt.NoisyOr("y", 2, {f"p{i}": 0.1 for i in range(200)}))
    assert max(table.size for table in net.factor_graph.log_tables) == 8
    assert net.tables["y[199]"].tolist() == [[1, 0], [0.9, 0.1]]
    with pytest.raises(tjt.TooLargeError, match=r"2\^201"):
        net.tables["y"]


def test_one_part_can_be_replaced():
    net = _network(tjt.NoisyOr("y", 2, {"a": 0.5})).with_log_tables({"y[leak]": np.log([0.5, 0.5])})
    np.testing.assert_allclose(net.tables["y"], [[0.5, 0.5], [0.25, 0.75]])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: tjt.NoisyOr("y", 2, {"a": 1.5}), "at most 1"),
        (lambda: tjt.NoisyOr("y", 3, {"a": 0.5}), "link from 'a' of 'y' has shape"),
        (lambda: tjt.NoisyOr("y", 2, {"y": 0.5}), "'y' twice"),
        (lambda: tjt.NoisyOr("y", 2, ["a"]), "dict"),
        (lambda: tjt.NoisyMax("y", 2, [np.eye(2)]), "dict"),
        (lambda: tjt.NoisyMax("y", 2, {"a": [[1, 0], [1, 1]]}), "sums to 2"),
        (lambda: tjt.NoisyMax("y", 2, {}, [[1, 0]]), "leak of 'y' has shape"),
    ],
)
def test_bad_noisy_tables(build, cause):
    with pytest.raises(tjt.ModelError, match=cause):
        build()


def test_too_many_states_are_refused_before_their_cube_is_built():
    with pytest.raises(tjt.TooLargeError, match="5,000 states"):
        tjt.NoisyMax("y", 5000, {"a": np.eye(2, 5000)})
