from types import SimpleNamespace

import numpy as np
import pytest

from tensorjt.cases import Encoder
from tensorjt.results import Explanation, Joint, Marginals, Samples


@pytest.fixture
def results():
    """Every kind of result for some evidence, filled with numbers that show their place."""

    def build(evidence, variables=None, carry=(), impossible=()):
        variables = variables or {"rain": ("no", "yes"), "grade": ("1", "2", "3")}
        batch = Encoder(variables).encode(evidence, carry)
        cases, sizes = len(batch), list(map(len, variables.values()))
        logs = -np.arange(1.0, cases + 1)
        codes = np.where(batch.codes < 0, 1, batch.codes)
        codes[list(impossible)], logs[list(impossible)] = -1, -np.inf
        flat = np.asfortranarray(np.arange(cases * sum(sizes)).reshape(cases, sum(sizes)) / 7)
        joint = np.arange(cases * np.prod(sizes), dtype=float).reshape(cases, *sizes)
        return SimpleNamespace(
            marginals=Marginals(variables, flat, lambda: logs, batch),
            joint=Joint(variables, joint, lambda: logs, batch),
            explanation=Explanation(variables, codes, logs + 1, lambda: logs, batch),
            samples=Samples(variables, codes[:, None].repeat(2, axis=1), batch),
        )

    return build
