"""What must hold between the tables of one network."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from tensorjt.errors import ModelError
from tensorjt.model.by_name import nearest_choices
from tensorjt.model.potentials import Piece, Potential, as_plain

Item = TypeVar("Item")


def all_of(items: Iterable[Item], kinds: tuple[type, ...], rule: str) -> tuple[Item, ...]:
    """The items, each of which must be of one of the kinds. `rule` begins the refusal."""
    given = tuple(items) if isinstance(items, Iterable) else (items,)
    for item in given:
        if not isinstance(item, kinds):
            raise ModelError(f"{rule} {kinds[0].__name__} objects, not {item!r}.")
    return given


def check_shapes(variables: Mapping[str, Sequence[str]], factors: Iterable[Potential]) -> None:
    """Refuse a table on an unknown variable, or with the wrong number of states."""
    counts = {name: len(states) for name, states in variables.items()}
    for factor in factors:
        own = factor.shape
        for scope in factor.scopes:
            if (shape := tuple(map(counts.get, scope))) == own:
                continue
            if None in shape:
                name = scope[shape.index(None)]
                raise ModelError(
                    f"Table {factor.name!r} uses the variable {name!r}, which the network does "
                    f"not define. {nearest_choices(name, variables)}"
                )
            raise ModelError(
                f"Table {factor.name!r} has shape {own}, but its variables {scope} need {shape}."
            )


def check_ties(factors: Iterable[Potential]) -> None:
    """Refuse two different tables under one name."""
    first_use: dict[str | None, Piece] = {}
    for factor in factors:
        for piece in factor.parameters():
            first = first_use.setdefault(piece.name, piece)
            if first is not piece and _differ(first, piece):
                raise ModelError(
                    f"The tables named {piece.name!r} are one shared parameter, but the one on "
                    f"{factor.scopes[0]} differs. Make them equal or name them apart."
                )


def _differ(a: Piece, b: Piece) -> bool:
    if a.values.shape != b.values.shape or a.is_stacked != b.is_stacked:
        return True
    if a.is_log == b.is_log:
        return a.values is not b.values and not np.array_equal(a.values, b.values)
    plain = as_plain(a.values, a.is_log), as_plain(b.values, b.is_log)
    return not np.allclose(*plain, rtol=1e-12, atol=0)
