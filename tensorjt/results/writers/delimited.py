"""CSV and TSV."""

import csv
import io
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tensorjt.cases import arrow
from tensorjt.results.frames import to_arrow
from tensorjt.results.layout import Layout
from tensorjt.results.writers.base import Writer

_CSV_SLICE_CELLS = 2**18
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"^[+-]?([0-9]*\.?[0-9]*([eE][+-]?[0-9]+)?)$"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


class CsvWriter(Writer):
    """Numbers at full precision, and text that no spreadsheet runs as a formula."""

    delimiter = ","

    def _write(self, layout: Layout) -> None:
        table = to_arrow(layout)
        if not self.started:
            header = io.StringIO()
            names = self._inert(arrow.from_texts(table.column_names)).to_pylist()
            csv.writer(header, delimiter=self.delimiter, lineterminator="\n").writerow(names)
            self.stream.write(header.getvalue().encode())
        table = pa.Table.from_arrays(list(map(self._inert, table.columns)), table.column_names)
        rows = max(256, _CSV_SLICE_CELLS // table.num_columns)
        slices = (table.slice(start, rows) for start in range(0, len(table), rows))
        # Printing floats costs more than inferring them, so every core takes part.
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            self.stream.writelines(pool.map(self._lines, slices))

    def _lines(self, table: pa.Table) -> pa.Buffer:
        def printed(quoting: str) -> pa.Buffer:
            sink = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=self.delimiter, quoting_style=quoting
            )
            pyarrow.csv.write_csv(table, sink, options)
            return sink.getvalue()

        try:
            return printed("none")
        except pa.ArrowInvalid:  # Some cell needs quotes. Arrow then puts them on all text.
            return printed("needed")

    def _inert(self, column: Any) -> Any:
        kind = column.type
        if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
            return column
        if pa.types.is_dictionary(kind) and len(column):
            chunks = [
                pa.DictionaryArray.from_arrays(chunk.indices, self._inert(chunk.dictionary))
                for chunk in column.chunks
            ]
            return pa.chunked_array(chunks)
        if kind not in (pa.string(), pa.large_string()):
            cells = column.to_pylist()
            column = arrow.from_texts(["" if cell is None else str(cell) for cell in cells])
        if self.stream.isatty():
            column = pc.replace_substring_regex(column, _CONTROL, "\ufffd")
        runs = pc.and_not(
            pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _HARMLESS)
        )
        if not pc.any(runs).as_py():
            return column
        return pc.if_else(runs, pc.replace_substring_regex(column, r"(?s)^(.+)", r"'\1"), column)


class TsvWriter(CsvWriter):
    """The same, with tabs."""

    delimiter = "\t"
