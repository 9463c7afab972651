"""Writing results piece by piece, so that any number of cases fits in memory."""

import os
from collections.abc import Iterable
from importlib import import_module
from typing import BinaryIO

from tensorjt.results.layout import ResultLayout

_WRITERS = {
    "table": ("text", "TextWriter"),
    "csv": ("delimited", "CsvWriter"),
    "tsv": ("delimited", "TsvWriter"),
    "json": ("records", "JsonWriter"),
    "parquet": ("parquet", "ParquetWriter"),
    "xlsx": ("workbook", "ExcelWriter"),
}


def write_pieces(
    pieces: Iterable[ResultLayout], stream: BinaryIO, format: str, *, sync: bool = False
) -> None:
    """Write each piece while the next is being computed. At most two are held at a time.

    With `sync`, the bytes go to the disk meanwhile, which spares a long wait at the end.
    """
    from concurrent.futures import Future, ThreadPoolExecutor

    module, name = _WRITERS[format]
    writer = getattr(import_module(f"{__name__}.{module}"), name)(stream)
    complete = False
    try:
        with ThreadPoolExecutor(2) as background:
            writing: Future[None] | None = None
            syncing: Future[None] | None = None
            for piece in pieces:
                if writing is not None:
                    writing.result()
                    if sync and (syncing is None or syncing.done()):
                        if syncing is not None:
                            syncing.result()
                        syncing = background.submit(os.fsync, stream.fileno())
                writing = background.submit(writer.write, piece)
            for task in filter(None, (writing, syncing)):
                task.result()
        complete = True
    finally:
        writer.close(complete)
