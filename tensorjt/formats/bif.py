"""The Bayesian Interchange Format, as JavaBayes, bnlearn, aGrUM and pgmpy write it."""

import itertools
import re
from collections.abc import Iterator

from tensorjt.formats import plain_bif, rows
from tensorjt.formats.builder import Builder, unsupported
from tensorjt.formats.numbers import spelled
from tensorjt.formats.scanner import SLASH_COMMENTS, Scanner, unquoted
from tensorjt.formats.source import Source
from tensorjt.formats.writing import conditional_tables, quoted
from tensorjt.model import BayesianNetwork, Network

_DISCRETE = re.compile(r"\s*+(?i:discrete)\s*+(?:\[\s*+([0-9]{1,9})\s*+\])?\s*+\{")


def read(source: Source) -> BayesianNetwork:
    """Parse a BIF file."""
    scanner = Scanner(source, SLASH_COMMENTS)
    return plain_bif.read(scanner.text) or read_in_full(scanner)


def read_in_full(scanner: Scanner) -> BayesianNetwork:
    """Parse any dialect, token by token."""
    builder = Builder(scanner.error)
    blocks = []
    # A few writers close the network's block at the end of the file, and a few have none.
    in_network = False
    while (keyword := scanner.peek()) or in_network:
        if keyword not in ("variable", "probability", "property", "}" if in_network else "network"):
            raise scanner.unexpected("'variable' or 'probability'")
        scanner.token()
        if keyword == "variable":
            _variable(scanner, builder)
        elif keyword == "probability":
            blocks.append(rows.block(scanner))
        elif keyword == "property":
            rows.property_text(scanner)
        elif in_network := keyword == "network":
            scanner.until("{")
    for block in blocks:
        rows.add_table(scanner, builder, block)
    return builder.network()


def _variable(scanner: Scanner, builder: Builder) -> None:
    head = scanner.until("{")
    names = rows.spaced_labels(head.text, 1)
    if len(names) != 1:
        raise scanner.error("Expected one name after 'variable'.", head.at)
    name, states = names[0], None
    while not scanner.accept("}"):
        if states is None and scanner.accept("type"):
            if not (kind := scanner.match(_DISCRETE)):
                if scanner.accept("discrete"):
                    raise scanner.unexpected(f"the states of {name!r}, as '[ 2 ] {{ a, b }}'")
                raise scanner.error(unsupported(name, unquoted(scanner.name("'discrete'"))))
            # The count is only a hint: files get it wrong, and the table checks the list.
            states = rows.spaced_labels(scanner.until("}").text, int(kind[1] or 0))
            scanner.accept(";")
        elif scanner.accept("property"):
            rows.property_text(scanner)
        else:
            raise scanner.unexpected(f"'type', 'property' or '}}' in variable {name!r}")
    builder.declare(name, states or (), head.at)


def write(net: Network) -> Iterator[str]:
    """The lines of a BIF file."""
    cpts = conditional_tables(net, "BIF")
    states = {name: list(map(_label, labels)) for name, labels in net.variables.items()}
    yield "network unnamed {\n}"
    for name, labels in states.items():
        yield f"variable {_label(name)} {{"
        yield f"  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};\n}}"
    for cpt in cpts:
        parents = ", ".join(map(_label, cpt.parents))
        yield f"probability ( {_label(cpt.variable)}{' | ' if parents else ''}{parents} ) {{"
        keys = itertools.product(*(states[parent] for parent in cpt.parents))
        for key, row in zip(keys, cpt.table.reshape(-1, len(cpt.states)), strict=True):
            lead = f"({', '.join(key)})" if key else "table"
            yield f"  {lead} {spelled(row, ', ')};"
        yield "}"


def _label(text: str) -> str:
    # Quotes only where they are needed, because not every reader takes them.
    return text if re.fullmatch(r"[\w.-]+", text, re.ASCII) else quoted(text, "BIF")
