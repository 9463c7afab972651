"""Running a program as one jitted function, with the tables and the evidence as arguments."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tensorjt.lowering.bytecode import Bytecode
from tensorjt.lowering.circuit import Circuit
from tensorjt.lowering.semirings import Array
from tensorjt.lowering.traceback import Choice
from tensorjt.plan.cost import packed_seconds
from tensorjt.plan.problem import Problem
from tensorjt.plan.program import Op
from tensorjt.plan.tables import Ints, Tables
from tensorjt.runtime.machine import cores
from tensorjt.runtime.runner import Inputs, Runner, Wiring, code_type, output_rows
from tensorjt.runtime.xla.interpreter import our_settings, run_tile, store, take, window
from tensorjt.runtime.xla.layout import case_entries, layout, on_cpu
from tensorjt.runtime.xla.traceback import Script, trace_back

_CALL_SECONDS = 6e-5
_BLOCK_BYTES = {True: 2**21, False: 2**29}
"""The results of one call, by whether it is on a CPU."""
_KEPT_BYTES = 2**23
_BLOCK_SECONDS = 0.1
_LOG_SLOWDOWN = 6
_CPU_OPTIONS = {
    # Every core has a block of its own already.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # Higher levels unroll the loop over cases whole, and then do not vectorise it.
    "xla_backend_optimization_level": 1,
}


class JitRunner(Runner):
    """One executable, which loops over as many tiles of a block as there are cases for.

    A block is split among the local devices. With one CPU device, threads run a block each.
    """

    def __init__(
        self,
        circuit: Circuit,
        problem: Problem,
        wiring: Wiring,
        dtype: str,
        in_logs: bool,
        budget: int,
        single: bool,
        choices: Sequence[Choice] | None,
    ) -> None:
        super().__init__(circuit.program, dtype, in_logs)
        self.kept, self.decodes = circuit.kept, choices is not None
        tables, checks = problem.tables, len(self.program.checks)
        self._rows = checks + len(problem.cards) if self.decodes else len(circuit.results)
        devices = jax.local_devices()[: 1 if single else None]
        crown = self.program.peak_entries if circuit.crown.steps else 0
        held = case_entries(circuit) + tables.evidence_starts[-1]
        if on_cpu():
            self.workers = max(min(cores(), budget // (held + crown)) // len(devices), 1)
            fits = (budget // (self.workers * len(devices)) - crown) // held
        else:
            self.workers = 2  # One block is copied while the next is computed.
            free = (devices[0].memory_stats() or {}).get("bytes_limit", 8 * budget) // 16
            fits = min(budget, free) // (self.workers * (held + crown))
        self.lanes, width = layout(circuit, self.dtype.itemsize, 1 if single else max(fits // 2, 1))
        self.bytecode = Bytecode(circuit, width)
        self._tile_seconds = self._estimate(circuit)
        row_bytes = self.dtype.itemsize * max(self._rows, tables.evidence_starts[-1], 1)
        tiles = min(
            min(_BLOCK_BYTES[on_cpu()], budget // 2) // (row_bytes * self.lanes),
            int(_BLOCK_SECONDS / self._tile_seconds) if on_cpu() else 64,
        )
        self._per_device = self.lanes * (1 if single else max(tiles, 1))
        self.block = self._per_device * len(devices)
        self._mesh = Mesh(np.array(devices), ("cases",))
        self._buffers: list[Array] = []
        with our_settings():
            way_back = None
            if choices is not None:
                rows = self.bytecode.code.results[checks:][output_rows(self.program, circuit.kept)]
                way_back = Script.of(choices), rows.view(np.int32)
            self._code = self._put((self.bytecode.code, way_back))
            shape = tables.evidence_starts[-1], self.block
            self._no_likelihoods = self._put(np.zeros(shape, self.dtype), None, "cases")
            self._blank_codes = np.full((self.block, tables.graph.visible), -1, code_type(tables))
            self._buffers.append(self._new_buffer())
            arguments = self._buffers[0], self._code, self.load(tables, wiring), self._blank_codes
            self.lowered = self._jitted().lower(
                *arguments, self._no_likelihoods, np.zeros(2, np.int32)
            )
            self._executable = self.lowered.compile(_CPU_OPTIONS if on_cpu() else None)

    def _estimate(self, circuit: Circuit) -> float:
        bytecode = self.bytecode
        packed = packed_seconds(
            bytecode.code.instructions.left.size, len(bytecode) * bytecode.width
        )
        crown = circuit.crown_seconds
        work = packed * (self.lanes + 3) + crown * self.lanes + 1.5e-7 * len(bytecode)
        is_slow = self.semiring.is_log and Op.MAX not in circuit.ops
        return 1e-6 + work * (_LOG_SLOWDOWN if is_slow else 1)

    def _put(self, arrays: Any, *axes: str | None) -> Any:
        return jax.device_put(arrays, NamedSharding(self._mesh, PartitionSpec(*axes)))

    def _new_buffer(self) -> Array:
        shape = self.bytecode.rows * self._mesh.size, self.lanes
        with our_settings():
            return self._put(np.zeros(shape, self.dtype), "cases")

    def _jitted(self) -> Any:
        semiring = type(self.semiring)(jnp)
        lanes, bytecode = self.lanes, self.bytecode

        def run_block(
            buffer: Array, arrays: Any, inputs: Inputs, codes: Array, likelihoods: Array, job: Array
        ) -> tuple[Array, Array]:
            (code, way_back), (tiles, has_likelihoods) = arrays, job

            def tile(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
                buffer, results = state
                start = index * lanes
                evidence = partial(inputs.cases, semiring, window(codes, start, lanes))
                cases = lax.cond(
                    has_likelihoods,
                    lambda: evidence(window(likelihoods, start, lanes, axis=1)),
                    lambda: evidence(None),
                )
                buffer, rows = run_tile(bytecode, code, semiring, buffer, inputs.shared, cases)
                if way_back is not None:
                    checks = take(buffer, code.results[: len(self.program.checks)])
                    states = trace_back(way_back[0], buffer, way_back[1], self._rows - len(checks))
                    rows = jnp.concatenate([checks, states.astype(checks.dtype)])
                return buffer, store(results, rows, start, axis=1)

            results = jnp.zeros((self._rows, self._per_device), self.dtype)
            buffer, results = lax.fori_loop(jnp.int32(0), tiles, tile, (buffer, results))
            return buffer, results

        whole, rows, columns = PartitionSpec(), PartitionSpec("cases"), PartitionSpec(None, "cases")
        sharded = jax.shard_map(
            run_block,
            mesh=self._mesh,
            in_specs=(rows, whole, whole, rows, columns, whole),
            out_specs=(rows, columns),
            check_vma=False,
        )
        # Donating the buffer spares the operating system from clearing new pages at every call.
        return jax.jit(sharded if self._mesh.size > 1 else run_block, donate_argnums=0)

    def load(self, tables: Tables, wiring: Wiring) -> Inputs:
        with our_settings():
            return Inputs(*self._put(tuple(super().load(tables, wiring))))

    def run(self, inputs: Inputs, codes: Ints, likelihoods: Array | None) -> Array:
        count = len(codes)
        padded = self._blank_codes.copy()
        padded[:count] = codes
        weights = self._no_likelihoods
        if likelihoods is not None:
            weights = np.pad(likelihoods, ((0, 0), (0, self.block - count)))
        tiles = -(-min(count, self._per_device) // self.lanes)
        job = np.array([tiles, likelihoods is not None], np.int32)
        with (
            jax.enable_x64(True),
            jax.disable_jit(False),
            jax.debug_nans(False),
            jax.debug_infs(False),
            jax.transfer_guard("allow"),
        ):
            try:
                buffer = self._buffers.pop()
            except IndexError:
                buffer = self._new_buffer()
            buffer, results = self._executable(buffer, self._code, inputs, padded, weights, job)
            on_host = np.asarray(results)
        if len(self._buffers) < self.workers:
            self._buffers.append(buffer)
        return on_host[:, :count]

    def rest(self) -> None:
        if self.bytecode.rows * self.lanes * self.dtype.itemsize > _KEPT_BYTES:
            self._buffers.clear()

    def seconds(self, rows: int) -> float:
        blocks, tiles = -(-rows // self.block), -(-rows // self.lanes)
        calls = blocks * (_CALL_SECONDS + 1e-9 * self.block * self._rows)
        return (calls + tiles * self._tile_seconds) / min(blocks, self.workers)
