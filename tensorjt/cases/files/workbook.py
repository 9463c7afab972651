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
from tensorjt.cases.files import limits
from tensorjt.cases.files.sheet import (
    HEADER_SEARCH_ROWS,
    HeaderRow,
    Tidier,
    filled_width,
    find_header,
)
from tensorjt.cases.header import no_variable_error
from tensorjt.errors import FormatError
from tensorjt.model.labels import Labels


def read(path: Path, names: Labels) -> Iterator[tuple[pa.Table, float]]:
    """The one visible sheet whose header names a variable."""
    has_merges = path.suffix.lower() != ".ods"  # The library cannot list those of OpenDocument.
    try:
        size = _unpacked_size(path)
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(sheet.name, load_merged_cells=has_merges)
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise FormatError(f"Cannot read {path} as a workbook: {error}.") from None
    sheet, header = _sheet_of_cases(sheets, names, path)
    if sheet.height * sheet.width > max(limits.ANY_RATIO_CELLS, limits.MAX_CELLS_PER_BYTE * size):
        raise FormatError(
            f"{path}: sheet {sheet.name!r} spans {sheet.height:,} rows and {sheet.width:,} "
            "columns, past the limit for one so empty. Delete the stray cells far from the cases."
        )
    rows = _rows(sheet)
    if has_merges:
        _fill_merged(sheet, rows, header)
    columns = []
    for position, name in enumerate(header.cells):
        cells = pa.chunked_array(
            [arrow.from_texts([row[position] for row in rows[header.position + 1 :]])]
        )
        columns.append(cells.dictionary_encode() if names.candidates(name) else cells)
    yield Tidier(path, header.cells, names)(columns), 1.0


def _unpacked_size(path: Path) -> int:
    with path.open("rb") as file:
        size = path.stat().st_size
        if zipfile.is_zipfile(file):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
    if size > limits.MAX_WORKBOOK_BYTES:
        raise FormatError(
            f"{path} unpacks to {size:,} bytes; the limit for a workbook is "
            f"{limits.MAX_WORKBOOK_BYTES:,}. Save it as CSV or Parquet, which are streamed."
        )
    return size


def _sheet_of_cases(
    sheets: list[CalamineSheet], names: Labels, path: Path
) -> tuple[CalamineSheet, HeaderRow]:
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
    return found[0]


def _fill_merged(sheet: CalamineSheet, rows: list[list[str]], header: HeaderRow) -> None:
    """A merged cell shows one value across all its rows, but stores it in the first alone."""
    for corners in sheet.merged_cell_ranges:
        (top, left), (bottom, right) = np.subtract(corners, sheet.start or 0).tolist()
        if header.position < top < len(rows) and 0 <= left < len(header.cells):
            across = range(left, min(right + 1, len(header.cells)))
            for row, column in product(rows[top : bottom + 1], across):
                row[column] = rows[top][left]


def _rows(sheet: CalamineSheet, count: int | None = None) -> list[list[str]]:
    """From the first filled row and column: the space before them can be billions of cells."""
    rows = sheet.to_python(nrows=count, preserve_errors=True)
    return [[cell if isinstance(cell, str) else _text(cell) for cell in row] for row in rows]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return np.format_float_positional(cell, trim="-")
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return cell.value
    return str(cell)
