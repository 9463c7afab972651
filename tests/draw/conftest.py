from itertools import pairwise

import pytest

import tensorjt as tjt


@pytest.fixture
def awkward():
    """A chain whose names and states would be markup to Graphviz, Rich, HTML or Matplotlib."""
    names = [
        '"q" -> {x};',
        "<b>&amp;</b>",
        "]",
        r"a\N\l:p" + "\\",
        "$x^$ [red]",
        "\x1b[2J\n",
        "é中",
    ]
    cpts = [tjt.CPT(names[0], ["", "$a$"], [0.5, 0.5])]
    cpts += [
        tjt.CPT(child, ["<", r"\G"], [[0.9, 0.1], [0.2, 0.8]], [parent])
        for parent, child in pairwise(names)
    ]
    return tjt.BayesianNetwork(cpts)
