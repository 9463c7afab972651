"""Hugin's NET language, which SamIam, UnBBayes, gRain and aGrUM write too."""

from collections.abc import Iterator

import numpy as np

from tensorjt.formats import rows
from tensorjt.formats.builder import Builder, interval_labels, unsupported
from tensorjt.formats.numbers import spelled
from tensorjt.formats.scanner import PERCENT_COMMENTS, Scanner, Span, listed
from tensorjt.formats.source import Source
from tensorjt.formats.writing import conditional_tables, quoted, spellable
from tensorjt.model import BayesianNetwork, Network
from tensorjt.model.tables import ROW_SUM_TOLERANCE, Floats

_OTHER_KINDS = ("continuous", "decision", "utility", "function", "temporal", "instance")


def read(source: Source) -> BayesianNetwork:
    """Parse a NET file, or a single class that has no instances."""
    scanner = Scanner(source, PERCENT_COMMENTS)
    builder = Builder(scanner.error)
    if in_class := scanner.accept("class"):
        scanner.until("{")
    potentials = []
    while scanner.peek() != ("}" if in_class else ""):
        scanner.accept("discrete")
        if scanner.accept("node"):
            name, at = scanner.name(), scanner.at
            builder.declare(name, _states(scanner.attributes()), at)
        elif scanner.accept("potential"):
            potentials.append((*rows.header(scanner), scanner.at, scanner.attributes()))
        elif scanner.accept("net"):
            scanner.skip_block()
        elif (kind := scanner.peek()) in _OTHER_KINDS:
            scanner.token()
            scanner.accept("node")
            raise scanner.error(unsupported(scanner.name(), kind))
        elif in_class:
            scanner.name("'node', 'potential' or '}'")
            scanner.expect("=")
            scanner.skip_setting()
        else:
            raise scanner.unexpected("'node' or 'potential'")
    scanner.accept("}")
    scanner.finish()
    for children, parents, at, attributes in potentials:
        if len(children) != 1:
            raise scanner.error("Expected one variable and then its parents: (child | a b).", at)
        shape = builder.shape(children[0], parents, at)
        if "data" not in attributes:
            raise scanner.error(
                f"The potential of {children[0]!r} has no data. If it is an expression, have Hugin "
                "generate the table, and save again.",
                at,
            )
        data = attributes["data"]
        table = builder.arranged(children[0], scanner.nested_rows(data, shape[-1]), shape, at)
        builder.add(children[0], parents, _as_probabilities(table), at)
    return builder.network()


def _states(attributes: dict[str, Span]) -> list[str]:
    nothing = Span("", 0)
    states = listed(attributes.get("states", nothing))
    if any(states):
        return states
    # Only labelled nodes need labels; the other subtypes may leave them all empty.
    subtype = attributes.get("subtype", nothing).text.strip()
    values = listed(attributes.get("state_values", nothing))
    if subtype == "boolean":
        return ["false", "true"]
    if subtype == "interval":
        return interval_labels(values)
    return values or (states if len(states) == 1 else list(map(str, range(len(states)))))


def _as_probabilities(counts: Floats) -> Floats:
    """Normalise the rows that are counts. Rows that are nearly or not at all valid are left."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums = counts.sum(axis=-1, keepdims=True)
        are_counts = (np.abs(sums - 1) > ROW_SUM_TOLERANCE) & (sums > 0) & (sums < np.inf)
        return counts / np.where(are_counts, sums, 1)


def write(net: Network) -> Iterator[str]:
    """The lines of a NET file."""
    cpts = conditional_tables(net, "NET")
    yield "net {\n}"
    for name, states in net.variables.items():
        yield f"node {spellable(name, '[A-Za-z_][A-Za-z0-9_]*', 'NET')} {{"
        yield f"  states = ({' '.join(quoted(state, 'NET') for state in states)});\n}}"
    for cpt in cpts:
        parents = f" | {' '.join(cpt.parents)}" if cpt.parents else ""
        yield f"potential ({cpt.variable}{parents}) {{\n  data = {_nested(cpt.table)};\n}}"


def _nested(table: Floats) -> str:
    if table.ndim == 1:
        return f"({spelled(table)})"
    return "(" + "\n    ".join(map(_nested, table)) + ")"
