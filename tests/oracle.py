"""Inference by enumeration in log-space, and random models to compare it on.

The oracle reads only a network's public tables, and shares no code with the package.
"""

import numpy as np

import tensorjt as tjt


def log_sum(values, axis=None):
    peak = np.max(values, axis=axis, keepdims=True, initial=-np.inf)
    peak[~np.isfinite(peak)] = 0
    with np.errstate(divide="ignore"):
        total = np.log(np.exp(values - peak).sum(axis=axis, keepdims=True)) + peak
    return total.squeeze(axis)


def spread(table, variables, names):
    """A table with an axis for each of `names`, of length 1 where it has none."""
    order = np.argsort([names.index(variable) for variable in variables])
    shape = [table.shape[variables.index(name)] if name in variables else 1 for name in names]
    return np.transpose(table, order.astype(int)).reshape(shape)


class Oracle:
    """The whole joint table of a network, times the evidence of one case."""

    def __init__(self, net, evidence=None):
        self.net, self.names = net, list(net.variables)
        self.logs = np.zeros([len(states) for states in net.variables.values()])
        with np.errstate(divide="ignore"):
            for factor in net.factors:
                logs = factor.log_table if hasattr(factor, "log_table") else np.log(factor.table)
                self.logs = self.logs + spread(logs, factor.variables, self.names)
            self.log_normaliser = log_sum(self.logs)
            for name, finding in (evidence or {}).items():
                if isinstance(finding, tjt.Likelihood):
                    weights = np.asarray(finding.values, float)
                else:
                    allowed = finding if isinstance(finding, set) else {finding}
                    weights = np.array([float(state in allowed) for state in net.variables[name]])
                self.logs = self.logs + spread(np.log(weights), [name], self.names)
        self.log_z = float(log_sum(self.logs))
        self.is_possible = self.log_z > -np.inf
        self.log_evidence = self.log_z - self.log_normaliser if self.is_possible else -np.inf

    def log_weights(self, names):
        others = tuple(axis for axis, name in enumerate(self.names) if name not in names)
        kept = [name for name in self.names if name in names]
        return np.transpose(log_sum(self.logs, others), [kept.index(name) for name in names])

    def joint(self, names):
        return np.exp(self.log_weights(names) - self.log_z)

    def log_score(self, assignment):
        states = tuple(self.net.variables[name].index(s) for name, s in assignment.items())
        return self.log_weights(list(assignment))[states]


def random_logs(rng, shape, zeros, spread):
    logs = np.array(rng.normal(size=shape) * spread)
    logs[np.asarray(rng.random(shape) < zeros)] = -np.inf
    return logs


def random_network(seed, size=None):
    """Either kind, with zeros, one-state variables, loose parts and extreme magnitudes."""
    rng = np.random.default_rng(seed)
    count = size or int(rng.integers(1, 9))
    cards = {f"v{i}": int(rng.choice([1, 2, 2, 3, 3, 4])) for i in range(count)}
    names = list(cards)
    zeros, scale = rng.choice([0, 0.2, 0.4]), rng.choice([1, 1, 30, 500])

    def some(among, most):
        return [str(name) for name in rng.permutation(among)[: rng.integers(most + 1)]]

    if seed % 2:
        factors = []
        for _ in range(rng.integers(2 * count + 1)):
            scope = some(names, 3)
            logs = random_logs(rng, [cards[name] for name in scope], zeros, scale)
            logs[(0,) * len(scope)] = rng.normal() * scale
            factors.append(tjt.Factor(scope, log_table=logs))
        return tjt.MarkovNetwork(cards, factors)
    cpts = []
    for index, name in enumerate(names):
        parents = some(names[:index], 3)
        logs = random_logs(rng, [cards[v] for v in (*parents, name)], zeros, scale)
        logs[np.isinf(logs).all(axis=-1), rng.integers(cards[name])] = 0
        logs -= log_sum(logs, -1)[..., None]
        cpts.append(tjt.CPT(name, cards[name], parents=parents, log_table=logs))
    return tjt.BayesianNetwork([cpts[index] for index in rng.permutation(count)])


def random_evidence(net, rng, soft=True):
    evidence = {}
    for name, states in net.variables.items():
        kind = rng.choice(["none", "hard", "set", "weights"], p=[0.55, 0.25, 0.1, 0.1])
        if kind == "hard":
            evidence[name] = str(rng.choice(states))
        elif kind == "set" and soft:
            evidence[name] = {str(state) for state in rng.choice(states, 2)}
        elif kind == "weights" and soft:
            evidence[name] = tjt.Likelihood(np.exp(rng.normal(size=len(states)) * 3))
    return evidence
