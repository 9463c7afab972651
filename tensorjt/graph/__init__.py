"""From scopes to a junction tree. Variables are the integers 0..n-1."""

from tensorjt.graph.elimination import HEURISTICS, Elimination, eliminate, eliminate_in_order
from tensorjt.graph.junction_tree import JunctionTree
from tensorjt.graph.undirected import Graph, Scope, fill_edges, is_chordal, moralise

__all__ = [
    "HEURISTICS",
    "Elimination",
    "Graph",
    "JunctionTree",
    "Scope",
    "eliminate",
    "eliminate_in_order",
    "fill_edges",
    "is_chordal",
    "moralise",
]
