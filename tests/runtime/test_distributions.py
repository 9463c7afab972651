import numpy as np
import pytest

from tensorjt.queries.distributions import Distributions


@pytest.mark.parametrize("expected_draws", [0, 10**6], ids=["searched", "by bucket"])
def test_draws_fit_their_rows_and_avoid_zeros(expected_draws):
    weights = np.array([[0, 1, 0, 3, 0], [1e-3, 0.5, 2e-3, 0, 0.497], [0, 0, 0, 0, 7]])
    rows = np.arange(600_000, dtype=np.int32) % 3
    distributions = Distributions(weights).prepare(expected_draws)
    states = distributions.draw(rows, np.random.default_rng(0))
    counts = np.bincount(rows * 5 + states, minlength=15).reshape(3, 5)
    expected = 200_000 * weights / weights.sum(axis=1, keepdims=True)
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()
