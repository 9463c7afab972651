"""Contraction paths in opt_einsum's convention: asking it for one, and comparing them.

Each pair of a path is two positions in the list of operands. Both leave the list, and their
product joins its end. For `einsum("ab,bc,c->a")`, where a, b and c are variables 0, 1 and 2:

>>> scopes, output, cards = [(0, 1), (1, 2), (2,)], (0,), [9, 5, 7]
>>> contraction_path(scopes, output, cards)
((1, 2), (0, 1))
>>> list(path_steps(scopes, output, _))
[((1, 2), (2,), (1,)), ((0, 1), (1,), (0,))]
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import starmap

from opt_einsum import get_symbol
from opt_einsum.paths import get_path_fn, ssa_to_linear

from tensorjt.graph import Scope

Path = tuple[tuple[int, ...], ...]
StepCost = Callable[[Scope, Scope, Scope], float]
"""The cost of a step, from the scopes of its two operands and its result."""

# opt_einsum's bookkeeping is quadratic in the operands, so longer products go in groups.
MAX_OPERANDS = 24
_WORTH_A_SEARCH = 50_000


def subscripts(scopes: Sequence[Scope], output: Scope) -> tuple[str, list[int]]:
    """The einsum's equation, and the variables in the order of their letters."""
    letters: dict[int, str] = {}
    for scope in scopes:
        for variable in scope:
            if variable not in letters:
                letters[variable] = get_symbol(len(letters))
    *inputs, result = ("".join(map(letters.__getitem__, scope)) for scope in (*scopes, output))
    return f"{','.join(inputs)}->{result}", list(letters)


def contraction_path(scopes: Sequence[Scope], output: Scope, cards: Sequence[int]) -> Path:
    """opt_einsum's path for one clique's einsum."""
    if len(scopes) <= 2:
        return ((0, 1),) * (len(scopes) - 1)
    # Numbered afresh, the many cliques of one shape share an answer.
    axis: dict[int, int] = {}
    *inputs, result = (
        tuple([axis.setdefault(variable, len(axis)) for variable in scope])
        for scope in (*scopes, output)
    )
    return _clique_path(tuple(inputs), result, tuple(map(cards.__getitem__, axis)))


@lru_cache(maxsize=4096)
def _clique_path(scopes: tuple[Scope, ...], output: Scope, cards: Scope) -> Path:
    is_worth_a_search = math.prod(cards) > _WORTH_A_SEARCH and len(scopes) < 8
    return opt_einsum_path("auto" if is_worth_a_search else "greedy", scopes, output, cards)


def opt_einsum_path(
    method: str, scopes: Sequence[Scope], output: Scope, cards: Sequence[int]
) -> Path:
    """The path that one of opt_einsum's methods finds, with just two operands in each step."""
    sizes = {variable: cards[variable] for scope in scopes for variable in scope}
    found = get_path_fn(method)(list(map(frozenset, scopes)), frozenset(output), sizes)
    # Its steps may have one operand or many, so its positions are not those of our pairs.
    nodes, merges = list(range(len(scopes))), list[tuple[int, int]]()
    for step in found:
        product, *others = (nodes.pop(position) for position in sorted(step, reverse=True))
        for other in others:
            merges.append((product, other))
            product = len(scopes) + len(merges) - 1
        nodes.append(product)
    return path_of(merges)


def path_of(merges: Sequence[tuple[int, int]]) -> Path:
    """The path of merges whose nodes are numbered as in a `Plan`."""
    return tuple(ssa_to_linear(merges))


def path_steps(
    scopes: Sequence[Scope], output: Scope, path: Path
) -> Iterator[tuple[Scope, Scope, Scope]]:
    """For each pair of a path, the scopes of its operands and of its result."""
    uses = Counter(variable for scope in (*scopes, output) for variable in scope)
    operands = list(scopes)
    for first, second in path:
        right, left = operands.pop(second), operands.pop(first)
        for variable in left:
            uses[variable] -= variable in right
        operands.append(tuple([v for v in dict.fromkeys(left + right) if uses[v] > 1]))
        yield left, right, operands[-1]


def cheapest(paths: Iterable[Path], scopes: Sequence[Scope], output: Scope, cost: StepCost) -> Path:
    """The path whose steps cost least in all. A tie goes to the earlier one."""
    if len(distinct := list(dict.fromkeys(paths))) == 1:
        return distinct[0]
    return min(distinct, key=lambda p: sum(starmap(cost, path_steps(scopes, output, p))))
