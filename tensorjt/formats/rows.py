"""Tables that are listed as rows, each with its parents' states for a key: BIF and DSC."""

import operator
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from tensorjt.formats.builder import NetworkBuilder
from tensorjt.formats.label_lists import sides, spaced_labels
from tensorjt.formats.scanner import STRING, Scanner, Span
from tensorjt.model.tables import Floats

# Some writers leave out a property's semicolon, and it must not swallow the next line.
_PROPERTY = re.compile(rf'(?:[^";\n]++|{STRING})*+;?')
_COLON_AFTER_KEY = re.compile(r"\)\s*+:")
# Labels such as `[0, 5)` hold brackets, so such a key ends only at the one before the numbers.
_KEY_WITH_BRACKETS = re.compile(r'((?:[^"\n]|' + STRING + r")*?)\)(?=[\s\d.,eE+-]++;)")
_LONGEST_SPLIT = 2**24


class ProbabilityBlock(NamedTuple):
    """`probability (header) { body }`."""

    header: Span
    body: Span


class _Family(NamedTuple):
    child: str
    parents: list[str]
    body: Span


def header(scanner: Scanner) -> Span:
    """Take `(child | parents)`, and return what is in the parentheses."""
    scanner.expect("(")
    return scanner.until(")")


def block(scanner: Scanner) -> ProbabilityBlock:
    """Take a probability block. It waits until all the variables are declared."""
    names = header(scanner)
    scanner.expect("{")
    return ProbabilityBlock(names, scanner.until("}"))


def property_text(scanner: Scanner) -> str:
    """Take the free text that follows the word `property`."""
    match = scanner.match(_PROPERTY)
    assert match
    return match[0]


def add_table(
    scanner: Scanner,
    builder: NetworkBuilder,
    unread: ProbabilityBlock,
    keys_are_positions: bool = False,
) -> None:
    """Read a block, and give the table to the builder."""
    before, after = sides(unread.header.text, builder.states)
    if not before or (len(before) > 1 and after):
        message = "Expected one variable and then its parents: (child | a, b)."
        raise scanner.error(message, unread.header.at)
    block = _Family(before[0], before[1:] + after, unread.body)
    if not block.body.text or block.body.text.isspace():
        builder.add_missing(block.child, block.parents, block.body.at)
        return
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
    builder: NetworkBuilder,
    block: _Family,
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
            builder.found.drop("properties of tables")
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


def _key(scanner: Scanner, block: _Family, keys: Sequence[Mapping[str, int]]) -> tuple[int, ...]:
    start = scanner.at
    key = spaced_labels(scanner.until(")").text, len(keys))
    is_known = len(key) == len(keys) and all(map(operator.contains, keys, key))
    if (not is_known or scanner.peek() in ",)") and (
        match := _KEY_WITH_BRACKETS.match(scanner.text, start)
    ):
        key, scanner.at = spaced_labels(match[1], len(keys)), match.end()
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
