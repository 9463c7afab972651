"""The step that a GPU takes, run here on the CPU beside the one that host calls take."""

from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest

import tensorjt as tjt
from tensorjt.execute.xla.device import our_settings
from tensorjt.learning import optax_steps, traced_sums
from tensorjt.learning.objective import Objective
from tensorjt.learning.traced_steps import TracedSteps
from tests.learning.support import assert_same_tables, pair, records, simulated
from tests.networks import grid

NOISY = tjt.BayesianNetwork(
    [
        tjt.CPT("a", 3, [0.5, 0.5, 0]),
        tjt.NoisyOr("c", 2, {"b": 0.6}, leak=0.1),
        tjt.CPT("b", 2, [[0.3, 0.7], [0.6, 0.4], [0.5, 0.5]], ["a"]),
    ]
)


@pytest.fixture
def on_device(monkeypatch):
    """`fit` as on a GPU. It also returns the steps that it traced, each time that it did."""

    def fit(*arguments, **options):
        traced, step = [], TracedSteps._step
        with monkeypatch.context() as patch:
            patch.setattr(optax_steps, "is_worth_tracing", lambda *_: True)
            patch.setattr(TracedSteps, "_step", lambda s, *a: traced.append(s) or step(s, *a))
            return tjt.fit(*arguments, **options), traced

    return fit


def assert_same(a, b):
    np.testing.assert_allclose(a.objectives, b.objectives, rtol=1e-11)
    np.testing.assert_allclose(a.log_likelihoods, b.log_likelihoods, rtol=1e-11)
    np.testing.assert_allclose(a.run_objectives, b.run_objectives, rtol=1e-11)
    assert_same_tables(a.model, b.model)


def test_uneven_minibatches_and_restarts_share_one_step(on_device):
    data = simulated(grid(2), 50, missing=0.2)
    options = {"l2": 1, "batch_size": 16, "max_iter": 3, "restarts": 1, "weights": np.arange(50)}
    fit, traced = on_device(grid(2), data, **options)
    assert len(traced) == 1
    assert_same(fit, tjt.fit(grid(2), data, **options))
    assert not jax.config.jax_enable_x64


def test_a_line_search_makes_no_host_call_and_no_callback(on_device, monkeypatch):
    cases = records(simulated(NOISY, 30, missing=0.2))
    cases[3]["b"] = tjt.Likelihood([0.2, 3])
    search = optax.chain(optax.sgd(50.0), optax.scale_by_backtracking_linesearch(30))
    options = {"targets": "c", "frozen": "c[leak]", "l2": 0.5, "optimizer": search, "max_iter": 4}
    expected = tjt.fit(NOISY, cases, **options)
    monkeypatch.delattr(Objective, "at")
    fit, (steps,) = on_device(NOISY, cases, **options)
    assert_same(fit, expected)
    arguments = steps.state, 1.0, *steps.cases
    assert all(isinstance(x, jax.Array) for x in jax.tree.leaves((steps.state, steps.cases)))
    with our_settings("cuda"):
        traced = jax.jit(lambda *given: steps._step(*given)).trace(*arguments)
        program = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in program
    assert not any(word in program for word in ("callback", "outfeed", "stablehlo.send"))


def test_complete_cases_are_counts_there_too(on_device):
    data, options = simulated(pair(), 40), {"method": "optax", "max_iter": 3}
    fit, (_,) = on_device(pair(), data, **options)
    assert_same(fit, tjt.fit(pair(), data, **options))
    with pytest.raises(tjt.OptionError, match="diverged"):
        on_device(pair(), data, l2=1, optimizer=optax.sgd(1e30))


@pytest.mark.parametrize("reason", ["huge logs", "many cases", "slices"])
def test_what_cannot_be_traced_takes_host_calls(on_device, monkeypatch, reason):
    net, data = grid(2), simulated(grid(2), 20, missing=0.2)
    if reason == "huge logs":
        net = net.add(tjt.Factor([], log_table=1e30))
    elif reason == "many cases":
        monkeypatch.setattr(traced_sums, "_MOST_BYTES", 10)
    else:
        names = [f"v{i}" for i in range(10)]
        pairs = [(a, b) for a in names for b in names if a < b]
        net = tjt.MarkovNetwork(dict.fromkeys(names, 2), [tjt.Factors(pairs, np.ones((45, 2, 2)))])
        net, data = tjt.compile(net, max_memory=12_000), {name: [0, 1] for name in names}
    fit, traced = on_device(net, data, method="optax", max_iter=1)
    assert (traced, fit.method) == ([], "optax")


@pytest.mark.parametrize(
    ("platform", "backend", "expected"),
    [("cpu", "auto", False), ("gpu", "auto", True), ("gpu", "numpy", False)],
)
def test_the_step_is_traced_for_a_gpu(monkeypatch, platform, backend, expected):
    monkeypatch.setattr(
        optax_steps, "default_devices", lambda: [SimpleNamespace(platform=platform)]
    )
    assert optax_steps.is_worth_tracing(tjt.compile(pair(), backend=backend).core) == expected
