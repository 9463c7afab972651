"""Our own JSON format, which holds any model exactly. docs/formats.md describes it."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from tensorjt.errors import ModelError
from tensorjt.formats.info_json import info_entry, info_in
from tensorjt.formats.limits import Allowance
from tensorjt.formats.source import ModelFile, check_decoded
from tensorjt.model import (
    CPT,
    BayesianNetwork,
    Factor,
    Factors,
    MarkovNetwork,
    Network,
    Node,
    NoisyMax,
)
from tensorjt.model.labels import repeated
from tensorjt.model.potentials import Potential, Single
from tensorjt.model.tables import Floats, Placeholder, Table

VERSION = 1

Value = TypeVar("Value")
Variables = dict[str, list[str]]

_JSON_NAMES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "an integer",
    bool: "a bool",
}


def read(source: ModelFile) -> Network:
    """Parse a JSON model."""
    text = source.text()
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        message = f"This is not valid JSON: {error.msg}. Is it cut short?"
        raise source.error(message, error.lineno) from None
    except RecursionError:
        raise source.error("It is nested far deeper than any model is.") from None
    except ValueError as error:
        raise ModelError(str(error)) from None
    if not isinstance(document, dict) or document.get("format") != "tensorjt":
        raise ModelError('This JSON is not a tensorjt model, which has "format": "tensorjt".')
    if (version := _field(document, "version", int)) != VERSION:
        raise ModelError(f"It has version {version}, not {VERSION}. Upgrade tensorjt to read it.")
    net = _network(document)
    check_decoded("tables", [str(factor.name) for factor in net.factors])
    info = {entry["name"]: info_in(entry) for entry in document["variables"] if len(entry) > 2}
    return net.with_info(info, about=info_in(document))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ModelError(f"The key {repeated(key for key, _ in pairs)!r} is given twice; keep one.")
    return fields


def _field(holder: object, key: str, kind: type[Value]) -> Value:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, kind):
        raise ModelError(f"The field {key!r} is missing, or is not {_JSON_NAMES[kind]}.")
    return value


def _strings(holder: object, key: str) -> list[str]:
    strings = _field(holder, key, list)
    if not all(isinstance(item, str) for item in strings):
        raise ModelError(f"The field {key!r} must list only strings.")
    return strings


def _variables(document: dict[str, Any]) -> Variables:
    # A list, not an object, because tools that sort keys would reorder the variables.
    variables: Variables = {}
    for entry in _field(document, "variables", list):
        name, states = _field(entry, "name", str), _strings(entry, "states")
        check_decoded(name, states)
        if variables.setdefault(name, states) is not states:
            raise ModelError(f"Variable {name!r} is declared twice; keep one.")
    return variables


def _network(document: dict[str, Any]) -> Network:
    kind = _field(document, "kind", str)
    if kind not in ("bayesian", "markov"):
        raise ModelError(f"The field 'kind' is {kind!r}, but must be 'bayesian' or 'markov'.")
    variables = _variables(document)
    allowance = Allowance()
    factors: list[Factor | Factors] = []
    nodes = []
    for index, entry in enumerate(_field(document, "tables", list)):
        try:
            name = _field(entry, "name", str)
            if kind == "markov" and "scopes" in entry:
                factors.append(_stacked(entry, name, variables, allowance))
                continue
            scope = _declared(_strings(entry, "variables"), variables)
            if kind == "markov":
                shape = [len(variables[variable]) for variable in scope]
                factors.append(Factor(scope, name=name, **_values(entry, shape, allowance)))
            else:
                nodes.append(_node(entry, name, scope, variables, allowance))
        except ModelError as error:
            raise ModelError(f"In tables[{index}]: {error}") from None
    if kind == "markov":
        return MarkovNetwork(variables, factors)
    return BayesianNetwork.in_order(variables, nodes)


def _declared(scope: list[str], variables: Variables) -> list[str]:
    if unknown := [variable for variable in scope if variable not in variables]:
        raise ModelError(f"Variable {unknown[0]!r} is not declared.")
    return scope


def _stacked(
    entry: dict[str, Any], name: str, variables: Variables, allowance: Allowance
) -> Factors:
    scopes = _field(entry, "scopes", list)
    if not scopes or not all(type(s) is list and set(map(type, s)) <= {str} for s in scopes):
        raise ModelError("The field 'scopes' must list one or more lists of strings.")
    shape = [len(scopes), *(len(variables[v]) for v in _declared(scopes[0], variables))]
    values = _values(entry, shape, allowance)
    return Factors(scopes, values.get("table"), log_tables=values.get("log_table"), name=name)


def _node(
    entry: dict[str, Any], name: str, scope: list[str], variables: Variables, allowance: Allowance
) -> Node:
    if not scope or len(set(scope)) < len(scope):
        raise ModelError("Its variables must be the parents and then the child, each once.")
    *parents, child = scope
    states = variables[child]
    shape = [len(variables[variable]) for variable in scope]
    if entry.get("missing") is True and not entry.keys() & {"table", "log_table", "links"}:
        allowance.table(shape)
        return Placeholder.of_shape(child, states, shape, parents)
    if "links" not in entry:
        return CPT(child, states, parents=parents, name=name, **_values(entry, shape, allowance))
    given = _field(entry, "links", dict)
    if given.keys() != set(parents):
        raise ModelError(f"It needs one link for each of {parents}.")
    links = {p: _array(given, p, [len(variables[p]), len(states)], allowance) for p in parents}
    leak = _array(entry, "leak", shape[-1:], allowance)
    descending = _field(entry, "descending", bool)
    return NoisyMax(child, states, links, leak, descending=descending, name=name)


def _values(entry: dict[str, Any], shape: list[int], allowance: Allowance) -> dict[str, Floats]:
    keys = [key for key in ("table", "log_table") if key in entry]
    return {key: _array(entry, key, shape, allowance) for key in keys}


def _array(holder: object, key: str, shape: list[int], allowance: Allowance) -> Floats:
    size = allowance.table(shape)
    values = [-math.inf if value is None else value for value in _field(holder, key, list)]
    try:
        if len(values) == size and set(map(type, values)) <= {int, float}:
            return np.array(values, np.float64).reshape(shape)
    except OverflowError:
        pass
    raise ModelError(f"The field {key!r} must be a flat list of {size:,} numbers.")


def write(net: Network) -> Iterator[str]:
    """The lines of a JSON model: one for each variable, and one for each table."""
    kind = "bayesian" if isinstance(net, BayesianNetwork) else "markov"
    head = {"format": "tensorjt", "version": VERSION, "kind": kind, **info_entry(net.about)}
    yield "{"
    yield from (f'"{key}": {json.dumps(value, ensure_ascii=False)},' for key, value in head.items())
    yield '"variables": ['
    yield _lines(
        {"name": name, "states": states, **info_entry(net.info[name])}
        for name, states in net.variables.items()
    )
    yield '],\n"tables": ['
    yield _lines(map(_entry, net.factors))
    yield "]\n}"


def _lines(entries: Iterable[object]) -> str:
    return ",\n".join(f"  {json.dumps(entry, ensure_ascii=False)}" for entry in entries)


def _entry(factor: Potential) -> dict[str, object]:
    if isinstance(factor, Factors):
        return {"name": factor.name, "scopes": factor.scopes} | _numbers(factor)
    assert isinstance(factor, Single)
    entry: dict[str, object] = {"name": factor.name, "variables": factor.variables}
    if isinstance(factor, Placeholder):
        return entry | {"missing": True}
    if isinstance(factor, NoisyMax):
        links = dict(zip(factor.parents, map(_flat, factor.links), strict=True))
        return entry | {"links": links, "leak": _flat(factor.leak), "descending": factor.descending}
    return entry | (
        _numbers(factor) if isinstance(factor, Table) else {"table": _flat(factor.table)}
    )


def _numbers(factor: Table | Factors) -> dict[str, object]:
    return {"log_table" if factor.is_log else "table": _flat(factor.values)}


def _flat(values: Floats) -> list[float | None]:
    # JSON has no infinity, so the logarithm of zero is null.
    return [None if value == -math.inf else value for value in values.ravel().tolist()]
