"""Denoise small images with a neural network and a loopy CRF, trained together.

The network scores each pixel from its own noisy features. The CRF is a 4 by 4 grid whose edges
share one table. Its exact log-likelihood is the loss, so one gradient trains both.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import tensorjt as tjt

SIDE, BATCH, STEPS = 4, 64, 300
PIXELS = [f"{i},{j}" for i in range(SIDE) for j in range(SIDE)]
EDGES = [(f"{i},{j}", f"{i},{j + 1}") for i in range(SIDE) for j in range(SIDE - 1)]
EDGES += [(f"{i},{j}", f"{i + 1},{j}") for i in range(SIDE - 1) for j in range(SIDE)]


def grid(coupling: float) -> tjt.CompiledNetwork:
    edges = [tjt.Factor(edge, log_table=coupling * np.eye(2), name="edge") for edge in EDGES]
    return tjt.compile(tjt.MarkovNetwork(dict.fromkeys(PIXELS, 2), edges), dtype="float32")


# A pixel's label is the sign of the product of its two features, so no linear score can find it.
rng = np.random.default_rng(0)
draws = grid(1.0).sample(5000, seed=0)
labels = np.stack([draws[pixel].astype(int) for pixel in PIXELS], axis=1)
signs = rng.choice([-1, 1], labels.shape)
features = np.stack([signs, signs * (2 * labels - 1)], axis=-1) + rng.normal(
    0, 0.8, (*labels.shape, 2)
)

jt = grid(0.0)
free, rebuild = jt.trainable()
weights = {
    "first": jnp.asarray(rng.normal(size=(2, 32))),
    "bias": jnp.zeros(32),
    "second": jnp.zeros((32, 2)),
    "crf": free,
}


def scores(weights: dict, features: jax.Array) -> dict[str, jax.Array]:
    outputs = jax.nn.relu(features @ weights["first"] + weights["bias"]) @ weights["second"]
    return {pixel: outputs[:, index] for index, pixel in enumerate(PIXELS)}


def loss(weights: dict, features: jax.Array, labels: jax.Array) -> jax.Array:
    unary = scores(weights, features)
    return -jt.jax.log_evidence(rebuild(weights["crf"]), labels, log_potentials=unary).mean()


optimizer = optax.adam(0.02)


@jax.jit
def step(weights: dict, state: optax.OptState, features: jax.Array, labels: jax.Array) -> tuple:
    value, gradient = jax.value_and_grad(loss)(weights, features, labels)
    updates, state = optimizer.update(gradient, state)
    return optax.apply_updates(weights, updates), state, value


state = optimizer.init(weights)
for number in range(STEPS):
    rows = rng.integers(4000, size=BATCH)
    weights, state, value = step(weights, state, features[rows], labels[rows])
    if number % 50 == 0:
        print(f"step {number:3}: loss {value:.3f}")

unary, params = scores(weights, features[4000:]), rebuild(weights["crf"])
posteriors = jt.jax.marginals(params, log_potentials=unary)
alone, together = (
    np.mean(np.stack([by_pixel[pixel].argmax(axis=1) for pixel in PIXELS], axis=1) == labels[4000:])
    for by_pixel in (unary, posteriors)
)
coupling = (params["edge"] * (2 * np.eye(2) - 1)).sum() / 2
print(f"held-out accuracy: {alone:.3f} from the scores alone, {together:.3f} with the CRF")
print(f"learned coupling {coupling:.2f}; the images were drawn with 1.00")
assert together > alone + 0.05
assert abs(coupling - 1) < 0.15
