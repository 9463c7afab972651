"""Writing results piece by piece, so that any number of cases fits in memory."""

import os
from collections.abc import Iterable
from importlib import import_module
from typing import BinaryIO

from tensorjt.results.layout import Layout

_WRITERS = {
    "table": ("text", "TextWriter"),
    "csv": ("delimited", "CsvWriter"),
    "tsv": ("delimited", "TsvWriter"),
    "json": ("records", "JsonWriter"),
    "parquet": ("parquet", "ParquetWriter"),
    "xlsx": ("workbook", "ExcelWriter"),
}


def write_pieces(
    pieces: Iterable[Layout], stream: BinaryIO, format: str, *, sync: bool = False
) -> None:
    """Write each piece while the next is being computed. At most two are held at a time.

    With `sync`, each goes to the disk meanwhile, which spares a long wait at the end.
    """
    from concurrent.futures import ThreadPoolExecutor

    module, name = _WRITERS[format]
    writer = getattr(import_module(f"{__name__}.{module}"), name)(stream)

    def write(piece: Layout) -> None:
        writer.write(piece)
        if sync:
            os.fsync(stream.fileno())

    complete = False
    try:
        with ThreadPoolExecutor(1) as background:
            pending = None
            for piece in pieces:
                if pending is not None:
                    pending.result()
                pending = background.submit(write, piece)
            if pending is not None:
                pending.result()
        complete = True
    finally:
        writer.close(complete)
