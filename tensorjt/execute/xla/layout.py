"""How many cases and rows one instruction takes, for each kind of device."""

import math
from typing import NamedTuple

import jax

from tensorjt.lowering.circuit import Circuit

_TILE_BYTES = 2**30
_INSTRUCTION_ENTRIES = 1024
"""On a CPU, enough to hide the loop's overhead, and few enough to stay in the nearest cache."""
_GPU_INSTRUCTION_ENTRIES = 2**22


class Layout(NamedTuple):
    """A tile has `lanes` cases, and an instruction computes `width` rows for them."""

    lanes: int
    width: int


def on_cpu() -> bool:
    """Whether JAX's default device is the processor."""
    return jax.default_backend() == "cpu"


def case_entries(circuit: Circuit) -> int:
    """An upper bound on the entries that one case of a tile holds."""
    packed = circuit.first_row + len(circuit.counts) + len(circuit.results)
    return packed + 2 * (len(circuit.exports) + circuit.first_row - circuit.first_import)


def layout(circuit: Circuit, itemsize: int, most_lanes: int) -> Layout:
    """The fastest layout with at most `most_lanes` cases."""
    rows = max(len(circuit.counts), 1)
    if on_cpu():
        # Long rows stream well even from main memory; short ones do not, even from the cache.
        lanes = min(max(_power_of_two(_TILE_BYTES / (rows * itemsize)), 32), 1024 // itemsize)
        if circuit.crown.steps:
            lanes = 32  # The crown takes them one by one.
        entries = _INSTRUCTION_ENTRIES
    else:
        lanes, entries = 2**16, _GPU_INSTRUCTION_ENTRIES
    lanes = min(lanes, most_lanes)
    # A level's last block is half empty on average, so thin levels get narrow instructions.
    thin = _power_of_two(rows / max(circuit.depth, 1) / 2)
    return Layout(lanes, max(min(_power_of_two(entries / lanes), thin, 256), 4))


def _power_of_two(most: float) -> int:
    return 1 << max(math.floor(math.log2(most)), 0)
