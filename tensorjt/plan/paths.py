"""The order of the pairwise steps inside one einsum, which opt_einsum decides."""

import math
from collections.abc import Sequence
from functools import lru_cache

from opt_einsum import contract_path, get_symbol

from tensorjt.graph import Scope

Path = tuple[tuple[int, ...], ...]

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


def contraction_path(
    scopes: Sequence[Scope], output: Scope, cards: Sequence[int], found: Path | None = None
) -> Path:
    """The pairs to contract, in opt_einsum's convention. `found` is a search's own proposal."""
    equation, variables = subscripts(scopes, output)
    return _path(equation, tuple(map(cards.__getitem__, variables)), found)


@lru_cache(maxsize=4096)
def _path(equation: str, sizes: tuple[int, ...], found: Path | None) -> Path:
    size = {get_symbol(index): card for index, card in enumerate(sizes)}
    terms = equation.partition("->")[0].split(",")
    shapes = [tuple(size[letter] for letter in term) for term in terms]
    optimiser = "auto" if math.prod(sizes) > _WORTH_A_SEARCH and len(terms) < 8 else "greedy"
    path, _ = contract_path(equation, *shapes, shapes=True, optimize=found or optimiser)
    # Where nothing is summed, opt_einsum may multiply several operands in one step.
    pairs, count = [], len(terms)
    for step in path:
        first, *others = sorted(step, reverse=True)
        for other in others:
            pairs.append((other, first))
            count -= 1
            first = count - 1
    return tuple(pairs)
