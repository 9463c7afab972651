"""Excel and OpenDocument workbooks, which are read whole."""

import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from tensorjt.cases import arrow
from tensorjt.cases.files.sheet import HEADER_SEARCH_ROWS, Tidier, filled_width, find_header
from tensorjt.cases.header import no_variable_error
from tensorjt.errors import FormatError
from tensorjt.model.labels import Labels

MAX_UNPACKED_BYTES = 2**30


def read(path: Path, names: Labels) -> Iterator[tuple[pa.Table, float]]:
    """The one visible sheet whose header names a variable."""
    has_merges = path.suffix.lower() != ".ods"  # The library cannot list those of OpenDocument.
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(sheet.name, load_merged_cells=has_merges)
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise FormatError(f"Cannot read {path} as a workbook: {error}.") from None
    tops = [_rows(sheet, HEADER_SEARCH_ROWS) for sheet in sheets]
    found = [
        (sheet, header)
        for sheet, top in zip(sheets, tops, strict=True)
        if (header := find_header(top, names))
    ]
    if not found:
        first = next((row for top in tops for row in top if filled_width(row)), [])
        raise no_variable_error(first, names, f" in {path}")
    if len(found) > 1:
        listed = ", ".join(repr(sheet.name) for sheet, _ in found)
        raise FormatError(
            f"{path} has variables on several sheets: {listed}. Hide all but the one with the "
            "cases, or save that one as its own file."
        )
    ((sheet, header),) = found
    rows = _rows(sheet)
    # A merged cell shows one value across all its rows, but stores it in the first alone.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        if header.position < top < len(rows) and left < len(header.cells):
            across = range(left, min(right + 1, len(header.cells)))
            for row, column in product(rows[top : bottom + 1], across):
                row[column] = rows[top][left]
    columns = []
    for position, name in enumerate(header.cells):
        cells = pa.chunked_array(
            [arrow.from_texts([row[position] for row in rows[header.position + 1 :]])]
        )
        columns.append(cells.dictionary_encode() if names.candidates(name) else cells)
    yield Tidier(path, header.cells, names)(columns), 1.0


def _check_size(path: Path) -> None:
    with path.open("rb") as file:
        size = path.stat().st_size
        if zipfile.is_zipfile(file):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
    if size > MAX_UNPACKED_BYTES:
        raise FormatError(
            f"{path} unpacks to {size:,} bytes; the limit for a workbook is "
            f"{MAX_UNPACKED_BYTES:,}. Save it as CSV or Parquet, which have no limit."
        )


def _rows(sheet: CalamineSheet, count: int | None = None) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
    return [[cell if isinstance(cell, str) else _text(cell) for cell in row] for row in rows]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return np.format_float_positional(cell, trim="-")
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return cell.value
    return str(cell)
