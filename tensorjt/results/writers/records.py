"""JSON."""

import json
import math
from collections.abc import Mapping
from itertools import chain
from typing import Any

from tensorjt.results.layout import ResultLayout
from tensorjt.results.writers.base import Writer

_SLICE_BYTES = 2**22
_ENCODER = json.JSONEncoder(allow_nan=False, default=str)


class JsonWriter(Writer):
    """An array with an object for each row."""

    _has_rows = False

    def _write(self, layout: ResultLayout) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        from tensorjt.cases.arrow import from_texts
        from tensorjt.results.frames import to_arrow

        table = to_arrow(layout)
        first, *others = (f"{as_json(name)}: " for name in table.column_names)
        *keys, end, nothing = from_texts([",\n{" + first, *(f", {key}" for key in others), "}", ""])
        for batch in table.to_batches(1 + len(table) * _SLICE_BYTES // (1 + table.nbytes)):
            cells = chain.from_iterable(zip(keys, map(_texts, batch.columns), strict=True))
            lines = pc.binary_join_element_wise(
                *cells, end, nothing, null_handling="replace", null_replacement="null"
            )
            if text := b"".join(lines.cast(pa.binary()).to_pylist()):
                self.stream.write(text if self._has_rows else b"[" + text[1:])
                self._has_rows = True

    def close(self, complete: bool) -> None:
        """End the array."""
        if complete:
            self.stream.write(b"\n]\n" if self._has_rows else b"[]\n")


def _texts(column: Any) -> Any:
    """Each cell of an Arrow array as JSON, or null. Python would print floats far more slowly."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from tensorjt.cases import arrow

    if pa.types.is_dictionary(column.type):
        return _texts(column.dictionary).take(column.indices)
    if pa.types.is_integer(column.type):
        return column.cast(pa.string())
    if column.type not in (pa.float32(), pa.float64()):
        return arrow.from_texts(list(map(as_json, column.to_pylist())))
    finite = pc.if_else(pc.is_finite(column), column, pa.nulls(len(column), column.type))
    texts, is_whole = finite.cast(pa.string()), pc.equal(pc.floor(finite), finite)
    # Without its point, a reader that infers types would take the column for integers.
    pointed = pc.replace_substring_regex(texts.filter(is_whole), r"^-?\d+$", r"\0.0")
    return pc.replace_with_mask(texts, is_whole, pointed)


def as_json(record: Any) -> str:
    """Strict JSON, which has no infinity or NaN: they become null."""
    return _ENCODER.encode(_finite(record))


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    return list(map(_finite, value)) if isinstance(value, list) else value
