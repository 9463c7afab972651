"""From a program to array code: dense einsums, and the packed circuit. It needs no JAX."""
