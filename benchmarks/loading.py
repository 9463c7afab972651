"""Time `tensorjt.load` beside pyAgrum's C++ reader on the bnlearn networks.

Run as `python -m benchmarks.loading [FOLDER]`. Both read the same uncompressed BIF file.
"""

import argparse
import gzip
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyagrum

import tensorjt as tjt

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "data" / "bnlearn"


def best_seconds(readers: list[Callable[[str], object]], path: Path, budget: float) -> list[float]:
    """Each reader's best time. They take turns, so that a busy moment slows both."""
    times: list[list[float]] = [[] for _ in readers]
    while len(times[0]) < 3 or sum(map(sum, times)) < budget:
        for reader, seconds in zip(readers, times, strict=True):
            start = time.perf_counter()
            reader(str(path))
            seconds.append(time.perf_counter() - start)
    return list(map(min, times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--seconds", type=float, default=0.5, help="time to spend on a network")
    options = parser.parse_args()
    packed = sorted(options.folder.glob("*.bif.gz"), key=lambda path: path.stat().st_size)
    if not packed:
        parser.error(f"no *.bif.gz files in {options.folder}")
    print(f"{'network':<12}{'kB':>8}{'tensorjt, ms':>15}{'pyAgrum, ms':>15}{'times as fast':>15}")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for source in packed:
            path = Path(folder, source.stem)
            size = path.write_bytes(gzip.decompress(source.read_bytes()))
            try:
                ours, theirs = best_seconds([tjt.load, pyagrum.loadBN], path, options.seconds)
            except pyagrum.GumException:
                print(f"{path.stem:<12}{size / 1e3:>8.1f}   pyAgrum cannot read it")
                continue
            ratios.append(theirs / ours)
            print(
                f"{path.stem:<12}{size / 1e3:>8.1f}{ours * 1e3:>15.2f}{theirs * 1e3:>15.2f}"
                f"{ratios[-1]:>15.2f}"
            )
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
