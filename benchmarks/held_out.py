"""Learn from public tables, and score on every fifth row, which is held out.

Run as `python -m benchmarks.held_out`.
"""

from itertools import pairwise

import numpy as np
import pandas as pd

import tensorjt as tjt
from benchmarks.common import DATA

CLASSES = {"house-votes-84": "Class", "soybean": "class", "mushroom": "class"}


def split(name):
    """The rows to learn from, those held out, and the states that the whole table shows."""
    frame = pd.read_csv(DATA / "tables" / f"{name}.csv", na_values="?", keep_default_na=False)
    states = {column: sorted(frame[column].dropna().unique()) for column in frame}
    held_out = np.arange(len(frame)) % 5 == 0
    return frame[~held_out], frame[held_out], states


def score(structure, train, test, **options):
    """The held-out log-likelihood for each case."""
    fit = tjt.fit(structure, train, pseudocount=0.5, tol=1e-5, **options)
    return f"{tjt.compile(fit.model).log_evidence(test).mean():.2f}"


def classifiers():
    print("Naive Bayes: held-out accuracy by joint and by conditional likelihood")
    for name, label in CLASSES.items():
        train, test, states = split(name)
        structure = tjt.Structure({c: [label] for c in train.columns.drop(label)}, states)
        accuracies = []
        for targets in ([], [label]):
            fit = tjt.fit(structure, train, targets=targets, pseudocount=0.1, tol=1e-5)
            best = tjt.compile(fit.model).marginal_map([label], test.drop(columns=label))
            accuracies.append(f"{np.mean(best.assignment[label] == test[label]):.3f}")
        print(f"  {name}, {len(test)} rows:", *accuracies)


def latent_classes():
    print("Latent classes of the votes: held-out log-likelihood for each case")
    train, test, _ = split("house-votes-84")
    for count in (1, 2, 3, 4, 5):
        structure = tjt.Structure({c: ["h"] for c in train.columns.drop("Class")}, {"h": count})
        print(f"  {count}:", score(structure, train, test, hidden="h", restarts=3))


def hidden_markov():
    print("Hidden states for the 72 months of mvad: held-out log-likelihood for each case")
    train, test, _ = split("mvad")
    months = list(train.loc[:, "Jul.93":].columns)
    hidden = [f"h{t}" for t in range(len(months))]
    parents = {b: [a] for a, b in [*pairwise(hidden), *zip(hidden, months, strict=True)]}
    shared = dict.fromkeys(hidden[1:], "move") | dict.fromkeys(months, "emit")
    for count in (1, 3, 6):
        structure = tjt.Structure(parents, {"h0": count}, shared)
        print(
            f"  {count}:", score(structure, train[months], test[months], hidden=hidden, restarts=2)
        )


if __name__ == "__main__":
    classifiers()
    latent_classes()
    hidden_markov()
