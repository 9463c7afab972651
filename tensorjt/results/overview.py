"""A network as a table for people to read."""

from collections.abc import Sequence
from itertools import islice

from tensorjt.model import BayesianNetwork, Network
from tensorjt.results.display import Grid

_MOST_ROWS = 40
_MOST_NAMES = 8


def overview(model: Network) -> Grid:
    """A row for each of the first variables, with its states and any parents."""
    header = ["variable", "states"]
    rows = [[name, listed(states)] for name, states in islice(model.variables.items(), _MOST_ROWS)]
    if isinstance(model, BayesianNetwork):
        header.append("parents")
        rows = [[name, states, listed(model.parents[name])] for name, states in rows]
    return Grid(repr(model), header, rows, len(model.variables) - len(rows))


def listed(names: Sequence[str]) -> str:
    """The first few of some names."""
    return ", ".join([*names[:_MOST_NAMES], *["..."] * (len(names) > _MOST_NAMES)])
