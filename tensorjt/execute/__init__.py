"""The executable of a query, and the ways to run it: with NumPy, jitted, or traced."""
