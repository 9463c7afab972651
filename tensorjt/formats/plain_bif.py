"""A shortcut for BIF as programs write it: bare labels, and one row for each key.

Going token by token and checking table by table takes three times as long. Whatever is unusual
or wrong makes the shortcut give up, and the full reader then reads it or says where the fault is.
"""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tensorjt.formats import limits
from tensorjt.formats.rows import plain_rows
from tensorjt.model import CPT, BayesianNetwork
from tensorjt.model.tables import checked_values, normalised_rows

# Numbers wait here as Python floats, at four times their final size.
_LONGEST_TEXT = 2**25
_PROPERTIES = r'(?:\s*+property\s[^;"\n]*+;)*+\s*+'
_DECLARATION = re.compile(
    rf"""\s*+(?:
      probability\s*+\(\s*+([\w.-]++)\s*+(?:\|([^)"]*+))?\)\s*+\{{([^}}]*+)\}}
    | variable\s++([\w.-]++)\s*+\{{\s*+
      type\s++discrete\s*+\[\s*+([0-9]{{1,9}})\s*+\]\s*+\{{([^}}"]*+)\}}\s*+;{_PROPERTIES}\}}
    | network\s[\w\s.-]*+(?:"[\w .-]*+"\s*+)?\{{{_PROPERTIES}\}}
    | (.+) )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class _Table(NamedTuple):
    variables: tuple[str, ...]
    shape: list[int]
    rows: slice


def read(text: str) -> BayesianNetwork | None:
    """The network in a text without comments, or None if it takes the full reader to tell."""
    if len(text) > _LONGEST_TEXT or not text.isascii():
        return None
    positions: dict[str, dict[str, int]] = {}
    blocks = []
    for child, parents, body, name, count, listed, other in _DECLARATION.findall(text.rstrip()):
        if child:
            blocks.append(((*parents.replace(",", " ").split(), child), body))
        elif other or name in positions:
            return None
        elif name:
            labels = listed.replace(",", " ").split()
            positions[name] = {label: position for position, label in enumerate(labels)}
            if not 0 < int(count) == len(labels) == len(positions[name]):
                return None
    try:
        return _network(positions, blocks) if 0 < len(blocks) == len(positions) else None
    except (KeyError, ValueError):  # ModelError is a ValueError.
        return None


def _network(
    positions: dict[str, dict[str, int]], blocks: list[tuple[tuple[str, ...], str]]
) -> BayesianNetwork | None:
    # All rows of one width go into one array, which is checked and rescaled at once.
    stacks: dict[int, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
    tables = {}
    for variables, body in blocks:
        *keys, states = axes = [positions[name] for name in variables]
        order, numbers = stacks[len(states)]
        found = plain_rows(body, keys, len(states))
        if not found or len(set(variables)) < len(variables) or len(axes) > limits.MAX_AXES:
            return None
        start = len(order)
        order += [start + row for row in found[0]]
        numbers += found[1]
        tables[variables[-1]] = _Table(variables, list(map(len, axes)), slice(start, len(order)))
    checked = {}
    for width, (order, numbers) in stacks.items():
        stack = np.empty((len(order), width))
        stack[order] = np.array(numbers).reshape(-1, width)
        checked[width] = normalised_rows(checked_values(stack, False, ""), False, "")
    cpts = []
    for name, states in positions.items():
        variables, shape, rows = tables[name]
        table = checked[len(states)][rows].reshape(shape)
        cpts.append(CPT.of_checked(variables, tuple(states), table))
    return BayesianNetwork(cpts)
