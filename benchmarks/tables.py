"""Time tables of cases: frames of strings beside `Codes`, and the command line beside pyAgrum.

Run as `python -m benchmarks.tables [frames] [parquet] [memory]`. The cases are drawn from the
model, and each cell is observed with probability 0.2.
"""

import argparse
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tensorjt as tjt
from benchmarks import common, peer

DEFAULT_MODEL = common.model_path("alarm")
PEER_CASES = 2_000


def draw_cases(jt, rows: int) -> tuple[np.ndarray, pa.Table]:
    """The same cases as codes and as columns of strings."""
    codes = common.draw_codes(jt.model, rows)
    columns = {
        name: pa.array(states).take(pa.array(column, mask=column < 0))
        for (name, states), column in zip(jt.model.variables.items(), codes.T, strict=True)
    }
    return codes, pa.table(columns)


def best_seconds(work) -> float:
    return min(timeit.repeat(work, number=1, repeat=2))


def time_frames(jt, codes: np.ndarray, table: pa.Table) -> None:
    import polars as pl

    frames = {
        "pandas": (table.to_pandas(), lambda frame: frame.astype("category")),
        "Polars": (pl.from_arrow(table), lambda frame: frame.cast(pl.Categorical)),
        "Arrow": (table, lambda frame: [column.dictionary_encode() for column in frame.columns]),
    }
    expected = jt.marginals(tjt.Codes(codes)).log_evidence
    bare = best_seconds(lambda: jt.marginals(tjt.Codes(codes)))
    print(f"{'frame':<8}{'strings, s':>12}{'Codes, s':>10}{'cast, s':>10}{'ratio (target: 2)':>20}")
    for name, (frame, cast) in frames.items():
        np.testing.assert_allclose(jt.marginals(frame).log_evidence, expected, atol=1e-9)
        whole = best_seconds(lambda frame=frame: jt.marginals(frame))
        own = best_seconds(lambda frame=frame, cast=cast: cast(frame))
        print(f"{name:<8}{whole:>12.2f}{bare:>10.2f}{own:>10.2f}{whole / (bare + own):>20.2f}")


def run_query(model: Path, cases: Path, *options: str | Path) -> tuple[float, float]:
    """The seconds and the peak megabytes of a whole process."""
    command = "-m", "tensorjt", "query", model, "--cases", cases, *options
    return common.process(*command, keep_output=False)[:2]


def time_parquet(model: Path, table: pa.Table, folder: Path) -> None:
    rows = table[:PEER_CASES].to_pylist()
    peer_rate, expected = peer.best(model, [{k: v for k, v in row.items() if v} for row in rows])
    pq.write_table(table, cases := folder / "cases.parquet")
    seconds, _ = run_query(model, cases, "-o", results := folder / "results.parquet")
    first = next(pq.ParquetFile(results).iter_batches(len(expected)))
    np.testing.assert_allclose(np.transpose(first.columns), expected, atol=1e-9)
    rate = len(table) / seconds
    print(
        f"Parquet to Parquet: {seconds:.2f} s, {rate:,.0f} cases/s; pyAgrum {peer_rate:,.0f} "
        f"cases/s; {rate / peer_rate:.0f} times as fast (target: 300)"
    )


def measure_memory(model: Path, table: pa.Table, folder: Path) -> None:
    for copies in 1, 10:
        pq.write_table(pa.concat_tables([table] * copies), cases := folder / "cases.parquet")
        seconds, peak = run_query(model, cases, "--format", "parquet")
        print(f"{copies * len(table):>12,} rows, output discarded: {seconds:.1f} s, {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["frames", "parquet", "memory"])
    parser.add_argument("--model", type=Path, default=DEFAULT_MODEL)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    if unknown := set(options.parts) - {"frames", "parquet", "memory"}:
        parser.error(f"no such part: {unknown.pop()}")
    jt = tjt.compile(tjt.load(options.model))
    codes, table = draw_cases(jt, options.rows)
    with tempfile.TemporaryDirectory() as folder:
        if "frames" in options.parts:
            time_frames(jt, codes, table)
        if "parquet" in options.parts:
            time_parquet(options.model, table, Path(folder))
        if "memory" in options.parts:
            measure_memory(options.model, table, Path(folder))


if __name__ == "__main__":
    main()
