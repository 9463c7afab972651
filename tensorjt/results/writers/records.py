"""JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

from tensorjt.results.layout import Layout
from tensorjt.results.writers.base import Writer


class JsonWriter(Writer):
    """An array with an object for each row."""

    _separator = "[\n"

    def _write(self, layout: Layout) -> None:
        from tensorjt.results.frames import to_arrow

        for batch in to_arrow(layout).to_batches(1024):
            for record in batch.to_pylist():
                self.stream.write(f"{self._separator}{as_json(record)}".encode())
                self._separator = ",\n"

    def close(self, complete: bool) -> None:
        """End the array."""
        if complete:
            self.stream.write(b"\n]\n" if self._separator == ",\n" else b"[]\n")


def as_json(record: Mapping[str, Any]) -> str:
    """Strict JSON, which has no infinity or NaN: they become null."""
    return json.dumps(_finite(record), allow_nan=False, default=str)


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    return list(map(_finite, value)) if isinstance(value, list) else value
