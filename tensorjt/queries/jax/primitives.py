"""ln Z and all its derivatives as JAX primitives.

Differentiating the machine's loop in reverse would keep a copy of its buffer for every turn, and
`vmap` would run both sides of the fallback. Neither is needed. The gradient of ln Z is the
outward pass. Every higher derivative is symmetric, so it is its own transpose, and forward mode
computes it. And a `vmap` axis is just more cases.

The gradient by shared tables is a sum over cases, whose weights only the backward pass knows. A
pair of linear primitives, each the other's transpose, puts off the outward pass until then.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tensorjt.execute.xla.compensated import COMPENSATED
from tensorjt.execute.xla.interpreter import our_settings
from tensorjt.graph import Scope
from tensorjt.lowering.semirings import Array, Log
from tensorjt.plan.query import Query
from tensorjt.runtime.planner import Planner
from tensorjt.runtime.traced import Spec, Traced

# The inputs come in three parts, and a gradient covers a range of them.
EVIDENCE, CASE_TABLES, SHARED_TABLES = range(3)
_NOTHING = range(0)
_CACHED_ENTRIES = 2**16
_WORDS = 6


class Family:
    """The traced programs of one plan, each built once."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.graph = planner, planner.tables.graph
        self._traced: dict[Spec, Traced] = {}

    def traced(self, spec: Spec) -> Traced:
        """The program for a spec."""
        with self.planner.lock:
            if spec not in self._traced:
                self._traced[spec] = Traced(self.planner, spec)
            return self._traced[spec]


@dataclass(frozen=True)
class Function:
    """ln Z of a network, with its gradient by the input parts in `wanted`.

    It must stay callable: JAX's caches hold a primitive's other parameters strongly, and would
    then keep every planner alive.
    """

    family: Family
    per_case: Scope
    wanted: range = _NOTHING

    def __call__(self, shared: Array, cases: Array) -> tuple[Array, Array]:
        """ln Z on axes (cases,), and the gradient on axes (entries, cases)."""
        log_z, gradient, _ = _value.bind(shared, cases, function=self)
        return log_z, gradient

    def log_ratio(self, shared: Array, above: Array, below: Array) -> Array:
        """ln Z of each case `above` less that of its case `below`, or of the only one.

        Both may be huge, so the value comes from their unrounded parts.
        """
        log_z, _, words = _value.bind(shared, jnp.concatenate([above, below], 1), function=self)
        count, finite = above.shape[1], Log(jnp).finite(log_z)
        change = finite - lax.stop_gradient(finite)
        pair = jnp.broadcast_arrays(words[:, :count], words[:, count:])
        (ratio,) = _difference.bind(jnp.zeros(0, log_z.dtype), *pair, function=self)
        return jnp.where(
            log_z[:count] == -jnp.inf, -jnp.inf, ratio + change[:count] - change[count:]
        )

    def assignment(self, shared: Array, cases: Array, *uniforms: Array) -> Array:
        """Codes on axes (variables, cases): an MPE or, given a uniform for each, a sample."""
        return _assignment.bind(*lax.stop_gradient((shared, cases)), *uniforms, function=self)[0]

    @property
    def shared_tables(self) -> Scope:
        """The tables that are the same for all cases."""
        everything = set(range(len(self.family.graph.log_tables)))
        return tuple(sorted(everything.difference(self.per_case)))

    def traced(self, dtype: str) -> Traced:
        """The program for ln Z and the wanted gradient."""
        wanted, graph = self.wanted, self.family.graph
        variables = tuple(range(graph.visible)) if EVIDENCE in wanted else ()
        tables = self.per_case * (CASE_TABLES in wanted)
        tables += self.shared_tables * (SHARED_TABLES in wanted)
        return self.family.traced(Spec(Query("beliefs", variables, tables), self.per_case, dtype))

    def is_bulky(self, cases: int) -> bool:
        """Whether keeping each case's gradient costs more than running the inward pass twice."""
        planner, size = self.family.planner, self.size(self.wanted)
        is_slow = size * cases > _CACHED_ENTRIES and 16 * size > planner.plan.total_size
        return is_slow or size * cases > planner.options.budget // 4

    def size(self, parts: range) -> int:
        """The entries in some parts of the input."""
        graph = self.family.graph
        tables = [
            sum(graph.log_tables[t].size for t in ts) for ts in (self.per_case, self.shared_tables)
        ]
        return sum([sum(graph.cards[: graph.visible]), *tables][part] for part in parts)

    def entries(self, parts: range) -> slice:
        """Where some of the wanted parts are in the gradient."""
        start = self.size(range(self.wanted.start, parts.start))
        return slice(start, start + self.size(parts))


def _no_codes(function: Function, cases: Array) -> Array:
    return jnp.full((function.family.graph.visible, cases.shape[1]), -1, jnp.int8)


def _compute_value(shared: Array, cases: Array, *, function: Function) -> list[Array]:
    """ln Z, its gradient, and its float64 parts as words, which no caller's settings will round."""
    traced = function.traced(cases.dtype.name)
    parts, gradient, scale = traced.posteriors(shared, _no_codes(function, cases), cases)
    words = lax.bitcast_convert_type(lax.stop_gradient(parts), jnp.uint32)
    words = words.swapaxes(1, 2).reshape(_WORDS, cases.shape[1])
    return [COMPENSATED.from_parts(parts + scale, cases.dtype), gradient, words]


def _compute_difference(like: Array, *pair: Array, function: Function) -> list[Array]:
    words = (each.reshape(_WORDS // 2, 2, each.shape[1]).swapaxes(1, 2) for each in pair)
    above, below = (lax.bitcast_convert_type(each, jnp.float64) for each in words)
    return [COMPENSATED.difference(above, below, like.dtype)]


def _compute_pullback(shared: Array, cases: Array, weights: Array, *, function: Function) -> Any:
    traced = function.traced(cases.dtype.name)
    return [traced.posteriors(shared, _no_codes(function, cases), cases, weights)[1]]


def _plain_pullback(shared: Array, cases: Array, weights: Array, *, function: Function) -> Any:
    return [jnp.matmul(function(shared, cases)[1], weights, precision="highest")]


def _plain_slope(shared: Array, cases: Array, change: Array, *, function: Function) -> Any:
    return [jnp.matmul(change, function(shared, cases)[1], precision="highest")]


def _compute_assignment(
    shared: Array, cases: Array, *uniforms: Array, function: Function
) -> list[Array]:
    visible = function.family.graph.visible
    query = Query("sample") if uniforms else Query("maximum", tuple(range(visible)))
    traced = function.family.traced(Spec(query, function.per_case, cases.dtype.name))
    return [traced.assignment(shared, _no_codes(function, cases), cases, *uniforms)]


def _compute_curvature(
    shared: Array, cases: Array, *directions: Array, function: Function
) -> list[Array]:
    def derivative(order: int, at: Array) -> Array:
        if not order:
            return _compute_value(shared, at, function=function)[1]
        return jax.jvp(partial(derivative, order - 1), (at,), (directions[order - 1],))[1]

    return [derivative(len(directions), cases)]


def _value_jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, function: Function
) -> tuple[list[Array], list[Any]]:
    (shared, cases), (d_shared, d_cases) = primals, tangents
    changes = [(d_cases, range(SHARED_TABLES)), (d_shared, range(SHARED_TABLES, SHARED_TABLES + 1))]
    changes = [(change, parts) for change, parts in changes if not isinstance(change, ad.Zero)]
    needed = [*function.wanted, *(part for _, parts in changes for part in parts)]
    wider = replace(function, wanted=range(min(needed), max(needed) + 1))
    d_words = ad.Zero(ShapedArray((_WORDS, cases.shape[1]), jax.dtypes.float0))
    if not function.wanted and isinstance(d_cases, ad.Zero) and wider.is_bulky(cases.shape[1]):
        log_z, nothing, words = _value.bind(shared, cases, function=function)
        (d_log_z,) = _slope.bind(shared, cases, d_shared, function=wider)
        return [log_z, nothing, words], [d_log_z, jnp.zeros_like(nothing), d_words]
    log_z, gradient, words = _value.bind(shared, cases, function=wider)
    d_log_z = jnp.zeros_like(log_z)
    for change, parts in changes:
        own = gradient[wider.entries(parts)]
        d_log_z += (
            (own * change).sum(0)
            if change.ndim == 2
            else jnp.matmul(change, own, precision="highest")
        )
    result = gradient[wider.entries(function.wanted)]
    if not function.wanted:
        return [log_z, result, words], [d_log_z, jnp.zeros_like(result), d_words]

    # A direction must be able to differ between cases, or it could not stand in for a cotangent.
    def whole(shared: Array, cases: Array) -> Array:
        return jnp.concatenate(
            [cases, jnp.broadcast_to(shared[:, None], (len(shared), cases.shape[1]))]
        )

    everything = Function(
        function.family, function.per_case + function.shared_tables, range(SHARED_TABLES)
    )
    direction = whole(*map(ad.instantiate_zeros, tangents))
    (d_gradient,) = _curvature.bind(
        shared[:0], whole(shared, cases), direction, function=everything
    )
    full = replace(function, wanted=range(SHARED_TABLES + 1))
    return [log_z, result, words], [d_log_z, d_gradient[full.entries(function.wanted)], d_words]


def _curvature_jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, function: Function
) -> tuple[list[Array], list[Array]]:
    bind = partial(_curvature.bind, function=function)
    (result,) = bind(*primals)
    total = jnp.zeros_like(result)
    for index, tangent in enumerate(tangents):
        if index > 0 and not isinstance(tangent, ad.Zero):
            others = primals if index == 1 else (*primals[:index], *primals[index + 1 :])
            total += bind(*others, tangent)[0]
    return [result], [total]


def _curvature_transpose(
    cotangents: Sequence[Any], *arguments: Any, function: Function
) -> list[Any]:
    cotangent = ad.instantiate_zeros(cotangents[0])
    swapped = [cotangent if ad.is_undefined_primal(given) else given for given in arguments]
    (result,) = _curvature.bind(*swapped, function=function)
    return [result if ad.is_undefined_primal(given) else None for given in arguments]


def _batch(
    primitive: Primitive,
    _: Any,
    arguments: Sequence[Array],
    axes: Sequence[int | None],
    *,
    function: Function,
) -> tuple[list[Array], list[int | None]]:
    bind = partial(primitive.bind, function=function)
    pairs = list(zip(arguments, axes, strict=True))
    size = next((array.shape[axis] for array, axis in pairs if axis is not None), None)
    if size is None:
        results = bind(*arguments)
        return results, [None] * len(results)
    stacked = [
        jnp.broadcast_to(array, (size, *array.shape))
        if axis is None
        else jnp.moveaxis(array, axis, 0)
        for array, axis in pairs
    ]
    if axes[0] is not None and stacked[0].size:
        results = lax.map(lambda each: bind(*each), stacked)
        return results, [0] * len(results)
    count = stacked[1].shape[2]
    folded = [array.swapaxes(0, 1).reshape(array.shape[1], size * count) for array in stacked[1:]]
    shared = arguments[0] if axes[0] is None else jnp.zeros(0, stacked[0].dtype)
    results = [array.reshape(*array.shape[:-1], size, count) for array in bind(shared, *folded)]
    return results, [array.ndim - 2 for array in results]


def _primitive(name: str, compute: Callable[..., Any], shapes: Callable[..., Any]) -> Primitive:
    def lower(*arguments: Any, function: Function) -> Any:
        # No transformation sees inside, so here float64 is safe whatever the caller has set.
        with our_settings():
            return mlir.lower_fun(compute, multiple_results=True)(*arguments, function=function)

    primitive = Primitive(name)

    def run(*arrays: Array, function: Function) -> Any:
        with jax.disable_jit(False):
            return jax.jit(partial(primitive.bind, function=function))(*arrays)

    primitive.multiple_results = True
    primitive.def_impl(run)
    primitive.def_abstract_eval(shapes)
    mlir.register_lowering(primitive, lower)
    batching.fancy_primitive_batchers[primitive] = partial(_batch, primitive)
    return primitive


def _transformed_as(primitive: Primitive, plain: Callable[..., Any], transpose: Primitive) -> None:
    """Give a primitive, linear in its last argument, the rules of a plain function equal to it."""

    def jvp(primals: Sequence[Array], tangents: Sequence[Any], *, function: Function) -> Any:
        moved = {at: each for at, each in enumerate(tangents) if not isinstance(each, ad.Zero)}

        def of_moved(values: dict[int, Array]) -> Any:
            return plain(*(values.get(at, x) for at, x in enumerate(primals)), function=function)

        return jax.jvp(of_moved, ({at: primals[at] for at in moved},), (moved,))

    def batch(
        _: Any, arguments: Sequence[Array], axes: Sequence[Any], *, function: Function
    ) -> Any:
        if all(axis is None for axis in axes):
            return primitive.bind(*arguments, function=function), [None]
        return jax.vmap(partial(plain, function=function), tuple(axes))(*arguments), [0]

    def transposed(cotangents: Sequence[Any], *arguments: Any, function: Function) -> list[Any]:
        cotangent = ad.instantiate_zeros(cotangents[0])
        return [None, None, *transpose.bind(*arguments[:2], cotangent, function=function)]

    ad.primitive_jvps[primitive] = jvp
    ad.primitive_transposes[primitive] = transposed
    batching.fancy_primitive_batchers[primitive] = batch


def _value_shapes(_: ShapedArray, cases: ShapedArray, *, function: Function) -> list[ShapedArray]:
    count = cases.shape[1]
    shapes = (count,), (function.size(function.wanted), count)
    words = ShapedArray((_WORDS, count), jnp.dtype("uint32"))
    return [*(ShapedArray(shape, cases.dtype) for shape in shapes), words]


def _assignment_shapes(_: ShapedArray, cases: ShapedArray, *__: Any, function: Function) -> Any:
    return [ShapedArray((function.family.graph.visible, cases.shape[1]), jnp.dtype("int32"))]


_value = _primitive("tensorjt_log_partition", _compute_value, _value_shapes)
_difference = _primitive(
    "tensorjt_log_ratio",
    _compute_difference,
    lambda like, x, _, function: [ShapedArray(x.shape[1:], like.dtype)],
)
_curvature = _primitive("tensorjt_curvature", _compute_curvature, lambda _, x, *__, function: [x])
_assignment = _primitive("tensorjt_assignment", _compute_assignment, _assignment_shapes)
_slope = _primitive(
    "tensorjt_slope", _plain_slope, lambda _, x, __, function: [ShapedArray(x.shape[1:], x.dtype)]
)
_pullback = _primitive("tensorjt_pullback", _compute_pullback, lambda x, *_, function: [x])
_transformed_as(_slope, _plain_slope, _pullback)
_transformed_as(_pullback, _plain_pullback, _slope)
ad.primitive_jvps[_value] = _value_jvp
ad.primitive_jvps[_curvature] = _curvature_jvp
ad.primitive_transposes[_curvature] = _curvature_transpose
