"""What a jitted call makes of a tile's results, so that less has to leave the device."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tensorjt.execute.runner import output_rows
from tensorjt.execute.xla.interpreter import take
from tensorjt.execute.xla.traceback import Script, trace_back
from tensorjt.lowering.bytecode import Bytecode
from tensorjt.lowering.circuit import Circuit
from tensorjt.lowering.semirings import Array, Semiring, trusted
from tensorjt.lowering.traceback import Choice

_FAR_BELOW = -1e100


class Ending:
    """The checks and the outputs, as they are."""

    block_bytes = 2**21
    """The results of one call on a CPU. They are read while they are still in the cache."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self.checks = circuit, len(circuit.program.checks)
        self.rows = len(circuit.results)
        """The entries returned for each case."""
        self.sums = 0
        """The entries returned for all the cases together."""

    def arrays(self, bytecode: Bytecode) -> Any:
        """What `finish` reads, to be passed to it as an argument and not compiled in."""
        return bytecode.code.results

    def finish(
        self, semiring: Semiring, arrays: Any, buffer: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The tile's rows, and its share of the sums."""
        return take(buffer, arrays), 0


class ForWalk(Ending):
    """The same, for a traceback in NumPy, whose many short calls need many cases each."""

    block_bytes = 2**25


class Decoding(Ending):
    """The checks, then each variable's state in the maximum."""

    def __init__(self, circuit: Circuit, choices: Sequence[Choice], variables: int) -> None:
        super().__init__(circuit)
        self.choices, self.rows = choices, self.checks + variables

    def arrays(self, bytecode: Bytecode) -> Any:
        checks, outputs = np.split(bytecode.code.results, [self.checks])
        rows = outputs[output_rows(self.circuit.program, self.circuit.kept)]
        return checks, Script.of(self.choices), rows.view(np.int32)

    def finish(
        self, semiring: Semiring, arrays: Any, buffer: Array, weights: Array
    ) -> tuple[Array, Array]:
        checks, script, row_of = arrays
        states = trace_back(script, buffer, row_of, self.rows - self.checks)
        return jnp.concatenate([take(buffer, checks), states.astype(buffer.dtype)]), 0


class Summing(Ending):
    """The checks, and the weighted sum of the outputs. A case left out gets a Z of next to none."""

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit)
        self.rows, self.sums = self.checks, len(circuit.kept)

    def arrays(self, bytecode: Bytecode) -> Any:
        return np.split(bytecode.code.results, [self.checks])

    def finish(
        self, semiring: Semiring, arrays: Any, buffer: Array, weights: Array
    ) -> tuple[Array, Array]:
        checks, outputs = (take(buffer, rows) for rows in arrays)
        (z, bound), program = checks[:2], self.circuit.program
        if semiring.is_log:
            used = z + checks[2:].sum(axis=0) >= program.least_log_z
            left_out = jnp.minimum(z, _FAR_BELOW)
        else:
            used, left_out = trusted(z, bound, program.log_floor), jnp.zeros_like(z)
        values = jnp.where(used, semiring.to_linear(outputs), 0).astype(np.float64)
        return checks.at[0].set(jnp.where(used, z, left_out)), values @ weights
