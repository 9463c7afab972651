"""`jt.jax`: inference as pure functions, for use inside JAX programs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tensorjt.errors import OptionError
from tensorjt.lowering.semirings import Array
from tensorjt.queries.core import Core
from tensorjt.queries.jax.inputs import Arrays, Inputs, code_array, real_arrays
from tensorjt.queries.jax.primitives import EVIDENCE, Family, Function
from tensorjt.queries.parameters import check_names
from tensorjt.system.forking import require_jax

_NEEDS_KEY = "key must be one JAX random key, such as jax.random.key(0). For several, use vmap."


class JaxFunctions:
    """Functions of `params`, in their dtype, that compose with every JAX transformation.

    `codes` holds state positions on axes ([cases,] variables), with -1 for unobserved.
    `log_potentials` maps variables to scores on axes ([cases,] states) that belong to the model.
    An impossible case gives -inf, zero marginals, codes of -1 and a zero gradient. A code out of
    range gives NaN.
    """

    def __init__(self, core: Core, targets: tuple[int, ...]) -> None:
        self._core, self._targets = core, targets
        self._family = Family(core.planner)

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
        require_jax("jt.jax")
        core = self._core
        tables = real_arrays(params, "params")
        check_names(core, tables)
        given = real_arrays({} if scores is None else scores, "log_potentials")
        by_variable = dict(zip(core.numbers(list(given)), given.values(), strict=True))
        with core.naming_variables():
            return self._jitted(method.__name__, tables, code_array(codes), by_variable, **others)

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
        if not isinstance(key, jax.Array) and getattr(key, "dtype", None) != np.uint32:
            raise OptionError(_NEEDS_KEY)
        return self._call(self._sample, params, codes, log_potentials, key=key)

    def _log_partition(self, inputs: Inputs) -> Array:
        log_z, _ = Function(self._family, inputs.per_case)(inputs.shared, inputs.cases())
        return inputs.unbatched(jnp.where(inputs.is_valid, log_z, np.nan))

    def _log_evidence(self, inputs: Inputs) -> Array:
        function = Function(self._family, inputs.per_case)
        log_evidence = function.log_ratio(inputs.shared, inputs.cases(), inputs.model)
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
        try:
            uniforms = jax.random.uniform(key, shape, inputs.shared.dtype)
        except (TypeError, ValueError) as error:
            raise OptionError(_NEEDS_KEY) from error
        return inputs.unbatched(self._assignment(inputs, uniforms).T)

    def _assignment(self, inputs: Inputs, *uniforms: Array) -> Array:
        function = Function(self._family, inputs.per_case)
        codes = function.assignment(inputs.shared, inputs.cases(), *uniforms)
        return jnp.where(inputs.is_valid[None], codes, -1)
