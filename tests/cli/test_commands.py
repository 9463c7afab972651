import math
from pathlib import Path

import pytest

import tensorjt as tjt


def states(row):
    return " ".join(row[name] for name in ("rain", "grass", "path"))


def test_mpe(run):
    assert run("mpe garden.bif -e path=wet").out.split()[-6:-4] == ["rain", "yes"]
    rows = run("mpe garden.bif --cases cases.csv").rows
    assert list(map(states, rows)) == ["yes wet wet", "no dry dry", "  "]
    assert float(rows[0]["log_joint"]) == pytest.approx(math.log(0.16))


def test_top_k_lists_the_possible_ranks_of_each_case(run, small_pieces):
    rows = run("mpe garden.bif --cases cases.csv --top-k 3").rows
    assert [(row["id"], row["case"], row["rank"], states(row)) for row in rows] == [
        ("007", "0", "1", "yes wet wet"),
        ("007", "0", "2", "no wet wet"),
        ("008", "1", "1", "no dry dry"),
        ("008", "1", "2", "yes wet wet"),
        ("008", "1", "3", "no wet wet"),
        ("009", "2", "1", "  "),
    ]


def test_marginal_map(run):
    (row,) = run("mpe garden.bif --map grass --format csv").rows
    assert (row["grass"], float(row["log_joint"])) == ("dry", pytest.approx(math.log(0.76)))
    assert "cannot be combined" in run("mpe garden.bif --map grass --top-k 2").err


def test_impute(run):
    assert run("impute garden.bif cases.csv").out.splitlines() == [
        "id,grass,path,rain",
        "007,wet,wet,yes",
        "008,dry,dry,no",
        "009,wet,dry,",
    ]


def test_samples_are_seeded_and_differ_from_piece_to_piece(run, small_pieces):
    command = "sample garden.bif -n 61 -e path=wet --seed"
    rows = run(f"{command} 1").rows
    assert len(rows) == 61
    assert set(map(states, rows)) == {"no wet wet", "yes wet wet"}
    assert rows[:-2] != rows[2:]
    assert rows == run(f"{command} 1").rows != run(f"{command} 2").rows


def test_samples_say_whose_they_are(run, small_pieces):
    rows = run("sample garden.bif --cases cases.csv -n 3").rows
    assert [(row["id"], row["case"]) for row in rows] == [
        (f"00{7 + case}", str(case)) for case in range(3) for _ in range(3)
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.parquet", "a.xlsx"])
def test_what_is_written_can_be_read(run, name):
    assert run(f"sample garden.bif -n 20 -o {name}").status == 0
    assert run(f"impute garden.bif {name}").out == run("sample garden.bif -n 20").out


def test_inspect(run):
    jt = tjt.compile(tjt.load("garden.bif"))
    assert run("inspect garden.bif").out == f"{jt}\n\nWhat query would run\n{jt.plan_for()}\n"
    assert "1 variable observed" in run("inspect garden.bif -e rain=yes").out
    Path("many.csv").write_text("rain,grass\n" + "yes,\nno,\n" * 9)
    assert "one jitted function on" in run("inspect garden.bif --cases many.csv --backend jax").out
    shown = run("inspect garden.bif --variables --tree --plan").out
    assert "  rain: no, yes\n" in shown
    assert "0 - 1: grass" in shown or "1 - 0: grass" in shown
    assert str(jt.plan) in shown


def test_convert(run):
    assert run("convert garden.bif garden.xdsl").status == 0
    assert tjt.load("garden.xdsl").tables["grass"].tolist() == [[0.9, 0.1], [0.2, 0.8]]
    assert "Name one file" in run("convert garden.bif").err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--task PR", [[math.log10(7)]]),
        ("a.evid --task pr", [[math.log10(4)]]),
        ("two.evid --task PR", [[math.log10(3)], [math.log10(4)]]),
        ("a.evid --task MAR", [[2, 2, 0, 1, 2, 0.5, 0.5]]),
        ("--task MPE", [[2, 0, 1]]),
        ("--task MMAP --query a.query", [[1, 0, 1]]),
    ],
)
def test_uai(run, folder, arguments, expected):
    (folder / "a.uai").write_text("MARKOV\n2\n2 2\n1\n2 0 1\n4\n0 3 2 2\n")
    (folder / "a.evid").write_text("1 0 1\n")
    (folder / "two.evid").write_text("2\n1 0 0\n1 0 1\n")
    (folder / "a.query").write_text("1 0\n")
    task, *lines = run(f"uai a.uai {arguments}").out.splitlines()
    assert f"TASK {task}" in arguments.upper()
    assert [list(map(float, line.split())) for line in lines] == list(map(pytest.approx, expected))


def test_help_and_version(run):
    assert "query" in run("--help").out
    assert run("--version").out.startswith("tensorjt 0.")
    assert run("query").status == 2
