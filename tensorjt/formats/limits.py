"""How large a model file may be. A few bytes can declare a table that fills any memory."""

import math
from collections.abc import Sequence

from tensorjt.errors import ModelError

MAX_FILE_BYTES = 2**28
"""After decompression."""
MAX_ENTRIES = 2**26
"""Over all the tables of a file."""
MAX_STATES = 2**22
"""Over all the variables of a file that gives only their counts."""
MAX_AXES = 64
"""Of one table. NumPy allows no more."""
MAX_NESTING = 100
MAX_XML_ELEMENTS = 2**21


class Allowance:
    """Counts what a file declares, before any of it is allocated."""

    def __init__(self) -> None:
        self._entries = 0
        self._states = 0

    def table(self, shape: Sequence[int]) -> int:
        """Admit a table, and return its number of entries."""
        if len(shape) > MAX_AXES:
            raise ModelError(f"A table has {len(shape)} variables; the limit is {MAX_AXES}.")
        size = math.prod(shape)
        self._entries += size
        if self._entries > MAX_ENTRIES:
            raise ModelError(
                f"A table with 2^{math.log2(size):.1f} entries takes the file past the limit of "
                f"{MAX_ENTRIES:,} entries in all. Check its variables and their numbers of states."
            )
        return size

    def states(self, count: int) -> int:
        """Admit a variable with `count` states, and return the count."""
        if count < 1:
            raise ModelError("A variable has no states; it needs at least one.")
        self._states += count
        if self._states > MAX_STATES:
            raise ModelError(
                f"A variable with {count:,} states takes the file past the limit of "
                f"{MAX_STATES:,} states in all."
            )
        return count
