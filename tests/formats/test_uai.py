import pytest

import tensorjt as tjt
from tensorjt.formats import uai
from tests.formats.support import LAWN, SAMPLES


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "input").write_text(text)
        return tmp_path / "input"

    return write


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("", [{}]),
        ("0\n", [{}]),
        ("1\n0\n", [{}]),
        ("1 1 2", [{"hose": "high"}]),
        ("1\n1 2\n", [{"hose": "high"}]),
        ("1\n1 1 2\n", [{"hose": "high"}]),
        ("2 1 0 2 1", [{"hose": "off", "wet": "yes"}]),
        ("2\n1 0\n2 1\n", [{"hose": "off", "wet": "yes"}]),
        ("2\n1 0 1\n0\n", [{"rain": "yes"}, {}]),
        ("2\n1 0 1\n2 0 0 2 1\n", [{"rain": "yes"}, {"rain": "no", "wet": "yes"}]),
    ],
)
def test_evidence(file, text, samples):
    assert uai.read_evidence(file(text), LAWN) == samples


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 3 0", "below 3 for an observed variable"),
        ("1 0 2", "below 2 for the state of variable rain"),
        ("2 0 0 0 1", "two states"),
        ("3 0 1", "ends before"),
        ("1 rain yes", "'rain'"),
    ],
)
def test_bad_evidence(file, text, cause):
    with pytest.raises(tjt.FormatError, match=f"line 1: .*{cause}"):
        uai.read_evidence(file(text), LAWN)


def test_query(file):
    assert uai.read_query(file("2 2 0\n"), LAWN) == ["wet", "rain"]
    for text in "1 3", "2 0", "1 0 1", "2 1 1":
        with pytest.raises(tjt.FormatError, match="line 1"):
            uai.read_query(file(text), LAWN)


def test_names_come_after_all_that_a_solver_reads(load_text, tmp_path):
    tjt.save(LAWN, tmp_path / "named.uai")
    tjt.save(load_text("uai", SAMPLES["uai"]), tmp_path / "numbered.uai")
    tables, comment = (tmp_path / "named.uai").read_text().split("\n#")
    assert tables == (tmp_path / "numbered.uai").read_text()
    with pytest.raises(tjt.FormatError, match="do not fit the model"):
        load_text("uai", tables + "#" + comment.replace('"off", ', ""))
