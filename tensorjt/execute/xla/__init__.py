"""The runners that JAX compiles. Nothing here is imported until it is needed."""
