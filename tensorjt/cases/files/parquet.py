"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tensorjt.model.labels import Labels

_BLOCK_CELLS = 2**22
_BUFFER_BYTES = 2**16


def read(path: Path, names: Labels) -> Iterator[tuple[pa.Table, float]]:
    """Blocks of rows, each with the share of the file that has been read."""
    with pa.OSFile(str(path)) as source:
        metadata = pq.read_metadata(source)
        columns = metadata.schema.to_arrow_schema().names
        file = pq.ParquetFile(
            source,
            metadata=metadata,
            # Labels are usually stored as a dictionary, and so need never be spelt out.
            read_dictionary=[name for name in columns if names.candidates(name)],
            # Otherwise a whole row group is held at once, and it can be the whole file.
            pre_buffer=False,
            buffer_size=_BUFFER_BYTES,
        )
        yield pa.Table.from_batches([], file.schema_arrow), 0.0
        done = 0
        for batch in file.iter_batches(max(1024, _BLOCK_CELLS // max(1, len(columns)))):
            done += len(batch)
            yield pa.Table.from_batches([batch]), done / max(1, metadata.num_rows)
