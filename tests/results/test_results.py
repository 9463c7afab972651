import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from rich.console import Console

from tensorjt import ImpossibleRowsWarning, Marginals, TensorJTError
from tensorjt.cases import Encoder
from tensorjt.results import imputed

CASES = {"id": ["007", "008"], "rain": ["no", None]}
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def as_dict(frame):
    table = pa.Table.from_pandas(frame, preserve_index=False) if hasattr(frame, "iloc") else frame
    return pa.table(table).to_pydict()


def test_one_case_has_no_case_axis(results):
    found = results({"grade": 3})
    assert found.marginals["GRADE"].tolist() == [2 / 7, 3 / 7, 4 / 7]
    assert type(found.marginals.log_evidence) is float
    assert np.asarray(found.joint).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert found.explanation.assignment == {"rain": "yes", "grade": "3"}
    assert (found.explanation.log_score, found.explanation.log_joint) == (0, -1)
    assert found.samples["grade"].tolist() == ["3", "3"]
    assert list(found.samples.to_frame()) == ["rain", "grade"]


def test_many_cases(results):
    found = results({"grade": [3, 1, 1]}, impossible=[1])
    assert np.shares_memory(found.marginals["rain"], found.marginals.probabilities)
    assert found.marginals["rain"].shape == (3, 2)
    assert found.joint.shape == (3, 2, 3)
    assert found.explanation.assignment["grade"].tolist() == ["3", None, "1"]
    assert found.samples["grade"].tolist() == [["3", "3"], [None, None], ["1", "1"]]


def test_marginals_are_a_mapping(results):
    marginals = results(None).marginals
    assert list(marginals) == ["rain", "grade"]
    assert marginals == dict(marginals)
    assert "snow" not in marginals
    assert marginals.get("snow") is None
    with pytest.raises(TensorJTError, match=r"^Unknown variable in this result: 'rian'.*'rain'"):
        marginals["rian"]


def test_the_normaliser_is_computed_once_and_only_when_read():
    calls, variables = [], {"x": ("a",)}
    batch = Encoder(variables).encode({"x": ["a"]})
    result = Marginals(variables, np.ones((1, 1)), lambda: calls.append(1) or np.zeros(1), batch)
    assert "x=a" in repr(result)
    assert not calls
    assert result.log_evidence is result.log_evidence
    assert calls == [1]


@pytest.mark.parametrize("frame", FRAMES)
def test_frames_come_back_in_kind_and_survive_pickling(results, frame):
    given = frame(CASES)
    found = pickle.loads(pickle.dumps(results(given, impossible=[1])))
    for result in vars(found).values():
        assert result.carried == ["id"]
        assert type(result.to_frame()) is type(given)
        assert as_dict(result.to_frame()) == result.to_arrow().to_pydict()
    marginals = as_dict(found.marginals.to_frame())
    assert list(marginals)[:5] == ["id", "log_evidence", "rain=no", "rain=yes", "grade=1"]
    assert marginals["rain=yes"] == [1 / 7, 6 / 7]
    assert as_dict(found.joint.to_frame())["rain=yes & grade=1"] == [3, 9]
    assert as_dict(found.explanation.to_frame()) == {
        "id": ["007", "008"],
        "log_joint": [-1, -np.inf],
        "rain": ["no", None],
        "grade": ["2", None],
    }
    samples = as_dict(found.samples.to_frame())
    assert (samples["id"], samples["case"]) == (["007", "007", "008", "008"], [0, 0, 1, 1])


@pytest.mark.parametrize("frame", FRAMES)
def test_no_rows(results, frame):
    found = results(frame(CASES)[:0])
    for result in vars(found).values():
        assert len(result.to_frame()) == 0
        assert "0 cases" in repr(result)
    assert len(imputed(found.explanation)) == 0


def test_pandas_keeps_its_index_and_types(results):
    given = pd.DataFrame(CASES | {7: pd.array([1, None], "Int8")}, index=pd.Index([5, 5], name="k"))
    found = results(given)
    given.iloc[0, 0] = "changed later"
    frame = found.marginals.to_frame()
    assert frame.index.equals(given.index)
    assert frame["id"].tolist() == ["007", "008"]
    assert frame[7].dtype == "Int8"
    assert found.samples.to_frame().index.tolist() == [5] * 4


def test_without_pandas_a_dict_gives_arrow(results, monkeypatch):
    monkeypatch.setattr("tensorjt.results.frames.find_spec", lambda name: None)
    frame = results({"id": [1, "b"], "rain": "no"}, carry="id").marginals.to_frame()
    assert frame["id"].to_pylist() == ["1", "b"]


def test_a_clash_of_names_loses_no_column(results):
    frame = results(pa.table({"log_evidence": ["old"], "rain": ["no"]})).marginals.to_frame()
    assert frame.select([0, 1]).to_pydict() == {"log_evidence_": ["old"], "log_evidence": [-1]}


@pytest.mark.parametrize("frame", FRAMES)
def test_imputation_keeps_names_order_types_and_impossible_rows(results, frame):
    variables = {"rain": ("no", "yes"), "ok": ("False", "True"), "n": ("1", "2"), "new": ("a", "b")}
    given = frame(
        {
            "N": [1.0, None, 1.0],
            "id": [1, 2, 3],
            "rain": ["no", "?", None],
            "ok": [False, None, True],
        }
    )
    filled = imputed(results(given, variables, impossible=[2]).explanation)
    assert type(filled) is type(given)
    assert list(as_dict(filled).items()) == [
        ("N", [1.0, 2.0, 1.0]),
        ("id", [1, 2, 3]),
        ("rain", ["no", "yes", None]),
        ("ok", [False, True, True]),
        ("new", ["b", "b", None]),
    ]


def test_imputation_keeps_soft_cells_apart_from_labels(results):
    filled = imputed(results([{"grade": {1, 2}}, {"grade": 3}]).explanation)
    assert as_dict(filled) == {"grade": ["2", "3"], "rain": ["yes", "yes"]}


@pytest.mark.parametrize("evidence", [None, [{}, {}]])
def test_labels_stay_text_in_every_display(results, evidence):
    label = "[red]<b>\x1b[2J"
    for result in vars(results(evidence, {"x": ("a", label)})).values():
        console = Console(file=io.StringIO(), width=200)
        console.print(result)
        for shown in repr(result), console.file.getvalue():
            assert r"[red]<b>\x1b[2J" in shown
        assert "&lt;b&gt;" in result._repr_html_()
        assert "<b>" not in result._repr_html_()


def test_a_long_result_shows_a_corner(results):
    shown = repr(results({"rain": ["no"] * 1_500}).marginals).splitlines()
    assert shown[0] == "Marginals of 2 variables for 1,500 cases"
    assert shown[-1] == "... and 1,490 more rows"


def test_the_warning_counts_rows_from_the_start_of_a_stream():
    warning = pickle.loads(pickle.dumps(ImpossibleRowsWarning(np.array([0, 2]), 100)))
    assert warning.rows.tolist() == [100, 102]
    assert str(warning).startswith("2 cases have impossible evidence: rows 100, 102 ")
