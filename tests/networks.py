"""Small networks with known answers."""

from itertools import pairwise

import numpy as np

import tensorjt as tjt


def bernoulli(*chances):
    """Rows (1 - p, p)."""
    chances = np.array(chances, float)
    return np.stack([1 - chances, chances], axis=-1)


def disconnected():
    return tjt.BayesianNetwork(
        [
            tjt.CPT("A", 2, [0.7, 0.3]),
            tjt.CPT("B", 2, bernoulli(0.2, 0.9), ["A"]),
            tjt.CPT("C", 2, [0.4, 0.6]),
        ]
    )


def sprinkler():
    return tjt.BayesianNetwork(
        [
            tjt.CPT("C", 2, [0.5, 0.5]),
            tjt.CPT("S", 2, bernoulli(0.5, 0.1), ["C"]),
            tjt.CPT("R", 2, bernoulli(0.2, 0.8), ["C"]),
            tjt.CPT("W", 2, bernoulli((0, 0.9), (0.9, 0.99)), ["S", "R"]),
        ]
    )


def underflow():
    """The network, evidence that is too unlikely for a float, and ln P(evidence)."""
    children = [
        tjt.CPT(f"x{i}", 2, bernoulli(0.01, 0.02)[:: 1 if i < 200 else -1], ["C"])
        for i in range(400)
    ]
    evidence = {child.variable: "1" for child in children}
    return tjt.BayesianNetwork([tjt.CPT("C", 2, [0.5, 0.5]), *children]), evidence, -1703.438638


def overturned(length=3000):
    """Evidence that drives one state far below a float's range, and then brings it back."""
    cpts = [tjt.CPT("b0", 2, [0.5, 0.5])]
    cpts += [tjt.CPT(f"b{i}", 2, np.eye(2), [f"b{i - 1}"], name="copy") for i in range(1, length)]
    for i in range(length):
        step = 1 if i < length // 2 else -1
        cpts.append(tjt.CPT(f"x{i}", 2, bernoulli(0.9, 0.1)[::step], [f"b{i}"], name=f"e{step}"))
    evidence = {f"x{i}": "1" for i in range(length)}
    return tjt.BayesianNetwork(cpts), evidence, length / 2 * np.log(0.09)


def chain(length, log_table):
    names = [f"v{i}" for i in range(length)]
    links = [tjt.Factor(p, log_table=log_table, name="link") for p in pairwise(names)]
    return tjt.MarkovNetwork(dict.fromkeys(names, len(log_table)), links)


def grid(side, seed=0):
    rng = np.random.default_rng(seed)
    names = [[f"{i},{j}" for j in range(side)] for i in range(side)]
    pairs = [(row[j], row[j + 1]) for row in names for j in range(side - 1)]
    pairs += [(names[i][j], names[i + 1][j]) for i in range(side - 1) for j in range(side)]
    factors = [tjt.Factor(pair, log_table=rng.normal(size=(2, 2))) for pair in pairs]
    return tjt.MarkovNetwork({name: 2 for row in names for name in row}, factors)
