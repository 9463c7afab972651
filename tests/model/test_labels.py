import numpy as np
import pytest

import tensorjt as tjt
from tensorjt.model.labels import Labels


@pytest.mark.parametrize(
    ("labels", "value", "position"),
    [
        (["1", "2", "3"], 1, 0),
        (["0", "1"], 1.0, 1),
        (["2.0", "1.0"], np.int64(1), 1),
        (["1.0", "1"], "1", 1),
        (["11", "1_1"], "1_1", 1),
        (["TRUE", "FALSE"], True, 0),
        (["True", "False"], np.False_, 1),
        (["Low", "High"], " high ", 1),
        (["a", "A"], "A", 1),
        (["9007199254740992.0", "9007199254740993.0"], 9007199254740993, 1),
    ],
)
def test_a_value_matches_by_what_it_says(labels, value, position):
    assert Labels(labels).position(value) == position


@pytest.mark.parametrize(
    ("labels", "value", "cause"),
    [
        (["1", "2", "3"], 0, "Unknown"),
        (["no", "yes"], 1, "Unknown"),
        (["1_1", "2"], 11, "Unknown"),
        (["low", "high"], "hihg", "Nearest choices: 'high'"),
        (["ab", "AB"], "Ab", "could be 'ab' or 'AB'"),
    ],
)
def test_anything_else_is_an_error(labels, value, cause):
    with pytest.raises(tjt.EvidenceError, match=cause):
        Labels(labels).position(value)
