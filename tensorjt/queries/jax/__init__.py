"""`jt.jax`: inference as pure functions, for use inside JAX programs."""
