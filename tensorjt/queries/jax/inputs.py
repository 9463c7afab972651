"""From the arguments of `jt.jax` to the two arrays that the traced programs take."""

from collections.abc import Mapping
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
from tensorjt.queries.core import Core
from tensorjt.runtime.traced import state_owners

Arrays = Mapping[str, Array]

jax.tree_util.register_pytree_node(
    Codes, lambda c: ((c.array,), None), lambda _, leaves: Codes(*leaves)
)


def real_arrays(given: object, argument: str) -> dict[str, Array]:
    """A dict of leaves that `jit` will accept."""
    if not isinstance(given, Mapping):
        raise ModelError(f"{argument} must be a dict of arrays by name, not {given!r:.60}.")
    arrays = {}
    for name, value in given.items():
        if has_labels(value):
            raise ModelError(
                f"{argument}[{name!r}] has labels, "
                "but goes by the order of the states. Put it in that order, and call .to_numpy()."
            )
        arrays[str(name)] = array = _array(value, float, jnp.floating, jnp.integer, jnp.bool_)
        if array is None:
            raise ModelError(f"{argument}[{name!r}] must hold real numbers, not {value!r:.60}.")
    return arrays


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
    if isinstance(codes, np.ndarray) and codes.itemsize > 2:
        # JAX would wrap a huge code around, perhaps into range.
        return np.where((codes < -1) | (codes > 2**30), 2**30, codes).astype(np.int32)
    return codes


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


class Inputs(NamedTuple):
    """Cases are on the last axis, which has length 1 where they do not differ."""

    per_case: Scope
    """The tables that came with a case axis."""
    shared: Array
    model: Array
    """The log-potential of each state, then the entries of the `per_case` tables."""
    codes: Array
    """On axes (variables, cases)."""
    length: int | None
    """The number of cases, or None if no argument has a case axis."""
    cards: list[int]

    @classmethod
    def of(
        cls, core: Core, params: Arrays, codes: Array | None, log_potentials: Mapping[int, Array]
    ) -> "Inputs":
        """Check the arguments' shapes, and lay them out."""
        graph, cards = core.graph, core.graph.cards[: core.graph.visible]
        for name in graph.parameters.keys() - params.keys():
            raise ModelError(f"params has no table {name!r}; start from jt.params, which has all.")
        dtype = jnp.result_type(*(params.values() or log_potentials.values() or [float]))
        if dtype not in (np.float32, np.float64):
            raise ModelError(f"params must be float32 or float64, not {dtype}.")
        counts: dict[int, str] = {}

        def rows(array: Array, shape: Scope, place: str) -> Array:
            """Entries on axes (cases or 1, entries)."""
            if array.ndim == len(shape) + 1 and array.shape[1:] == shape:
                counts.setdefault(len(array), place)
                return array.reshape(len(array), int(np.prod(shape)))
            if array.shape != shape:
                raise EvidenceError(
                    f"{place} has shape {array.shape}, but needs ([cases,] *{shape})."
                )
            return array.reshape(1, -1)

        tables = []
        named = graph.table_names
        per_case: list[int] = []
        own = []
        for table, logs in enumerate(graph.log_tables):
            run, logs = graph.parameters[named[table]] if table in named else ([table], logs)
            if table != run[0]:
                continue
            given = params[named[table]] if table in named else logs
            flat = rows(jnp.asarray(given, dtype), logs.shape, f"params[{named.get(table)!r}]")
            if given.ndim > logs.ndim:
                per_case += run
                own.append(flat)
            else:
                tables.append(flat[0])
        scores = [np.zeros((1, card), dtype) for card in cards]
        for variable, given in log_potentials.items():
            place = f"log_potentials[{core.names[variable]!r}]"
            scores[variable] = rows(given.astype(dtype), (cards[variable],), place)
        parts = [*(scores if log_potentials else [np.zeros((1, sum(cards)), dtype)]), *own]
        if codes is None:
            codes = np.full(len(cards), -1)
        codes = rows(codes, (len(cards),), "codes").T
        if len(counts) > 1:
            listed = " and ".join(f"{place} has {count}" for count, place in counts.items())
            raise EvidenceError(f"The arguments disagree on the number of cases: {listed}.")
        (length,) = np.broadcast_shapes(*(part.shape[:1] for part in parts))
        model = jnp.concatenate([jnp.broadcast_to(p, (length, p.shape[1])) for p in parts], axis=1)
        shared = jnp.concatenate([np.zeros(0, dtype), *tables])
        return cls(tuple(per_case), shared, model.T, codes, next(iter(counts), None), cards)

    @property
    def is_valid(self) -> Array:
        """For each case, whether all its codes are in range."""
        codes = self.codes.astype(int)
        return (
            (codes >= -1) & (codes < np.array(self.cards, np.int32)[:, None].astype(codes.dtype))
        ).all(axis=0)

    def cases(self) -> Array:
        """`model`, without the states that the codes rule out."""
        variables, states = state_owners(self.cards)
        seen = jnp.asarray(self.codes).astype(np.int32)[variables]
        allowed = (seen == states.astype(np.int32)[:, None]) | (seen < 0)
        tables = ((0, len(self.model) - len(variables)), (0, 0))
        return jnp.where(jnp.pad(allowed, tables, constant_values=True), self.model, -np.inf)

    def unbatched(self, array: Array) -> Array:
        """Drop the first axis if the caller gave no case axis."""
        return array[0] if self.length is None else array
