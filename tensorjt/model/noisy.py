"""Noisy-MAX and noisy-OR tables, whose size is linear in the number of parents."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tensorjt.errors import ModelError, TooLargeError
from tensorjt.model.labelled import AxisLabels, Labelled, in_state_order, split_labels
from tensorjt.model.labels import States, state_labels
from tensorjt.model.potentials import Floats, Helper, Node, Piece
from tensorjt.model.tables import checked_values, normalised_rows, variable_names

MAX_EXPANDED_ENTRIES = 2**26
MAX_STATES = 256
"""Combining two draws takes a table with the cube of this."""


def _by_parent(given: Mapping[str, ArrayLike], variable: str) -> Mapping[str, ArrayLike]:
    if not isinstance(given, Mapping):
        raise ModelError(
            f"The noisy table of {variable!r} needs a dict with a key for each parent."
        )
    return given


def _exponentiated(logs: Any, part: Piece) -> Any:
    place = f"The log-table {part.name!r}"
    array, axes = split_labels(logs, list(map(str, part.scopes[0])), place)
    return Labelled(np.exp(checked_values(array, True, place)), axes)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class NoisyMax(Node):
    """A variable that takes the strongest of the states drawn by each parent and by a leak.

    `links[parent]` has axes (parent, variable): the state drawn by that parent alone. `leak` is
    the distribution of the state drawn when no parent acts. The last state is the strongest, or
    with `descending=True` the first.
    """

    links: tuple[Floats, ...]
    leak: Floats
    descending: bool
    axis_labels: tuple[AxisLabels, ...] = ()
    """The labels that came with each link's rows, until a network has matched them."""

    def __init__(
        self,
        variable: str,
        states: States,
        links: Mapping[str, ArrayLike],
        leak: ArrayLike | None = None,
        *,
        descending: bool = False,
        name: str | None = None,
    ) -> None:
        variable = str(variable)
        labels = state_labels(variable, states)
        if len(labels) > MAX_STATES:
            raise TooLargeError(
                f"The noisy table of {variable!r} has {len(labels):,} states; the limit is "
                f"{MAX_STATES}."
            )
        links = _by_parent(links, variable)

        parents = variable_names((*links, variable), f"The table of {variable!r}")[:-1]

        def rows(given: ArrayLike, scope: tuple[str, ...], part: str) -> Labelled:
            place = f"The {part} of {variable!r}"
            array, axes = split_labels(given, scope, place)
            values = checked_values(array, False, place)
            values = in_state_order(values, axes, scope, {variable: labels}, place)
            if values.ndim != len(scope) or values.shape[-1] != len(labels):
                expected = f"({'parent states, ' * (len(scope) - 1)}{len(labels)})"
                raise ModelError(f"{place} has shape {values.shape}, but needs {expected}.")
            return Labelled(normalised_rows(values, False, place), axes)

        if leak is None:
            leak = np.eye(len(labels))[-1 if descending else 0]
        checked = [
            rows(link, (parent, variable), f"link from {parent!r}")
            for parent, link in zip(parents, links.values(), strict=True)
        ]
        vars(self).update(
            variable=variable,
            states=labels,
            parents=parents,
            links=tuple(link.array for link in checked),
            leak=rows(leak, (variable,), "leak").array,
            descending=bool(descending),
            name=variable if name is None else str(name),
        )
        if any(link.axes for link in checked):
            vars(self).update(axis_labels=tuple(axes[0] if axes else None for _, axes in checked))

    def matched(self, states: Mapping[str, Sequence[str]]) -> Self:
        """The node with its labelled links in the order of the parents' states."""
        if not self.axis_labels:
            return self
        links = tuple(
            in_state_order(link, [labels], [parent], states, f"A link of {self.variable!r}")
            for link, labels, parent in zip(self.links, self.axis_labels, self.parents, strict=True)
        )
        node = copy.copy(self)
        vars(node).update(links=links, axis_labels=())
        return node

    @property  # type: ignore[misc]  # Not stored, as released pickles do not have it.
    def variables(self) -> tuple[str, ...]:
        """The axes of the full table."""
        return (*self.parents, self.variable)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the full table."""
        return (*map(len, self.links), len(self.states))

    @property
    def parts(self) -> dict[str, Floats]:
        """The learnable tables by name: `name[0]`, `name[1]`, ... and last `name[leak]`."""
        links = {f"{self.name}[{index}]": link for index, link in enumerate(self.links)}
        return {**links, f"{self.name}[leak]": self.leak}

    @property
    def stronger(self) -> Floats:
        """The deterministic table, on axes (a, b, c), of c being the stronger of a and b."""
        states = np.arange(len(self.states))
        pick = np.minimum if self.descending else np.maximum
        return np.asarray(np.eye(len(states))[pick.outer(states, states)])

    @property
    def table(self) -> Floats:
        """The equivalent full table, with axes (*parents, variable)."""
        entries = math.prod(self.shape)
        if entries > MAX_EXPANDED_ENTRIES:
            raise TooLargeError(
                f"The full table of {self.variable!r} would have 2^{math.log2(entries):.0f} "
                "entries. Use its links and leak, and save it as JSON."
            )
        table = self.leak
        for link in self.links:
            table = np.tensordot(table, np.einsum("pb,abc->apc", link, self.stronger), 1)
        return table

    def factorise(self) -> Iterator[Piece]:
        """The leak, and for each parent its draw and the strongest draw so far."""

        # A running maximum has no negative entries. The smaller decomposition by cumulative
        # differences has them, and loses small probabilities to cancellation.
        def helper() -> Helper:
            return Helper(self.variable, self.states)

        *links, (leak_name, leak) = self.parts.items()
        stronger = self.stronger
        running = helper() if links else self.variable
        yield Piece(leak_name, [(running,)], leak)
        for parent, (name, link) in zip(self.parents, links, strict=True):
            drawn, previous = helper(), running
            running = self.variable if parent == self.parents[-1] else helper()
            yield Piece(name, [(parent, drawn)], link)
            yield Piece(None, [(previous, drawn, running)], stronger)

    def parameters(self) -> Iterator[Piece]:
        """The links and then the leak, each as if it gave the variable itself."""
        scopes = [*((parent, self.variable) for parent in self.parents), (self.variable,)]
        for (name, values), scope in zip(self.parts.items(), scopes, strict=True):
            yield Piece(name, [scope], values)

    def with_logs(self, log_tables: Mapping[Any, Any]) -> "NoisyMax":
        """The node with those of its `parts` replaced that `log_tables` names."""
        *links, leak = (
            _exponentiated(log_tables[part.name], part) if part.name in log_tables else part.values
            for part in self.parameters()
        )
        by_parent = dict(zip(self.parents, links, strict=True))
        return NoisyMax(
            self.variable, self.states, by_parent, leak, descending=self.descending, name=self.name
        )

    def __repr__(self) -> str:
        return f"NoisyMax({self.variable!r}, {list(self.states)}, parents={list(self.parents)})"


class NoisyOr(NoisyMax):
    """A variable with the states (off, on), which each parent turns on independently.

    `causes[parent]` is the chance that the second of the parent's two states turns it on, or a
    list with one chance for each state. `leak` is the chance that it is on with no cause.
    """

    def __init__(
        self,
        variable: str,
        states: States,
        causes: Mapping[str, ArrayLike],
        leak: float = 0.0,
        *,
        name: str | None = None,
    ) -> None:
        def off_and_on(given: ArrayLike, part: str) -> Floats:
            place = f"The {part} of {variable!r}"
            chance = checked_values(given, False, place)
            if (chance > 1).any():
                raise ModelError(f"{place} is {chance}, but a chance is at most 1.")
            return np.stack([1 - chance, chance], axis=-1)

        links: dict[str, Any] = {}
        for parent, given in _by_parent(causes, variable).items():
            chance, axes = split_labels(given, [str(parent)], f"A cause of {variable!r}")
            link = off_and_on(chance, f"cause {parent!r}")
            link = link if link.ndim > 1 else np.stack([[1.0, 0.0], link])
            links[parent] = Labelled(link, (*axes, None) if axes else ())
        super().__init__(variable, states, links, off_and_on(leak, "leak"), name=name)
