"""A network as the compiler sees it: moral graph, triangulation and junction tree.

A noisy table appears as its chain of helper variables, which is what gets compiled.
"""

import math
from collections.abc import Sequence

from tensorjt.draw import authored, style
from tensorjt.draw.markup import element, label, small, text
from tensorjt.draw.picture import Picture, new_graph, spring_graph
from tensorjt.graph import fill_edges, moralise
from tensorjt.plan.limits import magnitude
from tensorjt.queries import CompiledNetwork
from tensorjt.queries.core import Core
from tensorjt.results.result import counted

_SHADES = 5
"""Of ColorBrewer's nine oranges, those pale enough for dark text."""
_UPRIGHT_UP_TO = 30
"""Cliques are wider than they are tall, so a larger tree takes less room on its side."""
_LINE_LETTERS = 24
_MOST_NAMES = 24


def moral_graph(jt: CompiledNetwork) -> Picture:
    """Variables joined where they share a table. Edges that marry two parents are blue."""
    return _undirected(_core(jt), is_filled=False)


def triangulated_graph(jt: CompiledNetwork) -> Picture:
    """The moral graph with the fill-in edges of `jt.tree`, dashed and orange."""
    return _undirected(_core(jt), is_filled=True)


def junction_tree(jt: CompiledNetwork) -> Picture:
    """The cliques of `jt.tree`, darker for a larger table, with a separator on each edge."""
    plan = _core(jt).planner.plan
    sizes = list(map(plan.size, plan.tree.cliques))
    least = math.log2(min(sizes))
    doublings_per_shade = max(1, (math.log2(max(sizes)) - least) / (_SHADES - 1))
    caption = f"{counted(len(sizes), 'clique')}, {magnitude(sum(sizes))} entries"
    graph = new_graph("dot", label=label(small(caption)), ranksep=0.2, nodesep=0.2, splines="line")
    graph.graph_attr.update(rankdir="TB" if len(sizes) <= _UPRIGHT_UP_TO else "LR")
    graph.node_attr.update(shape="box", colorscheme="oranges9", width="0", height="0")
    for index, (clique, size) in enumerate(zip(jt.tree.cliques, sizes, strict=True)):
        shade = 1 + round((math.log2(size) - least) / doublings_per_shade)
        cost = small(f"#{index}: {magnitude(size)} {'entries' if size > 1 else 'entry'}", style.INK)
        names = element("b", _wrapped(clique))
        graph.node(str(index), label(f"{names}<br/>{cost}"), fillcolor=str(shade), margin="0.12")
    for (child, parent), separator in zip(jt.tree.edges, jt.tree.separators, strict=True):
        names, between = small(_wrapped(separator), style.INK), f"s{child}"
        graph.node(between, label(names), style="filled", fillcolor=style.PALE_GREY, margin="0.05")
        graph.edges([(str(parent), between), (between, str(child))])
    return Picture.of(graph)


def _core(jt: CompiledNetwork) -> Core:
    return style.expect(jt, CompiledNetwork, "tjt.compile(net)").core


def _undirected(core: Core, is_filled: bool) -> Picture:
    scopes, count = core.graph.scopes, len(core.graph.cards)
    moral = moralise(count, scopes)
    edges = {(a, b) for a in range(count) for b in moral[a] if a < b}
    arcs = {(min(v, scope[-1]), max(v, scope[-1])) for scope in scopes for v in scope[:-1]}
    marriages = edges - arcs if core.graph.directed else set()
    fill = fill_edges(moral, core.planner.plan.tree.cliques) if is_filled else set()
    legend = [small(counted(len(marriages), "moral edge"), style.BLUE)] * bool(marriages)
    legend += [small(counted(len(fill), "fill-in edge") + ", dashed", style.ORANGE)] * is_filled
    headings = authored.headings(core.model, core.model.variables)
    pins = authored.pins(core.model, core.model.variables)
    caption = label("<br/>".join(legend) or " ")
    graph = spring_graph(count, len(edges) + len(fill), is_pinned=bool(pins), label=caption)
    for variable, name in enumerate(core.names):
        colour = style.PALE_BLUE if variable < core.graph.visible else "white"
        box = {"fillcolor": colour, "width": "0.35", "height": "0.35", "pos": pins.get(name)}
        graph.node(str(variable), label(text(headings.get(name, name))), **box)
    for a, b in sorted(edges):
        graph.edge(str(a), str(b), color=style.BLUE if (a, b) in marriages else None)
    for a, b in sorted(fill):
        # So long and weak a spring leaves the nodes where the moral graph has them.
        graph.edge(str(a), str(b), color=style.ORANGE, style="dashed", len=str(count), weight="0")
    return Picture.of(graph)


def _wrapped(names: Sequence[str]) -> str:
    """Markup for a list of names, in short lines."""
    items = list(names[:_MOST_NAMES]) or ["∅"]
    if len(names) > _MOST_NAMES:
        items.append(f"and {len(names) - _MOST_NAMES:,} more")
    lines: list[list[str]] = []
    for item in items:
        if not lines or len(", ".join([*lines[-1], item])) > _LINE_LETTERS:
            lines.append([])
        lines[-1].append(item)
    return ",<br/>".join(", ".join(map(text, line)) for line in lines)
