"""Netica's DNET-1 text format."""

import math

import numpy as np

from tensorjt.formats.builder import Builder, interval_labels, unsupported
from tensorjt.formats.scanner import SLASH_COMMENTS, Scanner, Span, listed
from tensorjt.formats.source import Source
from tensorjt.model import BayesianNetwork
from tensorjt.model.tables import Floats


class _Node:
    """One `node name { fields };`."""

    def __init__(self, scanner: Scanner) -> None:
        self.name = scanner.name()
        self.at = scanner.at
        self.fields = scanner.attributes()
        scanner.accept(";")

    def items(self, field: str) -> list[str]:
        return listed(self.fields.get(field, Span("", 0)))

    def word(self, field: str) -> str:
        return " ".join(self.items(field)).lower()

    @property
    def kind(self) -> str:
        if self.word("delays").strip("()0. "):
            return "time-delayed"
        kind = self.word("kind") or "nature"
        is_continuous = self.word("discrete") == "false" and len(self.items("levels")) < 2
        return "continuous" if kind == "nature" and is_continuous else kind


def read(source: Source) -> BayesianNetwork:
    """Parse a DNE file."""
    scanner = Scanner(source, SLASH_COMMENTS)
    builder = Builder(scanner.error)
    scanner.expect("bnet")
    scanner.until("{")
    nodes = []
    while not scanner.accept("}"):
        if not scanner.accept("node"):
            scanner.skip_setting()
        elif (node := _Node(scanner)).kind == "nature":
            builder.declare(node.name, _states(builder, node), node.at)
            nodes.append(node)
        elif node.kind != "constant":  # Constants are titles, notes and inputs of equations.
            raise scanner.error(unsupported(node.name, node.kind), node.at)
    scanner.accept(";")
    scanner.finish()
    for node in nodes:
        parents = node.items("parents")
        shape = builder.shape(node.name, parents, node.at)
        builder.add(node.name, parents, _table(scanner, builder, node, shape), node.at)
    return builder.network()


def _states(builder: Builder, node: _Node) -> list[str]:
    levels = node.items("levels")
    if node.word("discrete") == "false":
        levels = interval_labels(levels)
    choices = [node.items("states"), node.items("statetitles"), levels]
    for labels in filter(None, choices):
        if labels is choices[0] or (all(labels) and len(set(labels)) == len(labels)):
            return labels
    count = node.word("numstates")
    is_count = count.isdecimal() and len(count) < 10
    return builder.numbered(int(count) if is_count else max(map(len, choices)), node.at)


def _table(scanner: Scanner, builder: Builder, node: _Node, shape: tuple[int, ...]) -> Floats:
    probs, functable = node.fields.get("probs"), node.fields.get("functable")
    if functable and (not probs or node.word("chance") == "determin"):
        by_index = {f"#{i}": state for i, state in enumerate(builder.states[node.name])}
        words = functable.text.translate(str.maketrans("(),", "   ")).split()
        results = [by_index.get(word, word) for word in words]
        return builder.deterministic(node.name, results, shape, functable.at)
    if not probs:
        if shape[-1] == 1:
            return np.ones(shape)
        raise scanner.error(
            f"Node {node.name!r} has no table. If it has an equation, have Netica turn that into "
            "a table, and save again.",
            node.at,
        )
    values = scanner.nested_rows(probs, shape[-1], shape[-1] - 1)
    rows = math.prod(shape[:-1])
    if values.size == rows * (shape[-1] - 1):  # Each row may leave out its last probability.
        given = values.reshape(rows, -1)
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.column_stack([given, np.maximum(1 - given.sum(axis=1), 0)])
    return builder.arranged(node.name, values, shape, probs.at)
