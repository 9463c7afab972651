"""Excel."""

import io
import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, BinaryIO

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from tensorjt.atomic import scratch_folder
from tensorjt.errors import FormatError
from tensorjt.results.frames import to_arrow
from tensorjt.results.layout import ResultLayout
from tensorjt.results.writers.base import Writer

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_CHARACTERS = 2**20, 2**14, 2**15 - 1


class _Outlet:
    """A stream that can be swapped for another.

    After a failure XlsxWriter abandons its archive, whose destructor would write once more, fail,
    and print a traceback.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class ExcelWriter(Writer):
    """One sheet, in which text is always a string and never a formula, a number or a link."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._scratch, self._outlet = ExitStack(), _Outlet(stream)
        folder = self._scratch.enter_context(scratch_folder())
        options = {"constant_memory": True, "tmpdir": str(folder), "use_zip64": True}
        self._book = xlsxwriter.Workbook(self._outlet, options)
        self._sheet = self._book.add_worksheet()
        self._row = 0

    def _write(self, layout: ResultLayout) -> None:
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
            try:
                if complete:
                    self._book.close()
            except FileCreateError as error:
                raise error.args[0] from None
            finally:
                self._outlet.stream = io.BytesIO()
