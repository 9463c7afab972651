"""What a step costs, in seconds for one case on one core.

The figures are rough rates of a desktop processor. Only their ratios matter, and only to speed.
"""

MULTIPLY_ADD = 0.08e-9
"""Inside a dense matrix product."""
ENTRY = 1.6e-9
"""Reading or writing one entry of a dense tensor, with its share of the transposes."""
DENSE_STEP = 6e-6
"""Starting one step with NumPy."""
TERM = 0.25e-9
"""One product of a packed circuit, in compiled code."""
ROW = 0.8e-9
"""Writing one sum of a packed circuit."""
CACHED_TERMS = 2**17
UNCACHED_SLOWDOWN = 2.5
"""How much slower a packed step with more terms is: a tile's operands no longer fit the cache."""
CROWN_STEP = 40e-6
"""Starting a dense step among packed ones: its share of compiling, or Python's time for a case."""
CROWN_SLOWDOWN = 1.5
"""How much slower such a step is than one on a whole batch, which has the cores to itself."""
BORDER = 30e-9
"""Moving one entry from packed steps to dense ones, and its adjoint back."""
NARROWING = 0.8
"""The share of a variable's states that a case's evidence typically leaves possible."""
LARGEST_PACKED = 2**23
"""The entries of the largest step that is searched for zeros."""


def dense_seconds(multiply_adds: float, entries: float) -> float:
    """A step run as a dense einsum that reads and writes `entries`."""
    return MULTIPLY_ADD * multiply_adds + ENTRY * entries


def packed_seconds(terms: float, rows: float) -> float:
    """A step run as `terms` products that are not zero, summed into `rows`."""
    return TERM * terms + ROW * rows


SECONDS_PER_MOVE = 5e-6
"""Trying one rotation of a contraction tree. The search counts all its work in such moves."""
MOVES_PER_VERTEX = 8
"""One greedy elimination, for each vertex."""
MOVES_PER_STEP = 12
"""Starting to anneal and regrouping the result, for each step."""
