"""Parquet."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tensorjt.results.frames import to_arrow
from tensorjt.results.layout import Layout
from tensorjt.results.writers.base import Writer


class ParquetWriter(Writer):
    """A row group for each piece."""

    _file: Any = None

    def _write(self, layout: Layout) -> None:
        table = to_arrow(layout)
        if self._file is None:
            # Probabilities hardly repeat or compress, and trying takes longer than inferring them.
            others = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
            self._file = pq.ParquetWriter(
                self.stream,
                table.schema,
                use_dictionary=others,
                write_statistics=others,
                compression=dict.fromkeys(others, "snappy") or "none",
            )
        self._file.write_table(table)

    def close(self, complete: bool) -> None:
        """Write the footer."""
        if self._file is not None:
            self._file.close()
