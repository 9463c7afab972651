"""Learn a network from cases with a third of their cells missing.

EM uses every row. Dropping the incomplete ones leaves few, and gives a worse model.
"""

import numpy as np

import tensorjt as tjt

truth = tjt.example()
jt, rng = tjt.compile(truth), np.random.default_rng(0)


def simulate(count: int, seed: int) -> np.ndarray:
    draws = jt.sample(count, seed=seed)
    return jt.encode({name: draws[name] for name in truth.variables}).array


codes, held_out = simulate(3000, seed=1), tjt.Codes(simulate(20_000, seed=2))
codes = np.where(rng.random(codes.shape) < 1 / 3, -1, codes)
complete = codes[(codes >= 0).all(axis=1)]

structure = tjt.Structure(truth.parents, states=truth.variables)
by_em = tjt.fit(structure, tjt.Codes(codes), pseudocount=0.5)
by_dropping = tjt.fit(structure, tjt.Codes(complete), pseudocount=0.5)
print(by_em, by_dropping, sep="\n")

models = {"the true model": truth, "EM": by_em.model, "complete rows only": by_dropping.model}
scores = {name: tjt.compile(net).log_evidence(held_out).mean() for name, net in models.items()}
for name, score in scores.items():
    print(f"{name:<20}{score:9.4f} held-out log-likelihood for each case")

assert by_em.converged
assert (np.diff(by_em.objectives) > 0).all()
assert scores["EM"] > scores["complete rows only"]
assert scores["EM"] > scores["the true model"] - 0.05
