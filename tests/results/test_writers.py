import csv
import datetime
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

import tensorjt as tjt
from tensorjt import FormatError
from tensorjt.cases import Encoder
from tensorjt.results.writers import workbook, write_pieces


def written(result, format, pieces=1):
    stream = io.BytesIO()
    write_pieces([result.layout()] * pieces, stream, format)
    return stream.getvalue()


def csv_rows(data, **dialect):
    return list(csv.reader(io.StringIO(data.decode(), newline=""), **dialect))


@pytest.fixture
def marginals(results):
    return results(
        pa.table({"id": ["007", "=1+1"], "rain": ["no", None]}), impossible=[1]
    ).marginals


@pytest.mark.parametrize(("format", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_csv_has_one_header_and_full_precision(marginals, format, delimiter):
    header, *rows = csv_rows(written(marginals, format, pieces=2), delimiter=delimiter)
    assert header[:3] == ["id", "log_evidence", "rain=no"]
    assert [row[:2] for row in rows] == [["007", "-1"], ["'=1+1", "-inf"]] * 2
    np.testing.assert_array_equal(np.array(rows[2:])[:, 2:].astype(float), marginals.probabilities)


def test_one_case_is_written_like_the_rows_of_many(results):
    result = results({"rain": "no"}).marginals
    header, alone, among_many = csv_rows(written(result, "csv", pieces=2))
    assert header[0] == "log_evidence"
    assert alone == among_many


def test_no_text_in_a_csv_runs_as_a_formula(results):
    risky = ["=A1", "+A1", "-A1", "@A1", "\t=A1", " =A1", "-1+1", '=a,"b"\nc']
    harmless = ["-5", "+3.5e-2", "-", "a=b", "", "a\nb"]
    table = pa.table({"=id": risky + harmless, "rain": ["no"] * 14})
    column = [row[0] for row in csv_rows(written(results(table).marginals, "csv"))]
    assert column == ["'" + cell for cell in ["=id", *risky]] + harmless


def test_guarded_labels_read_back(results, tmp_path):
    variables = {"@test": ("-ve", "+ve")}
    data = written(results(None, variables).samples, "csv")
    assert csv_rows(data) == [["'@test"], ["'+ve"], ["'+ve"]]
    (tmp_path / "a.csv").write_bytes(data)
    assert Encoder(variables).encode(tmp_path / "a.csv").codes.tolist() == [[1], [1]]


@pytest.mark.parametrize("format", ["csv", "json", "xlsx", "parquet", "table"])
@pytest.mark.parametrize("rows", [0, 1])
def test_carried_columns_of_any_type_can_be_written(results, format, rows):
    cells = [datetime.date(2020, 1, 2), datetime.timedelta(1), [1, 2], b"x", None, True, {"a": 1}]
    table = pa.table({f"c{i}": [cell] for i, cell in enumerate(cells)} | {"rain": ["no"]})
    table = table.append_column("kind", pa.array([5]).dictionary_encode())
    assert written(results(table[:rows]).explanation, format)


def test_json_is_strict(marginals):
    records = json.loads(written(marginals, "json", pieces=2), parse_constant=pytest.fail)
    assert [(r["id"], r["log_evidence"]) for r in records] == [("007", -1), ("=1+1", None)] * 2


def test_json_holds_every_kind_of_cell():
    cases = pa.table(
        {
            'say "é"': ['a\n"b"', None],
            "n": [2**62, None],
            "x": [1e-300, float("inf")],
            "whole": [-2.0, 1e22],
            "flag": [True, None],
            "list": [[0.1, float("nan")], []],
            "group": pa.array(["u", None]).dictionary_encode(),
            "fever": ["high", None],
        }
    )
    result = tjt.compile(tjt.example()).mpe(cases)
    expected = result.to_arrow().to_pylist()
    expected[0]["list"][1] = expected[1]["x"] = None
    assert json.loads(written(result, "json"), parse_constant=pytest.fail) == expected
    assert b'"whole": -2.0,' in written(result, "json")
    assert json.loads(written(tjt.compile(tjt.example()).mpe(cases[:0]), "json")) == []


def test_parquet_keeps_everything(marginals):
    table = pq.read_table(io.BytesIO(written(marginals, "parquet", pieces=2)))
    expected = pa.concat_tables([marginals.to_arrow()] * 2)
    assert (table.column_names, table.columns) == (expected.column_names, expected.columns)


def test_excel_keeps_text_as_text(marginals):
    book = CalamineWorkbook.from_filelike(io.BytesIO(written(marginals, "xlsx")))
    rows = [row[:2] for row in book.get_sheet_by_index(0, load_merged_cells=False).to_python()]
    assert rows == [["id", "log_evidence"], ["007", -1], ["=1+1", "-inf"]]


def test_excel_refuses_what_it_would_drop(marginals, monkeypatch):
    monkeypatch.setattr(workbook, "_SHEET_ROWS", 4)
    with pytest.raises(FormatError, match="at most 4 rows"):
        written(marginals, "xlsx", pieces=2)
