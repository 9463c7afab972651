"""Oversized and damaged files of cases get our own errors, within a cap on time and memory."""

import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from tensorjt.cases.files import limits, text
from tests.capped import assert_refused

READER = """
import pyarrow, pyarrow.compute, pyarrow.csv, pyarrow.parquet, python_calamine
from tensorjt.cases import Encoder
pyarrow.set_cpu_count(2)  # Each thread's stack counts against the cap.
read = Encoder({"smoke": ("no", "yes")}).encode
"""
HOLDING_LESS = """
from tensorjt.cases.files import limits
limits.MAX_HELD_BYTES //= 16
"""
MEMORY = 2**31


def _gzipped(start, repeated):
    """Four gigabytes."""
    return gzip.compress(start) + gzip.compress(repeated * (2**20 // len(repeated))) * 4096


def test_text(tmp_path):
    files = {
        "line.csv.gz": (_gzipped(b"smoke\n", b"x"), "the limit for a row"),
        "blank.csv.gz": (_gzipped(b"smoke,id\n", b"\n"), "the limit for gzip"),
        "rows.csv.gz": (_gzipped(b"smoke,id\n", b"yes,123\n"), "the limit for gzip"),
        "cut.csv.gz": (gzip.compress(b"smoke\nno\n")[:-9], "cut short"),
        "cut.csv": ("id,smoke\n1,no\n2", "line 3: the header has 2 cells"),
        "wide.csv": ("smoke" + "," * 10**6 + "\n", "columns; the limit is"),
        "quote.csv": ('smoke,note\nno,"' + "a line of text\n" * 2**21, "line 2: a quote opens"),
    }
    assert_refused(tmp_path, READER, files, MEMORY)


def _parquet(columns, copies=1, **options):
    table, packed = pa.table(columns), io.BytesIO()
    with pq.ParquetWriter(packed, table.schema, store_schema=False, **options) as writer:
        for _ in range(copies):
            writer.write_table(table)
    return packed.getvalue()


def _repeated(label, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [label])


def test_parquet(tmp_path):
    plain = _parquet({"smoke": ["no", "yes"]}, compression=None)
    summed = _parquet(
        {"smoke": ["no"], "id": ["first"]}, compression=None, write_page_checksum=True
    )
    notes = {"smoke": _repeated("no", 10**5), "note": _repeated("x" * 2**19, 10**5)}
    files = {
        "rows.parquet": (_parquet({"smoke": _repeated("no", 2**20)}, 40), "held at once"),
        "notes.parquet": (_parquet(notes), "held at once"),
        "cut.parquet": (plain[:-20], "cut short"),
        "footer.parquet": (plain[:-8] + b"\xff\xff\xff\x7fPAR1", "damaged"),
        "bytes.parquet": (plain.replace(b"yes", b"y\xffs"), "damaged"),
        "checksum.parquet": (summed.replace(b"first", b"fixst"), "damaged"),
    }
    assert_refused(tmp_path, READER + HOLDING_LESS, files, MEMORY)


def _workbook(*cells):
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed) as book:
        sheet = book.add_worksheet()
        for cell in cells:
            sheet.write(*cell)
    return packed.getvalue()


def _edited(workbook, edit):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook)) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)))
    return packed.getvalue()


def _declaring(size, workbook):
    """A zip file's directory gives each member's unpacked size, 24 bytes into its entry."""
    at = workbook.rindex(b"PK\x01\x02") + 24
    return workbook[:at] + size.to_bytes(4, "little") + workbook[at + 4 :]


def test_workbooks(tmp_path):
    cases = [("A1", "smoke"), ("A2", "no")]
    laughs = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(12))
    doctype = f'<!DOCTYPE sst [<!ENTITY e0 "ha">{laughs}]><sst'.encode()

    def with_entities(xml):
        return xml.replace(b"<sst", doctype).replace(b">no<", b">&e12;<")

    files = {
        "bomb.xlsx": (_declaring(2**31, _workbook(*cases)), "the limit for a workbook"),
        "cut.xlsx": (_workbook(*cases)[:-100], "as a workbook"),
        "laughs.xlsx": (_edited(_workbook(*cases), with_entities), "e12"),
        "corner.xlsx": (_workbook(*cases, ("XFD1048576", "x")), "limit"),
        "stray.xlsx": (_workbook(*cases, ("J1048576", "x")), "Delete the stray cells"),
        "far.xlsx": (_workbook(("XFA900000", "smoke"), ("XFA900001", "maybe")), "'maybe'"),
    }
    assert_refused(tmp_path, READER, files, MEMORY)


def test_a_stream_may_be_longer_than_what_can_be_held(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 1_000)
    (path := tmp_path / "cases.csv").write_text("smoke\n" + "no\n" * 2_000)
    assert sum(map(len, encoder.stream(path, rows=50))) == 2_000
