"""GeNIe's XDSL, with its deterministic and noisy-MAX nodes."""

from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter

import numpy as np

from tensorjt.formats import xml_tree
from tensorjt.formats.builder import Builder, Located, unsupported
from tensorjt.formats.numbers import spelled
from tensorjt.formats.source import Source
from tensorjt.formats.writing import expanded, nodes, spellable
from tensorjt.formats.xml_tree import Element
from tensorjt.model import CPT, BayesianNetwork, Network, NoisyMax

_FILE_ORDER = "tensorjt_position"


def read(source: Source) -> BayesianNetwork:
    """Parse an XDSL file. Names and labels are the ids, not GeNIe's display names."""
    root = xml_tree.parse(source, "smile")
    builder = Builder(source.error)
    elements = root.one("nodes").children
    temporal = [element for dynamic in root.all("dynamic") for element in dynamic.children]
    for index, element in enumerate((*elements, *temporal)):
        is_dynamic = "dynamic" in element.attributes or index >= len(elements)
        if is_dynamic or element.tag not in ("cpt", "deterministic", "noisymax"):
            kind = "dynamic" if is_dynamic else element.tag
            raise source.error(unsupported(_id(element), kind), element.line)
    for element in _in_saved_order(elements):
        builder.declare(_id(element), [_id(state) for state in element.all("state")], element.line)
    for element in elements:
        _add(builder, element)
    return builder.network()


def _id(element: Element) -> str:
    if "id" not in element.attributes:
        raise element.source.error(f"This <{element.tag}> has no id; give it one.", element.line)
    return element.attributes["id"]


def _in_saved_order(elements: list[Element]) -> list[Element]:
    def saved(element: Element) -> str:
        return "".join(p.text for p in element.all("property") if _id(p) == _FILE_ORDER)

    by_position = {saved(element): element for element in elements}
    positions = list(map(str, range(len(elements))))
    return [by_position[p] for p in positions] if by_position.keys() == set(positions) else elements


def _add(builder: Builder, element: Element) -> None:
    child, line = _id(element), element.line
    parents = [name for listed in element.all("parents") for name in listed.text.split()]
    if element.tag == "noisymax":
        builder.add_node(_noisy_max(builder, element, parents), line)
        return
    shape = builder.shape(child, parents, line)
    if element.tag == "cpt":
        table = builder.arranged(child, element.one("probabilities").numbers(), shape, line)
    else:
        results = element.one("resultingstates").text.split()
        table = builder.deterministic(child, results, shape, line)
    builder.add(child, parents, table, line)


def _noisy_max(builder: Builder, element: Element, parents: list[str]) -> NoisyMax:
    child, line = _id(element), element.line
    *counts, width = builder.counts((*parents, child), line)
    values = element.one("parameters").numbers()
    rows = builder.arranged(child, values, (sum(counts) + 1, width), line)
    strengths = element.one("strengths").numbers() if parents else np.empty(0)
    links, start = {}, 0
    for parent, count in zip(parents, counts, strict=True):
        # A parent's k-th row belongs to its state order[k].
        order = strengths[start : start + count]
        if len(strengths) != sum(counts) or sorted(order) != list(range(count)) or parent in links:
            message = f"The strengths of {child!r} must list each state of {parent!r} once."
            raise builder.error(message, line)
        links[parent] = rows[start + np.argsort(order)]
        start += count
    with Located(builder.error, line):
        return NoisyMax(child, builder.states[child], links, rows[-1], descending=True)


def write(net: Network) -> Iterator[str]:
    """The lines of an XDSL file."""
    by_name = {node.variable: node for node in nodes(net, "XDSL")}
    position = {name: index for index, name in enumerate(by_name)}
    # GeNIe needs parents before children. Where that moves nodes, each records its place.
    in_order = isinstance(net, BayesianNetwork) and net.parents_come_first
    sorter = TopologicalSorter({name: node.parents for name, node in by_name.items()})
    yield f'{xml_tree.DECLARATION}\n<smile version="1.0" id="unnamed">\n  <nodes>'
    for name in by_name if in_order else sorter.static_order():
        node = by_name[name]
        tag, numbers = _definition(node)
        yield f'    <{tag} id="{_ids([name])}">'
        yield from (f'      <state id="{xml_tree.escaped(s, "XDSL")}" />' for s in node.states)
        content = {"parents": _ids(node.parents), **numbers}
        yield from (f"      <{key}>{text}</{key}>" for key, text in content.items() if text)
        if not in_order:
            yield f'      <property id="{_FILE_ORDER}">{position[name]}</property>'
        yield f"    </{tag}>"
    yield "  </nodes>\n</smile>"


def _ids(names: Sequence[str]) -> str:
    return " ".join(xml_tree.escaped(spellable(name, r"\S+", "XDSL"), "XDSL") for name in names)


def _definition(node: CPT | NoisyMax) -> tuple[str, dict[str, str]]:
    """A node's tag, and the text of the elements that hold its numbers."""
    if isinstance(node, NoisyMax) and node.descending:
        # GeNIe's form needs a state of each parent that has no effect, and lists it last.
        inert = [~link[:, :-1].any(axis=1) for link in node.links]
        if all(states.any() for states in inert):
            orders = [np.argsort(states, kind="stable") for states in inert]
            rows = [link[order] for link, order in zip(node.links, orders, strict=True)]
            return "noisymax", {
                "strengths": " ".join(str(state) for order in orders for state in order),
                "parameters": spelled(np.vstack([*rows, node.leak])),
            }
    return "cpt", {"probabilities": spelled(expanded(node, "XDSL").table)}
