"""Running a program as jitted code, with the tables and the evidence as arguments."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tensorjt.execute.runner import Cases, Inputs, Runner, Wiring, code_type
from tensorjt.execute.xla.endings import Decoding, Ending, Summing
from tensorjt.execute.xla.interpreter import our_settings, run_tile, store, window
from tensorjt.execute.xla.layout import case_entries, layout, on_cpu
from tensorjt.lowering.bytecode import Bytecode
from tensorjt.lowering.circuit import Circuit
from tensorjt.lowering.semirings import Array, Semiring
from tensorjt.plan.cost import packed_seconds
from tensorjt.plan.program import Op
from tensorjt.plan.tables import Tables
from tensorjt.system.machine import cores

_CALL_SECONDS = 6e-5
_GPU_BLOCK_BYTES = 2**29
_KEPT_BYTES = 2**23
_BLOCK_SECONDS = 0.1
_LOG_SLOWDOWN = 6
_CPU_OPTIONS: dict[str, Any] = {
    # Every core has a block of its own already.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # Higher levels unroll the loop over cases whole, and then do not vectorise it.
    "xla_backend_optimization_level": 1,
}


class XlaRunner(Runner):
    """The tiles, blocks and buffers of a compiled circuit.

    A block is split among the devices. With one CPU device, threads run a block each.
    """

    def __init__(
        self,
        ending: Ending,
        tables: Tables,
        wiring: Wiring,
        dtype: str,
        semiring: Semiring,
        budget: int,
        single: bool,
    ) -> None:
        circuit = ending.circuit
        super().__init__(circuit.program, dtype, semiring)
        self.kept, self._ending = circuit.kept, ending
        self.decodes, self.sums = isinstance(ending, Decoding), isinstance(ending, Summing)
        devices = self._devices()[: 1 if single else None]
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
        row_bytes = self.dtype.itemsize * max(ending.rows, tables.evidence_starts[-1], 1)
        block_bytes = ending.block_bytes if on_cpu() else _GPU_BLOCK_BYTES
        tiles = min(
            min(block_bytes, budget // 2) // (row_bytes * self.lanes),
            int(_BLOCK_SECONDS / self._tile_seconds) if on_cpu() else 64,
        )
        self._per_device = self.lanes * (1 if single else max(tiles, 1))
        self.block = self._per_device * len(devices)
        self._mesh = Mesh(np.array(devices), ("cases",))
        self._traced_semiring = type(self.semiring)(jnp)
        with our_settings():
            self._code = self._put((self.bytecode.code, ending.arrays(self.bytecode)))
            self._buffers = [self._new_buffer()]
            self._compile(tables, self.load(tables, wiring))

    @abstractmethod
    def _devices(self) -> Sequence[Any]:
        """The devices that may share a block."""

    @abstractmethod
    def _compile(self, tables: Tables, inputs: Inputs) -> None:
        """Make the executables."""

    @abstractmethod
    def _execute(self, buffer: Array, inputs: Inputs, cases: Cases) -> tuple[Array, Array, Array]:
        """The buffer for the next call, the ending's rows, and its sums in several parts."""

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

    def _executable_of(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Compile a function of the buffer, the code, and arguments shaped like these."""
        # Donating the buffer spares the operating system from clearing new pages at every call.
        jitted = jax.jit(function, donate_argnums=0)
        lowered = jitted.lower(self._buffers[0], self._code, *arguments)
        return lowered.compile(_CPU_OPTIONS if on_cpu() else None)

    def run(self, inputs: Inputs, cases: Cases) -> tuple[Array, Array]:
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
            buffer, results, sums = self._execute(buffer, inputs, cases)
            checks, outputs = self._split(np.asarray(results)[:, : len(cases.codes)])
            if self.sums:
                outputs = np.asarray(sums).sum(axis=0)
        if len(self._buffers) < self.workers:
            self._buffers.append(buffer)
        return checks, outputs

    def load(self, tables: Tables, wiring: Wiring) -> Inputs:
        with our_settings():
            return Inputs(*self._put(tuple(super().load(tables, wiring))))

    def rest(self) -> None:
        if self.bytecode.rows * self.lanes * self.dtype.itemsize > _KEPT_BYTES:
            self._buffers.clear()

    def seconds(self, rows: int) -> float:
        blocks, tiles = -(-rows // self.block), -(-rows // self.lanes)
        calls = blocks * (_CALL_SECONDS + 1e-9 * self.block * self._ending.rows)
        return (calls + tiles * self._tile_seconds) / min(blocks, self.workers)


class JitRunner(XlaRunner):
    """One executable, which loops over as many tiles of a block as there are cases for."""

    def _devices(self) -> Sequence[Any]:
        return list(jax.local_devices())

    def _compile(self, tables: Tables, inputs: Inputs) -> None:
        shape = tables.evidence_starts[-1], self.block
        self._no_likelihoods = self._put(np.zeros(shape, self.dtype), None, "cases")
        self._blank_codes = np.full((self.block, tables.graph.visible), -1, code_type(tables))
        blank = self._padded(Cases(self._blank_codes, None, np.zeros(0) if self.sums else None))
        self._executable = self._executable_of(self._block_function(), inputs, *blank)

    def _block_function(self) -> Any:
        semiring = self._traced_semiring
        lanes, bytecode, ending = self.lanes, self.bytecode, self._ending

        def run_block(
            buffer: Array, arrays: Any, inputs: Inputs, cases: Cases, job: Array
        ) -> tuple[Array, Array, Array]:
            (code, for_ending), (tiles, has_likelihoods) = arrays, job

            def tile(index: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                buffer, results, sums = state
                start = index * lanes
                evidence = partial(inputs.cases, semiring, window(cases.codes, start, lanes))
                given = lax.cond(
                    has_likelihoods,
                    lambda: evidence(window(cases.likelihoods, start, lanes, axis=1)),
                    lambda: evidence(None),
                )
                buffer = run_tile(bytecode, code, semiring, buffer, inputs.shared, given)
                weights = window(cases.weights, start, lanes) if self.sums else None
                rows, more = ending.finish(semiring, for_ending, buffer, weights)
                return (
                    buffer,
                    store(results, rows, start, axis=1),
                    sums + more if self.sums else None,
                )

            results = jnp.zeros((ending.rows, self._per_device), self.dtype)
            sums = jnp.zeros((1, ending.sums)) if self.sums else None
            buffer, results, sums = lax.fori_loop(
                jnp.int32(0), tiles, tile, (buffer, results, sums)
            )
            return buffer, results, sums

        whole, rows, columns = PartitionSpec(), PartitionSpec("cases"), PartitionSpec(None, "cases")
        sharded = jax.shard_map(
            run_block,
            mesh=self._mesh,
            in_specs=(rows, whole, whole, Cases(rows, columns, rows), whole),
            out_specs=(rows, columns, rows),
            check_vma=False,
        )
        return sharded if self._mesh.size > 1 else run_block

    def _padded(self, cases: Cases) -> tuple[Cases, Array]:
        """A whole block, and how much of it to read."""
        codes, likelihoods, weights = cases
        count, block = len(codes), self.block
        whole = self._blank_codes.copy()
        whole[:count] = codes
        tiles = -(-min(count, self._per_device) // self.lanes)
        job = np.array([tiles, likelihoods is not None], np.int32)
        likelihoods = self._no_likelihoods if likelihoods is None else widened(likelihoods, block)
        return Cases(whole, likelihoods, widened(weights, block) if self.sums else None), job

    def _execute(self, buffer: Array, inputs: Inputs, cases: Cases) -> tuple[Array, Array, Array]:
        buffer, results, sums = self._executable(buffer, self._code, inputs, *self._padded(cases))
        return buffer, results, sums


def widened(values: Array, width: int) -> Array:
    """An array with cases on its last axis, and zeros for more of them."""
    whole = np.zeros((*values.shape[:-1], width), values.dtype)
    whole[..., : values.shape[-1]] = values
    return whole
