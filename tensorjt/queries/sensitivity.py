"""The derivative of one posterior by every table entry, from two passes for each case.

With Y and N for the weight of the evidence with and without the state, p = Y / (Y + N) and
dp = (N dY - Y dN) / (Y + N)^2. Nothing is divided by an entry or by p, so zeros are no special
case, and every term stays a logarithm until the last subtraction.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensorjt.cases import Batch
from tensorjt.errors import EvidenceError
from tensorjt.lowering.semirings import Log
from tensorjt.model import Network
from tensorjt.model.labels import Labels
from tensorjt.model.potentials import Helper
from tensorjt.model.tables import Floats, log
from tensorjt.plan.program import Op
from tensorjt.plan.tables import CONSTANTS, Ints
from tensorjt.queries.core import Core
from tensorjt.queries.posteriors import log_slopes
from tensorjt.queries.variants import copies, evidence_entries, pieces
from tensorjt.results.sensitivities import DescribedTable, Sensitivities
from tensorjt.system.machine import cores, for_each

_LOG = Log(np)
_CACHED_ENTRIES = 2**15
_STEEPEST = 2.0**24
_ROUNDING = 16 * np.finfo(float).eps
"""The error of a logarithm that comes out of the passes, relative to its size."""


class _Rows(NamedTuple):
    """All the rows of one length, on axes (states, rows)."""

    positions: Ints
    logs: Floats
    rest: Floats
    """For each entry, the log-sum of the others in its row."""


def sensitivities(
    core: Core, target: int, state: object, batch: Batch
) -> tuple[Floats, Sensitivities]:
    """ln Z up to a constant, and the derivatives of P(target = state | evidence)."""
    ((name, labels),) = core.states((target,)).items()
    code = Labels(labels, f"state of {name!r}").position(state)
    for variable in batch.jeffrey:
        raise EvidenceError(
            f"Sensitivity cannot hold the marginal of {core.names[variable]!r} fixed while the "
            "tables vary. Give that finding as a Likelihood."
        )
    size = core.tables.starts[-1] - CONSTANTS
    core.check_result(len(batch) * size, 8)
    log_z, probability = np.empty(len(batch)), np.empty(len(batch))
    derivatives = np.empty((len(batch), size))
    rows = _rows_by_length(core) if core.graph.directed else []
    is_state = np.eye(1, len(labels), code)[0]
    log_masks = log([is_state, 1 - is_state])
    for piece in pieces(core, len(batch), 2 * (size + evidence_entries(batch))):
        cases = np.arange(piece.start, piece.stop)
        log_weights, slopes = _with_and_without(core, target, log_masks, batch, cases)
        log_z[piece] = np.logaddexp(*log_weights)
        total = _LOG.finite(log_z[piece])
        probability[piece] = np.exp(log_weights[0] - total)
        _combine(slopes, log_weights, total, rows, derivatives[piece])
    for group in rows:
        if len(group.positions) == 1:  # The only entry of a row cannot move.
            derivatives[:, group.positions] = 0
    derivatives[log_z == -np.inf] = probability[log_z == -np.inf] = np.nan
    event, parameters = f"{name}={labels[code]}", _described(core)
    return log_z, Sensitivities(event, probability, parameters, core.by_table(derivatives), batch)


def _with_and_without(
    core: Core, target: int, log_masks: Floats, batch: Batch, cases: Ints
) -> tuple[Floats, Floats]:
    """ln Z and its log-slopes under each of two masks on the target, on axes (2, cases, ...).

    All of a case's are less one constant.
    """
    both = copies(batch, np.tile(cases, 2))
    masks = both.log_likelihoods.get(target, 0) + np.repeat(log_masks, len(cases), axis=0)
    both = replace(both, log_likelihoods={**both.log_likelihoods, target: masks})
    with core.naming_variables():
        log_z, slopes = log_slopes(core.planner, core.tables, both, core.tables.log_scale)
        if (log_z := log_z.in_rows(2)).varies:
            _, slopes = log_slopes(core.planner, core.tables, both, np.tile(log_z.scale, 2))
            if core.graph.directed and slopes.max() > _STEEPEST:
                raise EvidenceError(
                    "The evidence rests on a table entry whose logarithm is about "
                    f"{-slopes.max():.3g}, too low for the derivatives in its row to be computed."
                )
    return log_z.rest, slopes.reshape(2, len(cases), slopes.shape[1])


def _combine(
    slopes: Floats, log_weights: Floats, log_z: Floats, rows: list[_Rows], derivatives: Floats
) -> None:
    """Fill in the derivatives, for a few cases at a time so that they stay in the cache."""
    step = max(_CACHED_ENTRIES // max(slopes.shape[-1], 1), 1)
    scales = (log_weights[::-1] - 2 * log_z)[..., None]

    def fill(start: int) -> None:
        cases = slice(start, start + step)
        scaled = np.add(slopes[:, cases], scales[:, cases], order="C")
        gain, loss = _LOG.pair(Op.ADD, scaled, _rest_of_rows(scaled, rows)[::-1])
        derivatives[cases] = _difference(gain, loss, log_z[cases, None])

    for_each(fill, range(0, len(log_z), step), cores())


def _rows_by_length(core: Core) -> list[_Rows]:
    logs = core.tables.logs[CONSTANTS:]
    groups = defaultdict(list)
    for table in core.by_table(np.arange(len(logs), dtype=float)).values():
        groups[table.shape[-1]].append(table.reshape(-1, table.shape[-1]))
    positions = (np.concatenate(tables).T.astype(int, order="C") for tables in groups.values())
    return [_Rows(each, logs[each], _sums_of_others(logs[each])) for each in positions]


def _rest_of_rows(slopes: Floats, rows: list[_Rows]) -> Floats:
    """For each entry, the mean log-slope of the rest of its row, weighted by what each gives up.

    They give in proportion to their values, or equally where they are all zero.
    """
    means = np.full_like(slopes, -np.inf)
    for positions, logs, rest in rows:
        if (others := len(positions) - 1) == 0:
            continue
        own, is_certain = slopes.take(positions, axis=-1), rest == -np.inf
        mean = _sums_of_others(own + logs) - _LOG.finite(rest)
        if (certain := is_certain.any(axis=0)).any():
            evenly = _sums_of_others(own.compress(certain, axis=-1)) - np.log(others)
            mean[..., is_certain] = evenly[..., is_certain[:, certain]]
        means[..., positions] = mean
    return means


def _sums_of_others(logs: Floats) -> Floats:
    """The log-sum of each row without each entry, on axes (..., states, rows).

    Taking an entry from the total cancels only if it is more than half of that.
    """
    peak = _LOG.finite(logs.max(axis=-2, keepdims=True))
    shares = np.exp(logs - peak)
    others = shares.sum(axis=-2, keepdims=True) - shares
    is_most = shares > others
    without_most = _LOG.total(Op.SUM, np.where(is_most, -np.inf, logs), (-2,))
    sums: Floats = np.where(is_most, without_most[..., None, :], _LOG.unshift(others, peak))
    return sums


def _difference(gain: Floats, loss: Floats, log_z: Floats) -> Floats:
    """exp(gain) - exp(loss), and zero where the two agree to rounding.

    Both are huge at the tiny entry behind a rare finding, even one that has no bearing on the
    target, and their rounding alone would then head the ranking.
    """
    larger = np.maximum(gain, loss)
    with np.errstate(all="ignore"):
        gap = gain - loss
        size = np.exp(larger + np.log(-np.expm1(-np.abs(gap))))
    is_resolved = np.abs(gap) > _ROUNDING * (1 + np.abs(larger) + np.abs(log_z))
    return np.where(is_resolved, np.copysign(size, gap), 0)


def _described(core: Core) -> dict[str, DescribedTable]:
    """Each named table, described by the first place where it is used."""
    model, described = core.model, {}
    for factor in model.factors:
        for piece in factor.parameters():
            if (name := str(piece.name)) not in described:
                scopes = [{str(v): _states(model, v) for v in scope} for scope in piece.scopes]
                described[name] = DescribedTable(scopes, model.tables[name], core.graph.directed)
    return described


def _states(model: Network, variable: str | Helper) -> tuple[str, ...]:
    return variable.states if isinstance(variable, Helper) else model.variables[variable]
