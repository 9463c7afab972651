"""The imaginary cases that each entry of a Bayesian network starts with."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import TypeAlias

import numpy as np

from tensorjt.errors import OptionError
from tensorjt.model.tables import Floats, log
from tensorjt.queries.core import Core
from tensorjt.queries.entries import Entries
from tensorjt.queries.parameters import frozen_tables

PriorWeight: TypeAlias = float | Mapping[str, float] | None


def check_amount(name: str, value: object) -> None:
    """Refuse what is not a number from 0 up."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise OptionError(f"{name} must be a number from 0 up, not {value!r}.")


def check_prior(weight: PriorWeight, pseudocount: float | None) -> None:
    """What can be refused before the model is known."""
    if weight is not None and pseudocount is not None:
        raise OptionError("prior_weight and pseudocount are two kinds of prior; give one.")
    if pseudocount is not None:
        check_amount("pseudocount", pseudocount)
    elif weight is not None:
        for each in weight.values() if isinstance(weight, Mapping) else [weight]:
            check_amount("prior_weight", each)


def log_prior_counts(
    core: Core, entries: Entries, weight: PriorWeight, pseudocount: float | None
) -> Floats:
    """As logarithms, because a model's own entries may be too small for a float."""
    if not entries.directed:
        if weight or pseudocount:
            name = "prior_weight" if weight else "pseudocount"
            raise OptionError(f"A Markov network's tables are not counts. Use l2, not {name}.")
        return np.full(len(entries.given), -np.inf)
    if pseudocount is not None:
        return np.where(entries.free, log(pseudocount), -np.inf)
    weights = np.ones(len(entries.given))
    if isinstance(weight, Mapping):
        for name, each in weight.items():
            for table in frozen_tables(core, [name]):
                weights[entries.spans[table]] = each
    elif weight is not None:
        weights[:] = weight
    return np.where(entries.free, log(weights) + entries.given, -np.inf)
