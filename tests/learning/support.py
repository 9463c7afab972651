"""Simulated cases, and the likelihood and EM step by enumeration."""

import numpy as np

import tensorjt as tjt
from tests.oracle import Oracle


def simulated(net, count, missing=0.0, hidden=(), seed=0):
    """A column for each variable that is not hidden, with None in a share of the cells."""
    draws, rng = tjt.compile(net).sample(count, seed=seed), np.random.default_rng(seed + 1000)
    return {
        name: np.where(rng.random(count) < missing, None, draws[name])
        for name in net.variables
        if name not in hidden
    }


def records(columns):
    rows = zip(*columns.values(), strict=True)
    return [{n: v for n, v in zip(columns, row, strict=True) if v is not None} for row in rows]


def log_likelihood(net, cases, targets=()):
    total = sum(Oracle(net, case).log_evidence for case in cases)
    if targets:
        rest = ({n: v for n, v in case.items() if n not in targets} for case in cases)
        total -= log_likelihood(net, rest)
    return total


def em_step(net, cases, weights, pseudocount):
    counts = {name: pseudocount * (table > 0) for name, table in net.tables.items()}
    for case, weight in zip(cases, weights, strict=True):
        oracle = Oracle(net, case)
        for cpt in net.factors:
            counts[cpt.name] = counts[cpt.name] + weight * oracle.joint(list(cpt.variables))
    sums = {name: table.sum(axis=-1, keepdims=True) for name, table in counts.items()}
    return {
        name: np.divide(table, sums[name], out=net.tables[name].copy(), where=sums[name] > 0)
        for name, table in counts.items()
    }


def assert_same_tables(a, b, atol=1e-10):
    assert list(a.tables) == list(b.tables)
    for name in a.tables:
        np.testing.assert_allclose(a.tables[name], b.tables[name], rtol=0, atol=atol)


def pair():
    return tjt.BayesianNetwork(
        [tjt.CPT("A", 2, [0.5, 0.5]), tjt.CPT("B", 2, [[0.5, 0.5], [0.5, 0.5]], ["A"])]
    )


def latent_classes(weight=0.3, low=0.1, high=0.8):
    rows = [[1 - low, low], [1 - high, high]]
    items = [tjt.CPT(f"x{i}", 2, rows, ["h"]) for i in range(5)]
    return tjt.BayesianNetwork([tjt.CPT("h", 2, [1 - weight, weight]), *items])
