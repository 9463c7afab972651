"""The arguments of `jt.jax` as arrays that `jit` accepts, or an error that names them."""

import reprlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tensorjt.cases import Codes
from tensorjt.errors import EvidenceError, ModelError
from tensorjt.graph import Scope
from tensorjt.lowering.semirings import Array
from tensorjt.model.labelled import has_labels
from tensorjt.model.labels import repeated
from tensorjt.queries.core import Core, Names

Arrays = Mapping[str, Array]
ByVariable = Mapping[Any, Array]

jax.tree_util.register_pytree_node(
    Codes, lambda c: ((c.array,), None), lambda _, leaves: Codes(*leaves)
)


class Key(NamedTuple):
    """A key of `log_potentials` or `potentials`."""

    variables: Scope
    shape: Scope
    """That of its array, but for the cases."""
    place: str
    """How an error names it."""


def real_arrays(given: object, argument: str) -> dict[str, Array]:
    """A dict of leaves that `jit` will accept."""
    return {str(name): array for name, array in _real_items(given, argument)}


def by_variables(core: Core, given: object, argument: str) -> dict[Key, Array]:
    """Arrays that are each for one variable or, under a tuple of names, for a stack of them."""
    arrays = {}
    for name, array in _real_items({} if given is None else given, argument):
        # A variable may itself be called by a tuple.
        if isinstance(name, tuple) and str(name) not in core.model.variables:
            place = f"{argument}[{reprlib.repr(name)}]"
            arrays[Key(*stack(core, name, place), place)] = array
        else:
            (variable,) = core.numbers(str(name))
            arrays[Key((variable,), (core.graph.cards[variable],), f"{argument}[{name!r}]")] = array
    named = [variable for key in arrays for variable in key.variables]
    if len(set(named)) < len(named):
        twice = repeated(core.names[variable] for variable in named)
        raise EvidenceError(f"{argument} has the variable {twice!r} twice; name it once.")
    return arrays


def stack(core: Core, names: Names, place: str) -> tuple[Scope, Scope]:
    """Variables that have one number of states, and the shape (variables, states)."""
    if isinstance(names, set | frozenset):
        raise EvidenceError(f"{place} needs its variables in order: pass a tuple, not a set.")
    variables, cards = core.numbers(names), core.graph.cards
    if not variables:
        raise EvidenceError(f"{place} needs at least one variable.")
    first = variables[0]
    for other in variables:
        if cards[other] != cards[first]:
            raise EvidenceError(
                f"{place} needs variables with one number of states, but {core.names[first]!r} has "
                f"{cards[first]} and {core.names[other]!r} has {cards[other]}. Stack them apart."
            )
    return variables, (len(variables), cards[first])


def _real_items(given: object, argument: str) -> Iterator[tuple[Any, Array]]:
    if not isinstance(given, Mapping):
        raise ModelError(f"{argument} must be a dict of arrays by name, not {given!r:.60}.")
    for name, value in given.items():
        if has_labels(value):
            raise ModelError(
                f"{argument}[{name!r:.60}] has labels, "
                "but goes by the order of the states. Put it in that order, and call .to_numpy()."
            )
        array = _array(value, float, jnp.floating, jnp.integer, jnp.bool_)
        if array is None:
            raise ModelError(f"{argument}[{name!r:.60}] must hold real numbers, not {value!r:.60}.")
        yield name, array


def code_array(given: Any) -> Array | None:
    """Codes that `jit` will accept, and leave as they are."""
    if given is None:
        return None
    if has_labels(given):
        raise EvidenceError("codes go by position, not by name. Pass jt.encode(evidence).")
    codes = _array(given.array if isinstance(given, Codes) else given, None, jnp.integer)
    if codes is None:
        raise EvidenceError(
            f"codes must be integers, as jt.encode(evidence) gives, or None, not {given!r:.60}."
        )
    if isinstance(codes, np.ndarray) and codes.itemsize > 4:
        return as_int32(codes, np)
    return codes


def as_int32(codes: Array, xp: Any) -> Array:
    """A plain cast would wrap a huge code around, perhaps into range."""
    if not np.can_cast(codes.dtype, np.int32):
        codes = xp.clip(codes, 0 if codes.dtype.kind == "u" else -2, 2**30)
    return codes.astype(np.int32)


def _array(value: Any, default: type | None, *kinds: type) -> Array | None:
    """An array of one of these kinds, or None. Plain numbers get the `default` dtype."""
    with suppress(TypeError, ValueError, OverflowError):
        if hasattr(value, "dtype"):
            value = value if isinstance(value, jax.Array) else np.asarray(value)
        else:
            value = jnp.asarray(value, default)
        if any(jnp.issubdtype(value.dtype, kind) for kind in kinds):
            return value
    return None
