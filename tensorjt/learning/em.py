"""Expectation maximisation."""

import numpy as np

from tensorjt.learning.history import History
from tensorjt.learning.likelihood import CaseSums
from tensorjt.learning.objective import Objective
from tensorjt.model.tables import Floats, log


def em(objective: Objective, cases: CaseSums, start: Floats, history: History) -> None:
    """Set each row in proportion to its expected counts, until that no longer helps."""
    entries, point = objective.entries, objective.at(start, cases)
    while True:
        totals = entries.row_sums(point.gradient)
        learned = entries.free & (totals > 0)
        logs = point.logs.copy()
        shares = point.gradient[learned] / totals[learned]
        # A denormal has lost its digits already, and most model formats cannot hold one.
        logs[learned] = log(np.where(shares < np.finfo(float).smallest_normal, 0, shares))
        if (lost := learned & (logs == -np.inf)).any():  # With a prior, no new zero appears.
            logs[lost] = objective.log_prior_counts[lost] - np.log(totals[lost])
        point = objective.at(logs, cases)
        is_last = history.add(point)
        history.converged |= cases.is_counted
        if is_last or history.converged:
            return
