"""Excel."""

import math
import tempfile
from collections.abc import Sequence
from typing import Any, BinaryIO

import xlsxwriter

from tensorjt.errors import FormatError
from tensorjt.results.frames import to_arrow
from tensorjt.results.layout import Layout
from tensorjt.results.writers.base import Writer

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_CHARACTERS = 2**20, 2**14, 2**15 - 1


class ExcelWriter(Writer):
    """One sheet, in which text is always a string and never a formula, a number or a link."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._scratch = tempfile.TemporaryDirectory()
        options = {"constant_memory": True, "tmpdir": self._scratch.name, "use_zip64": True}
        self._book = xlsxwriter.Workbook(stream, options)
        self._sheet = self._book.add_worksheet()
        self._row = 0

    def _write(self, layout: Layout) -> None:
        table = to_arrow(layout)
        if not self.started:
            self._append(table.column_names)
        if self._row + len(table) > _SHEET_ROWS or table.num_columns > _SHEET_COLUMNS:
            raise self._too_large(f"{_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns")
        for batch in table.to_batches(1024):
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                self._append(cells)

    def _append(self, cells: Sequence[Any]) -> None:
        for column, cell in enumerate(cells):
            # A sheet keeps 15 digits, so a longer id must be text.
            if (type(cell) is float and math.isfinite(cell)) or (
                type(cell) is int and abs(cell) < 10**15
            ):
                self._sheet.write_number(self._row, column, cell)
            elif len(str(cell)) > _SHEET_CELL_CHARACTERS:
                raise self._too_large(f"{_SHEET_CELL_CHARACTERS:,} characters in a cell")
            elif cell is not None:
                self._sheet.write_string(self._row, column, str(cell))
        self._row += 1

    @staticmethod
    def _too_large(limit: str) -> FormatError:
        return FormatError(f"An Excel sheet holds at most {limit}. Write CSV or Parquet.")

    def close(self, complete: bool) -> None:
        """Pack the workbook."""
        with self._scratch:
            if complete:
                self._book.close()
