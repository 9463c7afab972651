"""Parquet."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tensorjt.results.frames import to_arrow
from tensorjt.results.layout import ResultLayout
from tensorjt.results.writers.base import Writer


class ParquetWriter(Writer):
    """A row group for each piece."""

    keeps_types = True
    _file: Any = None

    def _write(self, layout: ResultLayout) -> None:
        table = to_arrow(layout)
        if self._file is None:
            # Probabilities are never null and hardly repeat or compress. Finding that out takes
            # longer than inferring them.
            plain = [
                isinstance(c, np.ndarray) and c.dtype.kind == "f" for c in layout.columns.values()
            ]
            schema = pa.schema(
                field.with_nullable(not is_plain)
                for field, is_plain in zip(table.schema, plain, strict=True)
            )
            others = [field.name for field in schema if field.nullable]
            self._file = pq.ParquetWriter(
                self.stream,
                schema,
                use_dictionary=others,
                write_statistics=others,
                compression=dict.fromkeys(others, "snappy") or "none",
                write_batch_size=2**16,
            )
        self._file.write_table(pa.Table.from_arrays(table.columns, schema=self._file.schema))

    def close(self, complete: bool) -> None:
        """Write the footer."""
        if self._file is not None:
            self._file.close()
