"""Writing results piece by piece, so that any number of cases fits in memory."""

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


def write_pieces(pieces: Iterable[Layout], stream: BinaryIO, format: str) -> None:
    """Write each piece while the next is being computed. At most two are held at a time."""
    from concurrent.futures import ThreadPoolExecutor

    module, name = _WRITERS[format]
    writer = getattr(import_module(f"{__name__}.{module}"), name)(stream)
    complete = False
    try:
        with ThreadPoolExecutor(1) as background:
            pending = None
            for piece in pieces:
                if pending is not None:
                    pending.result()
                pending = background.submit(writer.write, piece)
            if pending is not None:
                pending.result()
        complete = True
    finally:
        writer.close(complete)
