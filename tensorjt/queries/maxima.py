"""The k most probable assignments.

After the inward pass, the best completion of any partial assignment is known exactly. So a beam
of width k that walks back from the root never drops one of the k best.
"""

import math
from collections.abc import Sequence

import numpy as np

from tensorjt.cases import Batch
from tensorjt.execute.runner import code_type
from tensorjt.execute.traceback import MAX_WEIGHTS, TIE, Choice, Picker, Walk
from tensorjt.graph import Scope
from tensorjt.model.tables import Floats
from tensorjt.plan.query import Query
from tensorjt.plan.tables import Ints, Tables
from tensorjt.queries.posteriors import mixture
from tensorjt.runtime.batches import Block, sweep
from tensorjt.runtime.log_weights import LogWeights
from tensorjt.runtime.planner import Planner

_SMALL_JOINT = 256


def most_probable(
    planner: Planner, tables: Tables, variables: Scope, batch: Batch, k: int
) -> tuple[LogWeights, Ints]:
    """Log-scores on axes (k, cases), best first, and codes on axes (variables, k, cases).

    Where there is no such assignment, the score is -inf and the codes are -1.
    """
    cards = tables.graph.cards
    size = math.prod(cards[variable] for variable in variables)
    is_small = size <= min(_SMALL_JOINT, planner.options.budget // 16)
    if (
        k == 1
        and is_small
        and 0 < len(variables) < len(cards)
        and planner.options.dtype == "float64"
    ):
        return _peak_of_joint(planner, tables, variables, batch)
    gaps = np.empty((k, len(batch)))
    codes: Ints = np.empty((len(variables), k, len(batch)), code_type(tables))

    def read(block: Block) -> None:
        choices, count = block.executable.choices, len(block.log_z)
        size = count if block.runner.decodes else _cases_at_a_time(block, k)
        best: tuple[Floats, Ints] | None = None
        for outcome in block:
            scores = np.empty((k, count))
            found: Ints = np.empty((len(variables), k, count), code_type(tables))
            for start in range(0, count, size):
                cases = np.arange(start, min(start + size, count))
                walk, piece = (
                    Walk(
                        block.runner.semiring,
                        outcome.values,
                        block.runner.row_of,
                        np.tile(cases, k),
                    ),
                    slice(start, start + size),
                )
                lost: Floats | float = 0.0
                if block.runner.decodes:
                    walk.states = dict(enumerate(outcome.values.astype(np.int32)))
                elif k > 1:
                    lost = _beam(walk, choices, k)
                else:
                    for choice in choices:
                        walk.pick(choice, Picker(np).best(walk.weights(choice)))
                scores[:, piece] = outcome.log_z[piece] - lost
                for position, variable in enumerate(variables):
                    own = walk.codes(outcome.part.problem, variable)
                    found[position, :, piece] = np.reshape(own, (k, -1)) if np.ndim(own) else own
            best = (scores, found) if best is None else _merged(best, (scores, found))
        assert best is not None
        gaps[:, block.rows] = np.where(best[0] > -np.inf, best[0] - block.log_z, -np.inf)
        codes[:, :, block.rows] = best[1]

    best = sweep(planner, tables, Query("maximum", variables, ranked=k > 1), batch, read)
    scores = best.rest + gaps
    if scores.min(initial=0) == -np.inf:
        codes[:, scores == -np.inf] = -1
    return LogWeights(best.scale, scores), codes


def _peak_of_joint(
    planner: Planner, tables: Tables, variables: Scope, batch: Batch
) -> tuple[LogWeights, Ints]:
    """Sums alone need no logarithms, and so take a fraction of the time. In float32 their rounding
    would decide ties."""
    peaks, best = np.empty(len(batch)), np.empty(len(batch), int)

    def read(block: Block) -> None:
        positions, values = mixture(block)
        joint = np.zeros((block.executable.program.result_size, values.shape[1]))
        joint[positions] = values
        peaks[block.rows] = peak = joint.max(axis=0)
        best[block.rows] = (joint >= peak * (1 - TIE)).argmax(axis=0)

    log_z = sweep(planner, tables, Query("joint", variables), batch, read)
    possible = log_z.rest > -np.inf
    states = np.unravel_index(best, [tables.graph.cards[variable] for variable in variables])
    codes = np.where(possible, states, -1).astype(code_type(tables))
    scores = log_z.rest + np.log(np.where(possible, peaks, 1))
    return LogWeights(log_z.scale, scores[None]), codes[:, None]


def _cases_at_a_time(block: Block, k: int) -> int:
    """A walker holds a few temporaries for each option, and its past choices."""
    executable = block.executable
    options = max((choice.options for choice in executable.choices), default=1)
    entries = k * (8 * options + 3 * len(executable.choices) + len(executable.problem.cards))
    fits = block.runner.budget // (2 * block.runner.workers * entries)
    return max(min(MAX_WEIGHTS // (k * options), fits), 1)


def _beam(walk: Walk, choices: Sequence[Choice], k: int) -> Floats:
    """Walkers are on axes (k, cases). Return how far each falls short of its case's best."""
    count = len(walk.cases) // k
    columns = np.arange(count)
    lost = np.full((k, count), np.inf)
    lost[0] = 0
    last_use = {v: index for index, choice in enumerate(choices) for v in choice.given}
    history = []
    for index, choice in enumerate(choices):
        weights = walk.weights(choice)
        behind = np.where(weights > -np.inf, weights.max(axis=0) - weights, np.inf)
        candidates = (behind.reshape(-1, k, count) + lost).reshape(-1, count)
        chosen = _least(candidates, k)
        lost = candidates[chosen, columns]
        options, parents = np.divmod(chosen, k)
        parents = (parents * count + columns).ravel()
        # Only the states that are still needed follow their walkers now, or this is quadratic.
        walk.states = {v: s[parents] for v, s in walk.states.items() if last_use.get(v, 0) > index}
        walk.pick(choice, options.ravel())
        history.append((choice, options.ravel(), parents))
    walkers = np.arange(k * count)
    for choice, options, parents in reversed(history):
        walk.pick(choice, options[walkers])
        walkers = parents[walkers]
    return lost


def _least(values: Floats, k: int) -> Ints:
    # Large values would overflow, and are multiples of TIE already.
    rounded = np.where(values < 2**20, np.round(values / TIE) * TIE, values)
    return np.argsort(rounded, axis=0, kind="stable")[:k]


def _merged(first: tuple[Floats, Ints], second: tuple[Floats, Ints]) -> tuple[Floats, Ints]:
    scores = np.concatenate([first[0], second[0]])
    codes = np.concatenate([first[1], second[1]], axis=1)
    chosen, columns = _least(scores.max(axis=0) - scores, len(first[0])), np.arange(scores.shape[1])
    return scores[chosen, columns], codes[:, chosen, columns]
