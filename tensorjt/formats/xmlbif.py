"""XMLBIF 0.3, and the older form with PROBABILITY elements."""

from collections.abc import Iterator

from tensorjt.formats import xml_tree
from tensorjt.formats.builder import Builder, unsupported
from tensorjt.formats.numbers import spelled
from tensorjt.formats.source import Source
from tensorjt.formats.writing import cannot_hold, conditional_tables
from tensorjt.model import BayesianNetwork, Network

_CHANCE_TYPES = ("nature", "discrete", "chance")


def read(source: Source) -> BayesianNetwork:
    """Parse an XMLBIF file."""
    network = xml_tree.parse(source, "bif").one("network")
    builder = Builder(source.error)
    for variable in network.all("variable"):
        name = variable.one("name").text
        kinds = [variable.attributes.get("type", "nature"), *(t.text for t in variable.all("type"))]
        for kind in kinds:
            if kind.lower() not in _CHANCE_TYPES:
                raise source.error(unsupported(name, kind), variable.line)
        states = [state.text for state in variable.all("outcome", "value")]
        builder.declare(name, states, variable.line)
    for definition in network.all("definition", "probability"):
        child, line = definition.one("for").text, definition.line
        parents = [given.text for given in definition.all("given")]
        if definition.all("entry", "default"):
            message = f"The table of {child!r} is given by ENTRY or DEFAULT. Write it as one TABLE."
            raise source.error(message, line)
        shape = builder.shape(child, parents, line)
        values = definition.one("table").numbers()
        child_first = definition.tag == "probability"
        builder.add(child, parents, builder.arranged(child, values, shape, line, child_first), line)
    return builder.network()


def write(net: Network) -> Iterator[str]:
    """The lines of an XMLBIF 0.3 file."""
    cpts = conditional_tables(net, "XMLBIF")
    yield f'{xml_tree.DECLARATION}\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unnamed</NAME>'
    for name, states in net.variables.items():
        yield f'<VARIABLE TYPE="nature">\n{_element("NAME", name)}'
        yield from (_element("OUTCOME", state) for state in states)
        yield "</VARIABLE>"
    for cpt in cpts:
        yield f"<DEFINITION>\n{_element('FOR', cpt.variable)}"
        yield from (_element("GIVEN", parent) for parent in cpt.parents)
        yield f"  <TABLE>{spelled(cpt.table)}</TABLE>\n</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _element(tag: str, label: str) -> str:
    if label != label.strip():
        raise cannot_hold("XMLBIF", f"the spaces around {label!r}")
    return f"  <{tag}>{xml_tree.escaped(label, 'XMLBIF')}</{tag}>"
