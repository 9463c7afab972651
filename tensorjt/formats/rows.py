"""Tables that are listed as rows, each with its parents' states for a key: BIF and DSC."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from tensorjt.formats.builder import Builder
from tensorjt.formats.scanner import STRING, Scanner, Span, labels
from tensorjt.model.tables import Floats

_BAR = re.compile(rf'((?:[^"|]++|{STRING})*+)\|(.*)', re.DOTALL)
# Some writers leave out a property's semicolon, and it must not swallow the next line.
_PROPERTY = re.compile(rf'(?:[^";\n]++|{STRING})*+;?')
_COLON_AFTER_KEY = re.compile(r"\)\s*+:")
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
    if found := plain_rows(_COLON_AFTER_KEY.sub(")", block.body.text), keys, shape[-1]):
        table = np.reshape(found, shape)
    else:
        table = _by_statements(scanner, builder, block, keys, shape)
    builder.add(block.child, block.parents, table, block.body.at)


def plain_rows(body: str, keys: Sequence[Collection[str]], states: int) -> list[float] | None:
    """A table's numbers, last axis fastest, from one plain row for each key in any order.

    It cuts the rows from a single list of words, which is several times faster than
    `_by_statements`. That takes over on anything else, mistakes included.
    """
    if '"' in body or len(body) > _LONGEST_SPLIT:
        return None
    spaced = body.replace(",", " ").replace("(", " ( ").replace(")", " ) ").replace(";", " ; ")
    words = spaced.split()
    lead = len(keys) + 2 if keys else 1
    width = lead + states + 1
    rows = {}
    for row in zip(*[iter(words)] * width):  # noqa: B905
        if row[-1] == ";":
            rows[row[:lead]] = row[lead:-1]
    numbers: list[str] = []
    try:
        for key in product("(", *keys, ")") if keys else [("table",)]:
            numbers += rows[key]
        has_no_more = len(numbers) * width == len(words) * states
        return list(map(float, numbers)) if has_no_more and "_" not in "".join(numbers) else None
    except (KeyError, ValueError):
        return None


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
