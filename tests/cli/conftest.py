import csv
import io
from dataclasses import dataclass

import pytest

import tensorjt as tjt
from tensorjt.cli import main


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with a model in which the path is wet exactly when the grass is."""
    monkeypatch.chdir(tmp_path)
    net = tjt.BayesianNetwork(
        [
            tjt.CPT("rain", ["no", "yes"], [0.8, 0.2]),
            tjt.CPT("grass", ["dry", "wet"], [[0.9, 0.1], [0.2, 0.8]], parents=["rain"]),
            tjt.CPT("path", ["dry", "wet"], [[1, 0], [0, 1]], parents=["grass"]),
        ]
    )
    tjt.save(net, "garden.bif")
    (tmp_path / "cases.csv").write_text("id,grass,path\n007,wet,\n008,,\n009,wet,dry\n")
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("tensorjt.cli.evidence._MOST_ROWS", 2)
