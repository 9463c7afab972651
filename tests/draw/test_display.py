"""Models and compiled networks in a terminal and in a notebook."""

import pytest
from rich.console import Console

import tensorjt as tjt
from tests.networks import grid, sprinkler


def on_a_terminal(thing):
    console = Console(width=400, color_system=None)
    with console.capture() as captured:
        console.print(thing)
    return captured.get()


def test_a_network_lists_its_variables():
    assert str(sprinkler()).splitlines()[-1].split() == ["W", "0,", "1", "S,", "R"]
    assert str(grid(7)).endswith("and 9 more rows")


@pytest.mark.parametrize("is_compiled", [False, True])
def test_names_stay_text(is_compiled):
    name = "<i>[red]\x1b[2J"
    net = tjt.BayesianNetwork([tjt.CPT(name, 2, [0.5, 0.5])])
    thing = tjt.compile(net) if is_compiled else net
    assert r"<i>[red]\x1b[2J" in str(thing)
    assert r"<i>[red]\x1b[2J" in on_a_terminal(thing)
    assert r"&lt;i&gt;[red]\x1b[2J" in thing._repr_html_()


def test_the_plan_spells_out_control_characters(awkward):
    plan = str(tjt.compile(awkward).plan)
    assert r"\x1b[2J\n" in plan
    assert "\x1b" not in plan
