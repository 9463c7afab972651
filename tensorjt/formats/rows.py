"""Tables that are listed as rows, each with its parents' states for a key: BIF and DSC."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorjt.formats.builder import Builder
from tensorjt.formats.numbers import to_floats
from tensorjt.formats.scanner import STRING, Scanner, Span, labels
from tensorjt.model.tables import Floats

_BAR = re.compile(rf'((?:[^"|]++|{STRING})*+)\|(.*)', re.DOTALL)
# Some writers leave out a property's semicolon, and it must not swallow the next line.
_PROPERTY = re.compile(rf'(?:[^";\n]++|{STRING})*+;?')
_LONGEST_SPLIT = 2**24


class Block(NamedTuple):
    """`probability (child | parents) { body }`."""

    child: str
    parents: list[str]
    body: Span


def header(scanner: Scanner) -> tuple[list[str], list[str]]:
    """Take `(names | names)`, and return the names on each side of the bar."""
    scanner.expect("(")
    text = scanner.until(")").text
    sides = _BAR.match(text)
    return (labels(sides[1]), labels(sides[2])) if sides else (labels(text), [])


def block(scanner: Scanner) -> Block:
    """Take a probability block. Its body waits until all the variables are declared."""
    before, after = header(scanner)
    if not before or (len(before) > 1 and after):
        raise scanner.error("Expected one variable and then its parents: (child | a, b).")
    scanner.expect("{")
    return Block(before[0], before[1:] + after, scanner.until("}"))


def property_text(scanner: Scanner) -> str:
    """Take the free text that follows the word `property`."""
    match = scanner.match(_PROPERTY)
    assert match
    return match[0]


def spaced_labels(text: str, count: int | None) -> list[str]:
    """A list that should have `count` labels. Between commas, bare labels may hold spaces."""
    words = labels(text)
    if len(words) == count or '"' in text:
        return words
    between_commas = [" ".join(label.split()) for label in text.split(",") if label.strip()]
    return between_commas if "," in text or count == 1 else words


def add_table(
    scanner: Scanner, builder: Builder, block: Block, keys_are_positions: bool = False
) -> None:
    """Read the body of a block, and give the table to the builder."""
    shape = builder.shape(block.child, block.parents, block.body.at)
    keys = [
        {str(i): i for i in range(count)} if keys_are_positions else builder.positions(parent)
        for parent, count in zip(block.parents, shape, strict=False)
    ]
    table = _by_columns(block.body.text, keys, shape)
    if table is None:
        table = _by_statements(scanner, builder, block, keys, shape)
    builder.add(block.child, block.parents, table, block.body.at)


def _by_columns(
    text: str, keys: Sequence[Mapping[str, int]], shape: tuple[int, ...]
) -> Floats | None:
    """Read the usual body, one plain row for each key, by slicing a single list of words.

    This is several times faster than `_by_statements`, which takes over on anything else,
    mistakes included.
    """
    if '"' in text or len(text) > _LONGEST_SPLIT:
        return None
    words = (
        text.replace(",", " ").replace(")", " ) ").replace(";", " ; ").replace("(", "( ").split()
    )
    count = math.prod(shape[:-1])
    lead = len(keys) + 2 if keys else 1
    width = lead + shape[-1] + 1
    marks = {0: "(", lead - 1: ")", width - 1: ";"} if keys else {0: "table", width - 1: ";"}
    if len(words) != count * width:
        return None
    if any(words[column::width].count(mark) != count for column, mark in marks.items()):
        return None
    rows = [0] * count
    try:
        for column, positions in enumerate(keys, 1):
            size, key = len(positions), words[column::width]
            rows = [row * size + positions[label] for row, label in zip(rows, key, strict=True)]
        del words[width - 1 :: width]
        for dropped in range(1, lead + 1):
            del words[:: width - dropped]
        values = to_floats(words)
    except (KeyError, ValueError):
        return None
    if len(set(rows)) < count or "_" in "".join(words):
        return None
    table = np.empty((count, shape[-1]))
    table[rows] = values.reshape(count, -1)
    return table.reshape(shape)


def _by_statements(
    scanner: Scanner,
    builder: Builder,
    block: Block,
    keys: Sequence[Mapping[str, int]],
    shape: tuple[int, ...],
) -> Floats:
    child = block.child
    table, given = np.empty(shape), np.zeros(shape[:-1], bool)
    default = None

    def numbers(shape: tuple[int, ...]) -> Floats:
        scanner.accept(":")
        span = scanner.until(";")
        return builder.arranged(child, scanner.numbers(span), shape, span.at, child_first=True)

    scanner.at = block.body.at
    while not scanner.accept("}"):
        at = scanner.at
        if scanner.accept("("):
            row = _key(scanner, block, keys)
            if given[row]:
                raise scanner.error(f"This row of {child!r} is given twice; keep one.", at)
            table[row], given[row] = numbers(shape[-1:]), True
        elif default is None and scanner.accept("default"):
            scanner.accept("=")
            default = numbers(shape[-1:])
        elif scanner.accept("property") or scanner.peek() == "function":
            if property_text(scanner).strip().startswith("function"):
                raise scanner.error(
                    f"The table of {child!r} is a function, such as a noisy max, whose rows have "
                    "no agreed meaning in this format. Export full tables, or use XDSL."
                )
        elif scanner.accept("table") or not keys:
            if given.any():
                raise scanner.error(f"The numbers of {child!r} are given twice; keep one set.")
            table[...], given[...] = numbers(shape), True
        else:
            raise scanner.unexpected(f"a row of {child!r}, such as '(a, b) 0.1, 0.9;'")
    if default is not None:
        np.copyto(table, default, where=~given[..., None])
    elif not given.all():
        missing = np.unravel_index(given.argmin(), given.shape)
        key = ", ".join(list(positions)[i] for positions, i in zip(keys, missing, strict=True))
        raise scanner.error(f"The table of {child!r} lacks the row ({key}); add it.", block.body.at)
    return table


def _key(scanner: Scanner, block: Block, keys: Sequence[Mapping[str, int]]) -> tuple[int, ...]:
    key = spaced_labels(scanner.until(")").text, len(keys))
    if len(key) != len(keys):
        raise scanner.error(
            f"A row of {block.child!r} needs one state for each of {block.parents}, "
            f"but has {len(key)}."
        )
    for label, parent, positions in zip(key, block.parents, keys, strict=True):
        if label not in positions:
            choices = ", ".join(map(repr, list(positions)[:10]))
            raise scanner.error(f"{label!r} is not a state of {parent!r}, which has {choices}.")
    return tuple(positions[label] for label, positions in zip(key, keys, strict=True))
