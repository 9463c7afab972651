"""How good are two diagnostic tests, when nobody knows who is ill? NUTS in NumPyro answers.

Both tests are given in two towns whose prevalences differ. NumPyro samples the continuous unknowns,
and the network sums out the discrete ones: each person's illness, and any test that was skipped.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Beta
from numpyro.infer import MCMC, NUTS

import tensorjt as tjt

# For each table, the chance of "yes" in each row.
TRUTH = {"ill": [0.1, 0.5], "swab": [0.05, 0.8], "blood": [0.1, 0.9]}


def rows(chances: jax.Array) -> jax.Array:
    return jnp.stack([1 - chances, chances], axis=-1)


tables = {name: np.asarray(rows(np.array(chances))) for name, chances in TRUTH.items()}
net = tjt.BayesianNetwork(
    [
        tjt.CPT("town", ["north", "south"], [0.5, 0.5]),
        tjt.CPT("ill", ["no", "yes"], tables["ill"], parents=["town"]),
        tjt.CPT("swab", ["no", "yes"], tables["swab"], parents=["ill"]),
        tjt.CPT("blood", ["no", "yes"], tables["blood"], parents=["ill"]),
    ]
)
jt = tjt.compile(net, dtype="float32")

people = jt.sample(5000, seed=0).codes[0].copy()
people[:, 1] = -1
people[np.random.default_rng(0).random(len(people)) < 0.3, 3] = -1
codes, counts = np.unique(people, axis=0, return_counts=True)
fast = jt.jax.specialise(observed=["town", "swab"], unobserved=["ill"])


def model() -> None:
    # A test that is better than chance tells the ill from the well, and not the other way round.
    accurate = Beta(jnp.array([1.0, 4.0]), jnp.array([4.0, 1.0]))
    priors = {"ill": Beta(jnp.ones(2), 1.0), "swab": accurate, "blood": accurate}
    params = {name: jnp.log(rows(numpyro.sample(name, prior))) for name, prior in priors.items()}
    numpyro.factor("data", fast.log_partition(jt.params | params, codes) @ counts)


start = numpyro.infer.init_to_value(values=dict.fromkeys(TRUTH, jnp.array([0.2, 0.8])))
chain = MCMC(NUTS(model, init_strategy=start), num_warmup=300, num_samples=500, progress_bar=False)
chain.run(jax.random.key(0))

for name, draws in chain.get_samples().items():
    means, spreads = np.mean(np.asarray(draws), axis=0), np.std(np.asarray(draws), axis=0)
    for row, mean, spread, truth in zip(range(2), means, spreads, TRUTH[name], strict=True):
        parent = net.parents[name][0]
        given = f"{parent}={net.variables[parent][row]}"
        print(f"P({name}=yes | {given}) = {mean:.3f} +- {spread:.3f}; the data had {truth}")
        assert abs(mean - truth) < 4 * spread < 0.2
