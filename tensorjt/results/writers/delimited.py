"""CSV and TSV."""

import csv
import io
import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorjt.results.layout import ResultLayout
from tensorjt.results.writers.base import Writer

if TYPE_CHECKING:
    import pyarrow as pa

_CSV_SLICE_CELLS = 2**18
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"[+-]?([0-9]*\.?[0-9]*([eE][+-]?[0-9]+)?)"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


class CsvWriter(Writer):
    """Numbers at full precision, and text that no spreadsheet runs as a formula."""

    delimiter = ","

    def _write(self, layout: ResultLayout) -> None:
        if not self.started:
            self._write_row(self._inert(str(name)) for name in layout.columns)
        numbers = [
            c for c in layout.columns.values() if isinstance(c, np.ndarray) and c.dtype.kind == "f"
        ]
        if not self.started and len(layout) == 1 and len(numbers) == len(layout.columns):
            # One case is over in less time than Arrow takes to load.
            self._write_row(str(column[0]).removesuffix(".0") for column in numbers)
        else:
            self._write_table(layout)

    def _write_row(self, cells: Iterable[str]) -> None:
        line = io.StringIO()
        csv.writer(line, delimiter=self.delimiter, lineterminator="\n").writerow(cells)
        self.stream.write(line.getvalue().encode())

    def _write_table(self, layout: ResultLayout) -> None:
        from tensorjt.results.frames import to_arrow

        table = to_arrow(layout)
        table = table.from_arrays(list(map(self._inert_column, table.columns)), table.column_names)
        rows = max(256, _CSV_SLICE_CELLS // table.num_columns)
        slices = (table.slice(start, rows) for start in range(0, len(table), rows))
        # Printing floats costs more than inferring them, so every core takes part.
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            self.stream.writelines(pool.map(self._lines, slices))

    def _lines(self, table: "pa.Table") -> "pa.Buffer":
        import pyarrow as pa
        import pyarrow.csv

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

    def _inert(self, text: str) -> str:
        if self.stream.isatty():
            text = re.sub(_CONTROL, "\ufffd", text)
        runs = re.match(_FORMULA, text, re.ASCII) and not re.fullmatch(_HARMLESS, text)
        return f"'{text}" if runs else text

    def _inert_column(self, column: Any) -> Any:
        import pyarrow as pa

        from tensorjt.cases import arrow

        kind = column.type
        if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
            return column
        if pa.types.is_dictionary(kind) and len(column):
            chunks = [
                pa.DictionaryArray.from_arrays(chunk.indices, self._inert_column(chunk.dictionary))
                for chunk in column.chunks
            ]
            return pa.chunked_array(chunks)
        if kind in (pa.string(), pa.large_string()):
            import pyarrow.compute as pc

            if not pc.any(pc.match_substring_regex(column, f"{_FORMULA}|{_CONTROL}")).as_py():
                return column
        cells = column.to_pylist()
        return arrow.from_texts(["" if cell is None else self._inert(str(cell)) for cell in cells])


class TsvWriter(CsvWriter):
    """The same, with tabs."""

    delimiter = "\t"
