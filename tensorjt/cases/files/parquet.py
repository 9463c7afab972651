"""Parquet files."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tensorjt.cases import arrow
from tensorjt.model.labels import Labels

_BLOCK_CELLS = 2**22
_BLOCK_TEXT_BYTES = 2**27
_BUFFER_BYTES = 2**16
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def read(path: Path, names: Labels) -> Iterator[tuple[pa.Table, float]]:
    """Blocks of rows, each with the share of the file that has been read."""
    with pa.OSFile(str(path)) as source:
        metadata = pq.read_metadata(source)
        codable = _codable(metadata)
        # Labels are usually stored as a dictionary, and so need never be spelt out.
        file = _opened(source, metadata, [name for name in codable if names.candidates(name)])
        yield pa.Table.from_batches([], file.schema_arrow), 0.0
        texts = {field.name for field in file.schema_arrow if field.type in _TEXT_TYPES}
        spelt_out = [name for name in codable if name in texts]
        longest = _longest_repeatable(_opened(source, metadata, spelt_out), spelt_out)
        rows = max(1024, _BLOCK_CELLS // max(1, metadata.num_columns))
        done = 0
        for batch in file.iter_batches(max(1, min(rows, _BLOCK_TEXT_BYTES // longest))):
            batch.validate(full=True)  # The reader itself lets text through that is not UTF-8.
            done += len(batch)
            yield pa.Table.from_batches([batch]), done / max(1, metadata.num_rows)


def _codable(metadata: pq.FileMetaData) -> list[str]:
    """The columns that Arrow can read as dictionaries, which those stored as deltas are not."""
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    return [
        metadata.schema.column(position).path
        for position in range(metadata.num_columns)
        if not any("DELTA" in str(group.column(position).encodings) for group in groups)
    ]


def _opened(source: pa.OSFile, metadata: pq.FileMetaData, coded: list[str]) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        metadata=metadata,
        read_dictionary=coded,
        page_checksum_verification=True,
        # Otherwise a whole row group is held at once, and it can be the whole file.
        pre_buffer=False,
        buffer_size=_BUFFER_BYTES,
    )


def _longest_repeatable(file: pq.ParquetFile, columns: list[str]) -> int:
    """The most bytes that a row can take from the dictionaries, which store a text only once."""
    longest = 1
    for group in range(file.num_row_groups if columns else 0):
        for first_row in islice(file.iter_batches(1, [group], columns), 1):
            coded = [cells for cells in first_row.columns if pa.types.is_dictionary(cells.type)]
            lengths = (arrow.text_lengths(pa.chunked_array([cells.dictionary])) for cells in coded)
            longest = max(longest, sum(int(each.max(initial=0)) for each in lengths))
    return longest
