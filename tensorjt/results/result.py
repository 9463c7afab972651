"""What all results have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensorjt.cases import Batch
from tensorjt.errors import EvidenceError, NotInResultError
from tensorjt.model.labels import Labels
from tensorjt.results.display import Grid
from tensorjt.results.layout import ResultLayout

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.console import RenderableType

Variables = Mapping[str, tuple[str, ...]]


class Deferred:
    """An array that is computed when it is first read, or when it is pickled."""

    def __init__(self, source: Callable[[], NDArray[Any]] | NDArray[Any]) -> None:
        self._source = source

    def __call__(self) -> NDArray[Any]:
        source = self._source
        self._source = values = source() if callable(source) else source
        return values

    def __reduce__(self) -> tuple[object, ...]:
        return Deferred, (self(),)


class Result(ABC):
    """The answer to a query, for one case or for many."""

    def __init__(self, variables: Variables, batch: Batch) -> None:
        self.variables = variables
        self.batch = batch

    @property
    def carried(self) -> list[Hashable]:
        """The names of the input's columns that `to_frame` copies."""
        return self.batch.source.carried

    @abstractmethod
    def layout(self) -> ResultLayout:
        """The result as columns that belong to no library yet."""

    @abstractmethod
    def grid(self, limit: int | None = None) -> Grid:
        """The result as text for people, with at most `limit` rows."""

    def to_frame(self) -> Any:
        """A table of the input's kind, with its index; else pandas if installed, else Arrow."""
        from tensorjt.results.frames import to_frame

        return to_frame(self.layout())

    def to_arrow(self) -> "pa.Table":
        """The same table in Arrow, whatever the input was."""
        from tensorjt.results.frames import to_arrow

        return to_arrow(self.layout())

    def _per_case(self, values: NDArray[Any]) -> Any:
        """Drop the case axis if the user gave one case; a lone number becomes a float."""
        if not self.batch.single:
            return values
        return values[0] if values.ndim > 1 else float(values[0])

    def _title(self) -> str:
        cases = "" if self.batch.single else f" for {counted(len(self.batch), 'case')}"
        return f"{type(self).__name__} of {counted(len(self.variables), 'variable')}{cases}"

    def _preview(self) -> Grid:
        return self.grid(40 if self.batch.single else 10)

    def __repr__(self) -> str:
        return self._preview().text()

    def _repr_html_(self) -> str:
        return self._preview().html()

    def __rich__(self) -> "RenderableType":
        return self._preview().rich()


class ByVariable(Mapping[str, NDArray[Any]]):
    """Arrays by variable, each made when it is asked for. Names match as they do in evidence."""

    variables: Variables

    @cached_property
    def _names(self) -> Labels:
        return Labels(list(self.variables), "variable in this result")

    @abstractmethod
    def _array(self, position: int, name: str) -> NDArray[Any]: ...

    def name_of(self, written: object) -> str:
        """The name as the model spells it."""
        try:
            return self._names.labels[self._names.position(written)]
        except EvidenceError as error:
            raise NotInResultError(str(error)) from None

    def __getitem__(self, written: object) -> NDArray[Any]:
        positions = self._names.exact
        name = written if type(written) is str and written in positions else self.name_of(written)
        return self._array(positions[name], name)

    def __contains__(self, name: object) -> bool:
        return len(self._names.candidates(name)) == 1

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same arrays. A plain mapping would ask an array for its truth."""
        if not isinstance(other, Mapping):
            return NotImplemented
        return set(self) == set(other) and all(np.array_equal(self[k], other[k]) for k in self)


def counted(count: int, noun: str) -> str:
    """A count and its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
