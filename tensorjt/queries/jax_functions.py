"""`jt.jax`: inference as pure functions, for use inside JAX programs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tensorjt.cases import Codes
from tensorjt.errors import EvidenceError, ModelError
from tensorjt.lowering.semirings import Array
from tensorjt.queries.core import Core
from tensorjt.queries.jax_inputs import Arrays, Inputs
from tensorjt.queries.parameters import check_names
from tensorjt.runtime.xla.primitives import EVIDENCE, Family, Function


class JaxFunctions:
    """Functions of `params`, in their dtype, that compose with every JAX transformation.

    `codes` holds state positions on axes ([cases,] variables), with -1 for unobserved.
    `log_potentials` maps variables to scores on axes ([cases,] states) that belong to the model.
    An impossible case gives -inf, zero marginals, codes of -1 and a zero gradient. A code out of
    range gives NaN.
    """

    def __init__(self, core: Core, targets: tuple[int, ...]) -> None:
        self._core, self._targets = core, targets
        self._family = Family(core.engine)

        # By name: JAX's caches hold their static arguments, and a method would keep all this alive.
        def call(method: str, *arguments: Any, **others: Array) -> Any:
            return getattr(self, method)(Inputs.of(core, *arguments), **others)

        # Jitted, so that a call outside the caller's own jit is one call as well.
        self._jitted = jax.jit(call, static_argnums=0)

    def _call(
        self,
        method: Callable[..., Any],
        params: Arrays,
        codes: Any,
        scores: Arrays | None,
        **others: Array,
    ) -> Any:
        codes = codes.array if isinstance(codes, Codes) else codes
        if isinstance(codes, np.ndarray | list | tuple):
            codes = _narrowed(codes)
        if codes is not None and not hasattr(codes, "dtype"):
            raise EvidenceError("codes must be an integer array or None; use jt.encode(evidence).")
        if not isinstance(params, Mapping) or not isinstance(scores, Mapping | None):
            raise ModelError("params and log_potentials must be dicts of arrays, like jt.params.")
        arrays = [{k: _array(v) for k, v in given.items()} for given in (params, scores or {})]
        with self._core.naming_variables():
            return self._jitted(method.__name__, arrays[0], codes, arrays[1], **others)

    def log_partition(
        self, params: Arrays, codes: Any = None, *, log_potentials: Arrays | None = None
    ) -> Array:
        """ln of the sum of the weights of the assignments that agree with `codes`."""
        return self._call(self._log_partition, params, codes, log_potentials)

    def log_evidence(
        self, params: Arrays, codes: Any = None, *, log_potentials: Arrays | None = None
    ) -> Array:
        """`log_partition` with the codes, less `log_partition` without them."""
        return self._call(self._log_evidence, params, codes, log_potentials)

    def marginals(
        self, params: Arrays, codes: Any = None, *, log_potentials: Arrays | None = None
    ) -> dict[str, Array]:
        """Each target's posterior, on axes ([cases,] states)."""
        arrays = self._call(self._marginals, params, codes, log_potentials)
        return dict(zip(self._core.states(self._targets), arrays, strict=True))

    def mpe(
        self, params: Arrays, codes: Any = None, *, log_potentials: Arrays | None = None
    ) -> tuple[Array, Array]:
        """The codes of a most probable assignment, and the logarithm of its weight."""
        best, log_score = self._call(self._mpe, params, codes, log_potentials)
        return best, log_score

    def sample(
        self, params: Arrays, key: Array, codes: Any = None, *, log_potentials: Arrays | None = None
    ) -> Array:
        """The codes of one exact draw for each case."""
        return self._call(self._sample, params, codes, log_potentials, key=key)

    def _log_partition(self, inputs: Inputs) -> Array:
        log_z, _ = Function(self._family, inputs.per_case)(inputs.shared, inputs.cases())
        return inputs.unbatched(jnp.where(inputs.is_valid, log_z, np.nan))

    def _log_evidence(self, inputs: Inputs) -> Array:
        cases = inputs.cases()
        both = jnp.concatenate([cases, inputs.model], axis=1)
        log_z, _ = Function(self._family, inputs.per_case)(inputs.shared, both)
        observed, free = jnp.split(log_z, [cases.shape[1]])
        log_evidence = jnp.where(observed == -np.inf, -np.inf, observed - free)
        return inputs.unbatched(jnp.where(inputs.is_valid, log_evidence, np.nan))

    def _marginals(self, inputs: Inputs) -> list[Array]:
        function = Function(self._family, inputs.per_case, range(EVIDENCE, EVIDENCE + 1))
        _, marginals = function(inputs.shared, inputs.cases())
        rows = inputs.unbatched(jnp.where(inputs.is_valid[None], marginals, np.nan).T)
        starts = self._core.tables.evidence_starts
        return [rows[..., starts[target] : starts[target + 1]] for target in self._targets]

    def _mpe(self, inputs: Inputs) -> tuple[Array, Array]:
        best = self._assignment(inputs)
        # Scoring the assignment afresh makes the score differentiable, and right under ties.
        # Where there is none, the codes themselves give -inf or NaN.
        codes = jnp.where(best < 0, inputs.codes.astype(best.dtype), best)
        return inputs.unbatched(best.T), self._log_partition(inputs._replace(codes=codes))

    def _sample(self, inputs: Inputs, key: Array) -> Array:
        shape = len(self._core.graph.cards), 1 if inputs.length is None else inputs.length
        uniforms = jax.random.uniform(key, shape, inputs.shared.dtype)
        return inputs.unbatched(self._assignment(inputs, uniforms).T)

    def _assignment(self, inputs: Inputs, *uniforms: Array) -> Array:
        function = Function(self._family, inputs.per_case)
        codes = function.assignment(inputs.shared, inputs.cases(), *uniforms)
        return jnp.where(inputs.is_valid[None], codes, -1)


def _array(value: Any) -> Array:
    return value if hasattr(value, "dtype") else jnp.asarray(value, float)


def _narrowed(codes: Any) -> Array:
    """JAX would wrap a huge 64-bit code around, perhaps into range."""
    codes = codes if isinstance(codes, np.ndarray) else jnp.asarray(codes)
    is_wide = isinstance(codes, np.ndarray) and codes.dtype.kind in "iu" and codes.itemsize == 8
    return (
        np.where((codes < -1) | (codes > 2**30), 2**30, codes).astype(np.int32)
        if is_wide
        else codes
    )


def trainable(
    core: Core, frozen: Iterable[str]
) -> tuple[dict[str, Array], Callable[[Arrays], dict[str, Array]]]:
    """Finite leaves for an optimiser, and the function that makes `params` of them."""
    graph, dtype = core.graph, jax.dtypes.canonicalize_dtype(core.options.dtype)
    frozen = {frozen} if isinstance(frozen, str) else set(frozen)
    check_names(core, frozen)
    logs = {name: graph.log_tables[table] for name, table in graph.parameters.items()}
    free = {
        name: jnp.asarray(np.where(table > -np.inf, table, 0), dtype)
        for name, table in logs.items()
        if name not in frozen
    }

    def rebuild(free: Arrays) -> dict[str, Array]:
        own = jnp.result_type(*free.values()) if free else dtype
        params = {}
        for name, table in logs.items():
            if name in frozen:
                params[name] = jnp.asarray(table, own)
                continue
            values = jnp.where(table > -np.inf, free[name], -np.inf)
            params[name] = jax.nn.log_softmax(values) if graph.directed else values
        return params

    return free, rebuild
