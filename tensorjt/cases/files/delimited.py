"""CSV and TSV files, gzipped or not, and pipes."""

import csv
import gzip
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import pyarrow as pa
import pyarrow.csv

from tensorjt.cases.files.sheet import HEADER_SEARCH_ROWS, Tidier, filled_width, find_header
from tensorjt.cases.files.text import decoded
from tensorjt.cases.header import no_variable_error
from tensorjt.errors import FormatError
from tensorjt.model.labels import Labels

BLOCK_CHARACTERS = 2**22
MAX_ROW_CHARACTERS = 2**24

_DELIMITERS = ",;\t|"
_LABELS = pa.dictionary(pa.int32(), pa.string())


class _Dialect(NamedTuple):
    delimiter: str
    header: list[str]
    header_end: int
    """The number of the header's last line."""


def read(path: Path, names: Labels) -> Iterator[tuple[pa.Table, float]]:
    """Blocks of rows, each with the share of the file that has been read."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        packed = file.peek(2).startswith(b"\x1f\x8b")
        with decoded(gzip.GzipFile(fileobj=file) if packed else file, path) as text:
            block = _whole_lines(text, path)
            dialect = _find_dialect(block, names, path)
            parser = _Parser(dialect, names, path)
            tidy = Tidier(path, dialect.header, names)
            block = "".join(block.split("\n", dialect.header_end)[dialect.header_end :])
            while True:
                while (table := parser.parse(block)) is None:
                    more = _whole_lines(text, path)
                    if not more or len(block) > BLOCK_CHARACTERS + MAX_ROW_CHARACTERS:
                        raise parser.open_quote_error(block)
                    block += more
                yield tidy(table.columns), file.tell() / size if size else 0.0
                if not (block := _whole_lines(text, path)):
                    return


def _whole_lines(text: TextIO, path: Path) -> str:
    block, rest = text.read(BLOCK_CHARACTERS), text.readline(MAX_ROW_CHARACTERS)
    if len(rest) == MAX_ROW_CHARACTERS:
        raise FormatError(
            f"{path} has a line of more than {MAX_ROW_CHARACTERS:,} characters, the limit for a "
            "row. A file of cases has a line for each case."
        )
    block += rest
    return block + "\n" if block and not block.endswith("\n") else block


def _find_dialect(block: str, names: Labels, path: Path) -> _Dialect:
    """The delimiter is the one under which the header names the most variables."""
    lines = list(islice(io.StringIO(block), 2 * HEADER_SEARCH_ROWS))
    found: dict[tuple[int, int], _Dialect] = {}
    preferred = "\t" if ".tsv" in path.name.lower() else ","
    for delimiter in dict.fromkeys(preferred + _DELIMITERS):
        rows, ends = _split(lines, delimiter)
        if (header := find_header(rows, names)) is not None:
            cells = _as_wide_as_the_cases(header.cells, rows[header.position + 1 :])
            dialect = _Dialect(delimiter, cells, ends[header.position])
            found.setdefault((header.variables, len(cells)), dialect)
    if found:
        return found[max(found)]
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        raise FormatError(f"{path} is empty. It needs a header of variable names, then the cases.")
    if "\0" in first:
        raise FormatError(f"{path} is not text. Name a Parquet file .parquet, a workbook .xlsx.")
    raise no_variable_error(re.split(f"[{_DELIMITERS}]", first.strip()), names, f" in {path}")


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Rows of cells, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):  # A cell too long for this reader lies below the header.
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _as_wide_as_the_cases(header: list[str], cases: list[list[str]]) -> list[str]:
    """The header and the cases may differ in whether they end with a delimiter."""
    first = next(filter(filled_width, cases), header)
    if filled_width(header) <= len(first) and filled_width(first) <= len(header):
        return (header + [""] * len(first))[: len(first)]
    return header


class _Parser:
    """Parses one block of whole lines after another."""

    def __init__(self, dialect: _Dialect, names: Labels, path: Path) -> None:
        self._delimiter = dialect.delimiter
        self._path = path
        self._lines_before = dialect.header_end
        self._types = {
            str(position): _LABELS if names.candidates(name) else pa.string()
            for position, name in enumerate(dialect.header)
        }
        # One cell too many, so Arrow reports this row unless an open quote has swallowed it.
        self._end_mark = self._delimiter * len(self._types) + "end of the block"
        self._cell_start = f"(?<![^\n{self._delimiter}])"

    def parse(self, block: str) -> pa.Table | None:
        """The rows as text, or None if the block ends inside quotes."""
        text = block
        if ' "' in text:  # Arrow would take a quote after a space for part of the cell.
            text = re.sub(self._cell_start + ' *("(?:[^"]++|"")*+")', r"\1", text)
        data = f"{text}{self._end_mark}\n".encode()
        misfits: list[pyarrow.csv.InvalidRow] = []

        def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
            if not misfits and row.text.replace(self._delimiter, "").strip():
                misfits.append(row)
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=list(self._types), block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                # With one column, an empty line is the only way to write an empty cell.
                ignore_empty_lines=len(self._types) > 1,
                invalid_row_handler=on_misfit,
            ),
            pyarrow.csv.ConvertOptions(column_types=self._types, check_utf8=False),
        )
        if misfits and not misfits[0].text.rstrip().endswith(self._end_mark):
            raise self._misfit_error(text, misfits[0])
        if not misfits or misfits[0].text != self._end_mark:
            return None
        self._lines_before += block.count("\n")
        return table

    def _error(self, text: str, offset: int, message: str) -> FormatError:
        line = self._lines_before + text.count("\n", 0, offset) + 1
        return FormatError(f"{self._path}, line {line}: {message}")

    def _misfit_error(self, text: str, row: pyarrow.csv.InvalidRow) -> FormatError:
        return self._error(
            text,
            f"\n{text}".find(f"\n{row.text}\n"),
            f"the header has {row.expected_columns} cells, but {row.text[:80]!r} has "
            f"{row.actual_columns}. Give each case a cell in every column, put quotes around a "
            f"cell that holds {self._delimiter!r}, and delete lines that are not cases.",
        )

    def open_quote_error(self, block: str) -> FormatError:
        """The error for a block whose last quoted cell never ends."""
        *_, last = re.finditer(self._cell_start + ' *"(?:[^"]++|"")*+"?', block)
        return self._error(
            block, last.start(), "a quote opens a cell and never closes. Close it or remove it."
        )
