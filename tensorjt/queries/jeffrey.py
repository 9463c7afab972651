"""Jeffrey evidence: the likelihoods that give some variables the posteriors asked for."""

from dataclasses import replace

import numpy as np

from tensorjt.cases import Batch
from tensorjt.errors import EvidenceError
from tensorjt.model.tables import Floats, log
from tensorjt.plan.query import Query
from tensorjt.plan.tables import Ints
from tensorjt.queries.core import Core
from tensorjt.queries.variants import copies

_MAX_ROUNDS = 2000
_TOLERANCE = {"float64": 1e-12, "float32": 1e-5}


def with_likelihoods(core: Core, batch: Batch) -> Batch:
    """The batch with its fixed marginals as virtual evidence, by iterative proportional fitting.

    Each update leaves Z as it was, so `log_evidence` remains that of the other findings. A case
    that asks for a state which they rule out becomes impossible.
    """
    if not batch.jeffrey:
        return batch
    variables = tuple(batch.jeffrey)
    ends = np.cumsum([core.graph.cards[variable] for variable in variables])
    columns = {
        v: slice(end - core.graph.cards[v], end) for v, end in zip(variables, ends, strict=True)
    }
    weights: dict[int, Floats] = dict(batch.log_likelihoods)
    fitted = replace(batch, log_likelihoods=weights, jeffrey={})
    settled = 0
    for turn in range(_MAX_ROUNDS * len(variables)):
        variable = variables[turn % len(variables)]
        log_z, posterior = core.posteriors(Query(variables=variables), fitted, int(ends[-1]))
        wanted, actual = batch.jeffrey[variable], np.nan_to_num(posterior[:, columns[variable]])
        logs = log(actual.astype(float))
        # A posterior is right to within rounding of 1, which says little of a tiny one.
        is_tiny = (actual < np.sqrt(np.finfo(actual.dtype).eps)) & (wanted > 0)
        cases, states = np.nonzero(is_tiny & (log_z > -np.inf)[:, None])
        if len(cases):
            logs[cases, states] = _log_weights(core, fitted, variable, cases, states) - log_z[cases]
        is_reachable = ((logs > -np.inf) | (wanted == 0)).all(axis=1, keepdims=True)
        ratio = log(wanted) - np.where(logs > -np.inf, logs, 0)
        weights[variable] = weights.get(variable, 0) + np.where(is_reachable, ratio, -np.inf)
        miss = np.where(is_reachable, np.abs(actual - wanted), 0).max(axis=1)
        settled = settled + 1 if miss.max(initial=0) <= _TOLERANCE[core.options.dtype] else 1
        if settled == len(variables):
            return fitted
    names = ", ".join(repr(core.names[variable]) for variable in variables)
    row = "" if batch.single else f" in row {batch.source.first_row + int(miss.argmax())}"
    raise EvidenceError(
        f"No posterior has all the marginals fixed for {names}{row}: after {_MAX_ROUNDS} rounds "
        f"one is still off by {miss.max():.2g}. They contradict the model's zeros; relax one."
    )


def _log_weights(core: Core, batch: Batch, variable: int, cases: Ints, states: Ints) -> Floats:
    """ln Z of some cases, each with `variable` held to one state."""
    chosen = copies(batch, cases)
    held = np.where(np.arange(core.graph.cards[variable]) == states[:, None], 0, -np.inf)
    weights = {**chosen.log_likelihoods, variable: chosen.log_likelihoods.get(variable, 0) + held}
    return core.log_partition(replace(chosen, log_likelihoods=weights))
