"""pyAgrum at its best: each engine is tried, with one single-threaded process on each core."""

import math
import os
import resource
import time

import numpy as np

import tensorjt as tjt
from benchmarks.common import in_new_processes

ENGINES = {
    "marginals": ["lazy", "shafer-shenoy"],
    "log_evidence": ["lazy, all tensors", "shafer-shenoy"],
    "mpe": ["mpe"],
}
CHECKED = 8
SECONDS = 1.5
MEMORY = 8 << 30


def inference(peer_net, engine):
    import pyagrum

    if engine == "shafer-shenoy":
        result = pyagrum.ShaferShenoyInference(peer_net)
    elif engine == "mpe":
        result = pyagrum.LazyPropagation(peer_net, 0, 1, False)
    else:
        result = pyagrum.LazyPropagation(peer_net)
        if engine == "lazy, all tensors":  # P(e) then needs no second propagation.
            result.setRelevantTensorsFinderType(0)
    result.setNumberOfThreads(1)
    return result


def _run(path, cases, engine, job, targets, same_columns):
    """Cases a second and the answers: ln P(e) then the marginals, or the MPE's log-joint."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    net = tjt.load(path)
    peer_net = tjt.to_pyagrum(net)
    peer = inference(peer_net, engine)
    if targets:
        peer.setTargets(set(targets))

    def answer(case):
        (peer.updateEvidence if same_columns else peer.setEvidence)(case)
        if job == "mpe":
            return peer.mpe()
        peer.makeInference()
        if job == "log_evidence":
            return [math.log(peer.evidenceProbability())]
        return [peer.posterior(name).toarray() for name in targets or net.variables]

    def completed(found):
        """Off the clock. P(e) can cost pyAgrum a second propagation, which it is spared."""
        if job == "mpe":
            return peer_net.log2JointProbability(found) * math.log(2)
        if job == "log_evidence":
            return found[0]
        return np.concatenate([[math.log(peer.evidenceProbability())], *found])

    answers, times = [], []
    try:
        for case in cases:
            start = time.perf_counter()
            found = answer(case)
            times.append(time.perf_counter() - start)
            if len(answers) < CHECKED:
                answers.append(completed(found))
            if len(times) > CHECKED and sum(times[1:]) > SECONDS:
                break
    except MemoryError:
        return None
    return (len(times) - 1) / sum(times[1:]), np.array(answers)


def best(path, cases, job="marginals", targets=None, same_columns=False, cores=None):
    """The best engine's cases a second and answers, or None if none finishes nine cases in 60 s."""
    cores = cores or len(os.sched_getaffinity(0))
    found = []
    for engine in ENGINES[job]:
        # An engine that needs this long for nine cases cannot beat the one before.
        timeout = 6 + 30 * cores / max(rate for rate, _ in found) if found else 60
        runs = in_new_processes(
            _run, [(path, cases, engine, job, targets, same_columns)] * cores, timeout
        )
        if all(runs):
            found.append((sum(rate for rate, _ in runs), runs[0][1]))
    return max(found, key=lambda run: run[0], default=(None, None))
