"""Running programs. JAX is imported only by the modules whose names begin with `jax_`."""
