import pickle

import numpy as np
import pytest

import tensorjt as tjt

RAIN = tjt.CPT("rain", ["no", "yes"], [0.8, 0.2])
WET = tjt.CPT("wet", [True, False], [[0.1, 0.9], [0.8, 0.2]], parents=["rain"])


def _copy_of(parent, child, **options):
    return tjt.CPT(child, 2, np.eye(2), [parent], **options)


def test_variables_keep_their_order_and_become_strings():
    net = tjt.BayesianNetwork([WET, RAIN])
    assert list(net.variables.items()) == [("wet", ("True", "False")), ("rain", ("no", "yes"))]
    assert net.parents == {"wet": ("rain",), "rain": ()}
    assert tjt.MarkovNetwork({1: 2}, []).variables == {"1": ("0", "1")}


@pytest.mark.parametrize(
    ("cpts", "cause"),
    [
        ([WET], "'wet' uses the variable 'rain', which the network does not define"),
        ([RAIN, RAIN], "'rain' has two CPTs"),
        ([WET, tjt.CPT("rain", 3, [1, 0, 0])], r"'wet' has shape \(2, 2\).* need \(3, 2\)"),
        ([_copy_of("a", "b"), _copy_of("b", "c"), _copy_of("c", "a")], "cycle: '.' -> '.' -> '.'"),
        ([RAIN, tjt.CPT("hail", 2, [0.9, 0.1], name="rain")], "'rain' are one shared parameter"),
        ([tjt.Factor(["a"], [1, 1])], "list of CPT objects"),
    ],
)
def test_bad_bayesian_networks(cpts, cause):
    with pytest.raises(tjt.ModelError, match=cause):
        tjt.BayesianNetwork(cpts)


@pytest.mark.parametrize(
    ("variables", "factors", "cause"),
    [
        (["a"], [], "dict"),
        ({1: 2, "1": 2}, [], "defined twice"),
        ({"alpha": 2}, [tjt.Factor(["alpah"], [1, 1])], "Nearest choices: 'alpha'"),
        ({"a": 3}, [tjt.Factor(["a"], [1, 1])], "shape"),
        ({"rain": 2}, [RAIN], "list of Factor objects"),
    ],
)
def test_bad_markov_networks(variables, factors, cause):
    with pytest.raises(tjt.ModelError, match=cause):
        tjt.MarkovNetwork(variables, factors)


def test_a_long_chain_needs_no_recursion():
    chain = [_copy_of(str(i), str(i + 1)) for i in range(3000)]
    assert len(tjt.BayesianNetwork([*chain[::-1], tjt.CPT("0", 2, [1, 0])]).variables) == 3001


def test_tied_tables_are_one_parameter():
    factors = [
        tjt.Factor("a", [1, 3], name="t"),
        tjt.Factor("b", log_table=np.log([1, 3]), name="t"),
    ]
    net = tjt.MarkovNetwork({"a": 2, "b": 2}, factors)
    assert net.factor_graph.table_of == [0, 0]
    changed = net.with_log_tables({"t": [0, 5]})
    assert [factor.log_table.tolist() for factor in changed.factors] == [[0, 5], [0, 5]]


def test_default_names_tie_nothing():
    same = tjt.Factor(["a"], [1, 3])
    net = tjt.MarkovNetwork({"a": 2}, [same, same, tjt.Factor(["a"], [2, 2], name="factor_0")])
    assert len(net.tables) == 3


def test_do_cuts_the_parents_in_a_new_network():
    net = tjt.BayesianNetwork([RAIN, WET])
    forced = net.do({"WET": False})
    assert (forced.parents["wet"], forced.tables["wet"].tolist()) == ((), [0, 1])
    assert net.parents["wet"] == ("rain",)
    with pytest.raises(tjt.EvidenceError, match="'maybe'"):
        net.do({"rain": "maybe"})
    with pytest.raises(tjt.EvidenceError, match="'rain' twice"):
        net.do({"rain": "no", "RAIN": "yes"})


def test_do_leaves_a_tied_table_to_the_others():
    net = tjt.BayesianNetwork([RAIN, tjt.CPT("hail", 2, [0.8, 0.2], name="rain")])
    tables = [cpt.table.tolist() for cpt in net.do({"rain": "yes"}).factors]
    assert tables == [[0, 1], [0.8, 0.2]]


def test_networks_never_change_even_after_pickling():
    net = tjt.BayesianNetwork([RAIN, WET])
    for each in net, pickle.loads(pickle.dumps(net)):
        assert each.tables["rain"].tolist() == [0.8, 0.2]
        with pytest.raises(TypeError, match="never changes"):
            each.variables["hail"] = ("no", "yes")
        with pytest.raises(TypeError, match="never changes"):
            del each.tables["rain"]
