"""`tensorjt uai` on the UAI 2014 instances: whole processes, with the answers checked.

With `--peer`, pyAgrum's Markov-network engine gets 60 s and 8 GB for each instance's marginals.
Only its inference is timed.
"""

import argparse
import csv
import resource
import time

import numpy as np

import tensorjt as tjt
from benchmarks import common, peer
from tensorjt.formats.uai import read_evidence

FOLDER = common.DATA / "uai"
PEER_SECONDS = 60


def numbers(text):
    return np.array(text.split()[1:], float)


def solve(name, task):
    files = [FOLDER / f"{name}.uai.{ending}" for ending in ("gz", "evid")]
    taken, peak, output = common.process("-m", "tensorjt", "uai", *files, "--task", task)
    expected = numbers((FOLDER / f"{name}.uai.{task}").read_text())
    tolerance = {"atol": 1e-6, "rtol": 0} if task == "MAR" else {"rtol": 5e-6}
    np.testing.assert_allclose(numbers(output), expected, **tolerance, err_msg=name)
    return taken, peak


def peer_seconds(name):
    import pyagrum

    resource.setrlimit(resource.RLIMIT_AS, (peer.MEMORY, peer.MEMORY))
    net = tjt.load(FOLDER / f"{name}.uai.gz")
    (evidence,) = read_evidence(FOLDER / f"{name}.uai.evid", net)
    refusals = MemoryError, RuntimeError, pyagrum.GumException, tjt.TensorJTError
    try:
        field = tjt.to_pyagrum(net)
        start = time.perf_counter()
        engine = pyagrum.ShaferShenoyMRFInference(field)
        engine.setEvidence(evidence)
        engine.makeInference()
        for variable in net.variables:
            engine.posterior(variable)
    except Exception as error:
        # From its own threads, a lack of memory comes as a plain Exception.
        if isinstance(error, refusals) or "bad_alloc" in str(error):
            return None
        raise
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", nargs="*", help="the beginnings of their names")
    parser.add_argument("--peer", action="store_true")
    options = parser.parse_args()
    with (FOLDER / "index.tsv").open() as index:
        rows = [
            row for row in csv.DictReader(index, delimiter="\t") if "none" not in row["answers"]
        ]
    header = "Instance", "MAR, s", "PR, s", "Peak MB", "pyAgrum, s", "Times as fast"
    table = common.Table(*header, ratios=header[-1:])
    for name in (row["name"] for row in rows):
        if name.startswith(tuple(options.instances or [""])):
            (mar, mar_peak), (pr, pr_peak) = solve(name, "MAR"), solve(name, "PR")
            other = None
            if options.peer:
                (other,) = common.in_new_processes(peer_seconds, [(name,)], PEER_SECONDS)
            ratio = other / mar if other and other > 1 else None
            table.add(name, mar, pr, max(mar_peak, pr_peak), other, ratio)
    table.close()


if __name__ == "__main__":
    main()
