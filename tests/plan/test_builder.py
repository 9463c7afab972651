"""Programs that rescale, run in plain floats with no second try in logarithms."""

import numpy as np
import pytest

from tensorjt.plan.contraction import contraction
from tensorjt.plan.query import Query
from tensorjt.plan.schedules import schedule
from tensorjt.plan.search import Search
from tests import networks
from tests.plan.support import problem_of, run

LINK = np.array([[1, 0.5], [0.5, 1]])


def checks(net, dtype, likelihoods=None):
    """Z without its scales, its upper bound, and the scales."""
    problem = problem_of(net)
    program = schedule(problem, contraction(problem, Query(), Search()), Query(), dtype)
    values = run(program, problem, dtype, likelihoods)
    total, bound, *scales = (float(values[slot]) for slot in program.checks)
    return total, bound, scales


@pytest.mark.parametrize(
    ("dtype", "length", "tolerance"), [("float32", 400, 1e-6), ("float64", 2000, 1e-14)]
)
def test_a_long_chain_does_not_overflow(dtype, length, tolerance):
    log_z = np.log(2) + (length - 1) * np.log(1.5)
    assert log_z > np.log(np.finfo(dtype).max)
    total, bound, scales = checks(networks.chain(length, np.log(LINK)), dtype)
    assert 2 <= len(scales) <= length // 15
    assert np.log([total, *scales]).sum() == pytest.approx(log_z, rel=tolerance)
    assert bound == total


def test_a_long_chain_does_not_underflow():
    # The evidence makes each link change state, which halves Z.
    alternating = {variable: np.eye(2)[variable % 2] for variable in range(400)}
    total, bound, scales = checks(networks.chain(400, np.log(LINK)), "float32", alternating)
    assert np.log([total, *scales]).sum() == pytest.approx(399 * np.log(0.5), rel=1e-6)
    assert bound == total


def test_a_short_chain_is_not_rescaled():
    assert checks(networks.chain(100, np.log(LINK)), "float64")[2] == []


def test_the_bound_shows_a_state_that_underflow_lost():
    net, evidence, log_z = networks.overturned(200)
    seen = {v: np.array([0, 1]) for v, name in enumerate(net.variables) if name in evidence}
    total, bound, scales = checks(net, "float32", seen)
    assert scales
    assert bound > 2 * total
    assert np.log([bound, *scales]).sum() > log_z
