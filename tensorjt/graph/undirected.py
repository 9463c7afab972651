"""Undirected graphs, as a set of neighbours for each vertex."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import combinations

Scope = tuple[int, ...]
Graph = list[set[int]]


def moralise(count: int, scopes: Iterable[Iterable[int]]) -> Graph:
    """Join the variables that share a scope. For the families of a DAG this is its moral graph."""
    graph: Graph = [set() for _ in range(count)]
    for scope in scopes:
        for vertex in scope:
            graph[vertex].update(scope)
    for vertex, neighbours in enumerate(graph):
        neighbours.discard(vertex)
    return graph


def fill_edges(graph: Graph, cliques: Iterable[Iterable[int]]) -> set[tuple[int, int]]:
    """The edges that the cliques add to the graph, each with its smaller end first."""
    pairs = (pair for clique in cliques for pair in combinations(sorted(clique), 2))
    return {(a, b) for a, b in pairs if b not in graph[a]}


def is_chordal(graph: Graph) -> bool:
    """Whether every cycle of four or more vertices has a chord."""
    rank: dict[int, int] = {}
    for vertex in _maximum_cardinality_search(graph):
        if earlier := {other for other in graph[vertex] if other in rank}:
            latest = max(earlier, key=rank.__getitem__)
            if not earlier - {latest} <= graph[latest]:
                return False
        rank[vertex] = len(rank)
    return True


def _maximum_cardinality_search(graph: Graph) -> Iterator[int]:
    seen_neighbours = dict.fromkeys(range(len(graph)), 0)
    heap = [(0, vertex) for vertex in seen_neighbours]
    while heap:
        _, vertex = heappop(heap)
        if seen_neighbours.pop(vertex, None) is not None:
            yield vertex
            for other in graph[vertex]:
                if other in seen_neighbours:
                    seen_neighbours[other] += 1
                    heappush(heap, (-seen_neighbours[other], other))


def components(graph: Graph, starts: Sequence[int]) -> list[list[int]]:
    """The connected parts that hold `starts`, each in breadth-first order."""
    seen: set[int] = set()
    parts = []
    for start in starts:
        if start not in seen:
            seen.add(start)
            parts.append(part := [start])
            for vertex in part:
                fresh = sorted(graph[vertex] - seen)
                seen.update(fresh)
                part.extend(fresh)
    return parts
