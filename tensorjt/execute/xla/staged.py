"""Two jitted stages, with the crown run by NumPy between them.

A callback from one jitted function would wait for XLA's threads while it holds one of them, and so
deadlock on a single core or on several CPU devices.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tensorjt.execute.runner import Cases, Inputs
from tensorjt.execute.xla.interpreter import after_crown, before_crown, take
from tensorjt.execute.xla.runner import XlaRunner, widened
from tensorjt.lowering.semirings import Array
from tensorjt.plan.tables import Tables


class StagedRunner(XlaRunner):
    """A tile at a time, so that NumPy can narrow each case to the states that it leaves."""

    def _devices(self) -> Sequence[Any]:
        return [jax.local_devices()[0]]  # More would only share the cores that our threads use.

    def _compile(self, tables: Tables, inputs: Inputs) -> None:
        bytecode, semiring, ending = self.bytecode, self._traced_semiring, self._ending

        def begin(buffer: Array, arrays: Any, shared: Array, given: Array) -> tuple[Array, Array]:
            code, _ = arrays
            buffer = before_crown(bytecode, code, semiring, buffer, shared, given)
            return buffer, take(buffer, code.exports)

        def end(buffer: Array, arrays: Any, shared: Array, imports: Array, weights: Array) -> Any:
            code, for_ending = arrays
            buffer = after_crown(bytecode, code, semiring, buffer, shared, imports)
            return buffer, *ending.finish(semiring, for_ending, buffer, weights)

        def tile(rows: int) -> Any:
            return jax.ShapeDtypeStruct((rows, self.lanes), self.dtype)

        imports = tile(ending.circuit.first_row - ending.circuit.first_import)
        weights = np.zeros(self.lanes) if self.sums else None
        self._begin = self._executable_of(begin, inputs.shared, tile(len(inputs.entries)))
        self._end = self._executable_of(end, inputs.shared, imports, weights)

    def _execute(self, buffer: Array, inputs: Inputs, cases: Cases) -> tuple[Array, Array, Array]:
        lanes, semiring, on_host = self.lanes, self.semiring, Inputs(*map(np.asarray, inputs))
        evidence = on_host.cases(semiring, cases.codes, cases.likelihoods)
        finished = []
        for start in range(0, len(cases.codes), lanes):
            given = evidence[:, start : start + lanes]
            buffer, exports = self._begin(buffer, self._code, inputs.shared, widened(given, lanes))
            exports = np.asarray(exports)[:, : given.shape[1]]
            imports = self._ending.circuit.run_crown(semiring, on_host.shared, given, exports)
            imports = widened(imports, lanes)
            weights = widened(cases.weights[start : start + lanes], lanes) if self.sums else None
            buffer, *ended = self._end(buffer, self._code, inputs.shared, imports, weights)
            finished.append(ended)
        rows, sums = zip(*finished, strict=True)
        return buffer, np.concatenate(rows, axis=1), sums
