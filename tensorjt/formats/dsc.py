"""Microsoft's DSC, as MSBN and bnlearn write it."""

import re

from tensorjt.formats import rows
from tensorjt.formats.builder import NetworkBuilder, unsupported
from tensorjt.formats.properties import pixels_in
from tensorjt.formats.scanner import SLASH_COMMENTS, Scanner, Span, labels, text_of
from tensorjt.formats.source import ModelFile
from tensorjt.model import BayesianNetwork

_DISCRETE = re.compile(
    r"\s*+discrete\s*+\[\s*+([0-9]{1,9})\s*+\]\s*+(?:=?\s*+\{(.*)\}\s*+)?", re.DOTALL | re.I
)


def read(source: ModelFile) -> BayesianNetwork:
    """Parse a DSC file."""
    scanner = Scanner(source, SLASH_COMMENTS)
    builder = NetworkBuilder(scanner.error)
    if scanner.accept("belief") or scanner.accept("diagnostic") or scanner.peek() == "network":
        scanner.expect("network")
        if scanner.peek() not in ("node", "{"):
            builder.found.about["title"] = scanner.name("the network's name")
    blocks = []
    while scanner.peek():
        if scanner.accept("node"):
            _node(scanner, builder)
        elif scanner.accept("probability"):
            blocks.append(rows.block(scanner))
        elif scanner.accept("properties") or scanner.peek() == "{":
            if scanner.block().strip():
                builder.found.drop("properties of the network")
        else:
            raise scanner.unexpected("'node' or 'probability'")
    for block in blocks:
        rows.add_table(scanner, builder, block, keys_are_positions=True)
    return builder.network(has_end_mark=False)


def _node(scanner: Scanner, builder: NetworkBuilder) -> None:
    words, at = [scanner.name()], scanner.at
    while scanner.peek() != "{":  # bnlearn writes a name with spaces as it is.
        words.append(scanner.name("'{'"))
    name, attributes = " ".join(words), scanner.attributes()
    builder.declare(name, _states(builder, name, attributes.pop("type", Span("untyped", at))), at)
    if texts := {key: value.text for key, value in attributes.items()}:
        builder.found.variables[name] = {
            "title": text_of(texts.pop("name", "")),
            "comment": text_of(texts.pop("description", "")),
            "position": pixels_in(texts.pop("position", "")),
        }
        builder.found.drop_keys(texts, {})


def _states(builder: NetworkBuilder, name: str, kind: Span) -> list[str]:
    match = _DISCRETE.fullmatch(kind.text)
    if not match:
        raise builder.error(unsupported(name, kind.text.strip()[:40]), kind.at)
    return builder.numbered(int(match[1]), kind.at) if match[2] is None else labels(match[2])
