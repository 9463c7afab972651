"""Ways to make a compiled network take each of the paths that it otherwise picks by cost."""

import pytest

import tensorjt as tjt
from tensorjt.lowering import circuit, crown
from tensorjt.runtime import ladder, route

WAYS = ["dense", "packed", "crown", "jax", "jax-crown", "jax-gpu-crown"]


def compiler(way, monkeypatch):
    """`tjt.compile`, held to one runner. A crown is forced on the largest steps."""
    if way in ("packed", "crown"):
        build = route.Route._build
        monkeypatch.setattr(
            route.Route, "_build", lambda self, _, logs: build(self, "packed", logs)
        )
        monkeypatch.setattr(ladder, "TUNED_FOR", 3_000_000)
    if way.endswith("crown"):

        def largest(program, *_):
            steps = sorted(program.steps, key=lambda step: -step.form.size)
            return crown._between(program, {step.out for step in steps[:2]})

        monkeypatch.setattr(circuit, "crown_steps", largest)
    defaults = {"backend": "jax" if way.startswith("jax") else "numpy"}
    if "gpu" in way:  # A GPU's layout and lowering, on whatever device there is.
        monkeypatch.setattr("jax.default_backend", lambda: "gpu")
        monkeypatch.setattr(route, "_is_on_host", lambda _: False)
        defaults["max_memory"] = "20MB"
    return lambda net, **options: tjt.compile(net, **defaults | options)


def seeds(numpy, jax):
    """Parametrise by way and seed, with fewer seeds where each one compiles."""
    pairs = [
        (way, seed + 1000 * index)
        for index, way in enumerate(WAYS)
        for seed in range(jax if way.startswith("jax") else numpy)
    ]
    return pytest.mark.parametrize(("way", "seed"), pairs)
