import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tensorjt import EvidenceError, TensorJTWarning
from tensorjt.cases import Encoder

FRAMES = [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch]


@pytest.fixture(params=FRAMES)
def frame(request):
    return request.param


def test_other_columns_are_carried(encoder, frame):
    batch = encoder.encode(frame({"id": [7, 8], "Grade ": [3, 1], "date": ["x", "y"]}))
    assert batch.codes.tolist() == [[-1, 2, -1], [-1, 0, -1]]
    assert (batch.source.carried, batch.columns) == (["id", "date"], {1})


@pytest.mark.parametrize("name", ["smokes", "smkoe", "smoke_", "s moke", "Smoky"])
def test_a_misspelt_variable_is_carried_only_on_request(encoder, frame, name):
    table = frame({name: ["no"], "grade": [1]})
    with pytest.raises(EvidenceError, match="looks like 'smoke'"):
        encoder.encode(table)
    assert encoder.encode(table, carry=name).source.carried == [name]


def test_slips_in_short_names():
    encoder = Encoder(dict.fromkeys(["x", "lung", "HR", "rate"], ("0", "1")))
    for slip in "kung", "lnug", "RH":
        with pytest.raises(EvidenceError, match="looks like"):
            encoder.encode(pa.table({"x": [0], slip: [0]}))
    assert encoder.encode(pa.table({"x": [0], "date": [0]})).source.carried == ["date"]


def test_a_name_like_a_present_variable_is_carried(encoder, frame):
    assert encoder.encode(frame({"smoke": ["no"], "smoke2": [1]})).source.carried == ["smoke2"]


def test_a_carried_variable_is_still_evidence(encoder, frame):
    batch = encoder.encode(frame({"smoke": ["yes"]}), carry=["smoke"])
    assert (batch.source.carried, batch.codes[0, 0]) == (["smoke"], 1)


def test_tables_that_cannot_be_meant(encoder, frame):
    with pytest.raises(EvidenceError, match="No column is a variable"):
        encoder.encode(frame({"id": [1]}))
    with pytest.raises(EvidenceError, match="given twice"):
        encoder.encode(frame({"smoke": ["no"], "SMOKE": ["no"]}))
    with pytest.raises(EvidenceError, match="Unknown column: 'id'"):
        encoder.encode(frame({"smoke": ["no"]}), carry=["id"])


def test_long_columns_agree_with_their_codes(encoder, frame):
    codes = np.random.default_rng(0).integers(-1, 2, (200_000, 2))
    smoke = pa.array(["no", "yes", None]).take(codes[:, 0] % 3).to_pylist()
    batch = encoder.encode(frame({"smoke": smoke, "grade": np.array([1, 2, np.nan])[codes[:, 1]]}))
    np.testing.assert_array_equal(batch.codes[:, :2], codes)


def test_an_error_gives_the_row_and_its_index(encoder):
    with pytest.raises(EvidenceError, match=r"row 1 \(index b\)"):
        encoder.encode(pd.DataFrame({"grade": [1, 4]}, index=["a", "b"]))


def test_evidence_in_the_index_is_not_overlooked(encoder):
    with pytest.raises(EvidenceError, match="reset_index"):
        encoder.encode(pd.DataFrame({"grade": [1], "smoke": ["no"]}).set_index("smoke"))


def test_repeated_columns_are_refused(encoder):
    with pytest.raises(EvidenceError, match="one name"):
        encoder.encode(pd.DataFrame([[1, 2]], columns=["grade", "grade"]))


@pytest.mark.filterwarnings("error")
def test_a_label_that_pandas_lost_earns_a_warning(encoder):
    text = "drink,grade\nNone,1\ncafé,2\n,3\n"
    with pytest.warns(TensorJTWarning, match="keep_default_na"):
        encoder.encode(pd.read_csv(io.StringIO(text)))
    kept = pd.read_csv(io.StringIO(text), keep_default_na=False)
    assert encoder.encode(kept).codes[:, 2].tolist() == [2, 0, -1]
