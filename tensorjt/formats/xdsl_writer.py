"""Writes XDSL as GeNIe has it, with properties of our own for what GeNIe cannot spell."""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter

import numpy as np

from tensorjt.formats import properties, xdsl_ids, xdsl_info, xml_tree
from tensorjt.formats.descriptions import UNNAMED
from tensorjt.formats.numbers import spelled
from tensorjt.formats.writing import expanded, nodes, refuse_placeholders
from tensorjt.model import BayesianNetwork, Info, Network, Node, NoisyMax

FILE_ORDER = f"{properties.OWN}position"
NAME = f"{properties.OWN}name"
LABEL_OF = f"{properties.OWN}label_"


def write(net: Network) -> Iterator[str]:
    """The lines of an XDSL file."""
    by_name = {node.variable: node for node in nodes(net, "XDSL")}
    refuse_placeholders(net, "XDSL")
    file_order = {name: index for index, name in enumerate(by_name)}
    parents = {name: node.parents for name, node in by_name.items()}
    # GeNIe needs parents before children. Where that moves nodes, each records its place.
    in_order = isinstance(net, BayesianNetwork) and net.parents_come_first
    if not in_order:
        parents = {name: parents[name] for name in TopologicalSorter(parents).static_order()}
    ids, placed = xdsl_ids.ids(parents), xdsl_info.placed(parents, net.info)
    title = xdsl_info.shown("title", net.about.title or UNNAMED)
    yield f'{xml_tree.DECLARATION}\n<smile version="1.0" id="{xdsl_ids.stem(title)}">'
    if own := properties.own_properties(net.about, xdsl_info.shown):
        yield from ("  <properties>", *_property_lines(own), "  </properties>")
    yield "  <nodes>"
    for name in parents:
        own = {} if in_order else {FILE_ORDER: str(file_order[name])}
        if name in placed:
            own[xdsl_info.PLACED] = properties.spelled_field("position", placed[name])
        yield from _node_lines(by_name[name], net.info[name], ids, own)
    yield "  </nodes>\n  <extensions>"
    yield f'    <genie version="1.0" app="tensorjt" name="{xml_tree.escaped(title, "XDSL")}">'
    yield from xdsl_info.comment_lines(net.about, "      ")
    for name in parents:
        info = net.info[name]
        yield from xdsl_info.drawing_lines(ids[name], name, info, info.position or placed[name])
    yield "    </genie>\n  </extensions>\n</smile>"


def _node_lines(
    node: Node, info: Info, ids: Mapping[str, str], own: Mapping[str, str]
) -> Iterator[str]:
    tag, numbers = _definition(node)
    state_ids = xdsl_ids.ids(node.states)
    titles = xdsl_info.shown("state_titles", info.state_titles or ()) or [None] * len(node.states)
    yield f'    <{tag} id="{ids[node.variable]}">'
    for state, title in zip(node.states, titles, strict=True):
        label = f' label="{title}"' if title else ""
        yield f'      <state id="{state_ids[state]}"{label} />'
    content = {
        key: " ".join(map(repr, getattr(info, field) or ()))
        for field, key in xdsl_info.NUMBER_TAGS.items()
    }
    content |= {"parents": " ".join(map(ids.__getitem__, node.parents)), **numbers}
    yield from (f"      <{key}>{text}</{key}>" for key, text in content.items() if text)
    renamed = {LABEL_OF + id: state for state, id in state_ids.items() if id != state}
    if ids[node.variable] != node.variable:
        renamed[NAME] = node.variable
    yield from _property_lines({key: properties.escaped(text) for key, text in renamed.items()})
    yield from _property_lines({**own, **properties.own_properties(info, xdsl_info.shown)})
    yield f"    </{tag}>"


def _property_lines(own: Mapping[str, str]) -> Iterator[str]:
    for key, text in own.items():
        yield f'      <property id="{key}">{xml_tree.escaped(text, "XDSL")}</property>'


def _definition(node: Node) -> tuple[str, dict[str, str]]:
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
