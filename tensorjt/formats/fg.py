"""libDAI's factor graphs: sparse tables, with the first variable fastest."""

import numpy as np

from tensorjt.formats.counted import Numbers, without_comments
from tensorjt.formats.limits import Allowance
from tensorjt.formats.source import ModelFile
from tensorjt.model import Factor, MarkovNetwork


def read(source: ModelFile) -> MarkovNetwork:
    """Parse an FG file. Variables are named by their labels, in ascending order."""
    numbers = Numbers(source, without_comments(source.text()))
    allowance = Allowance()
    cards: dict[int, int] = {}
    with numbers.located():
        count = numbers.integer("the number of factors")
        factors = [_factor(numbers, cards, allowance) for _ in range(count)]
    numbers.finish()
    return MarkovNetwork({str(label): cards[label] for label in sorted(cards)}, factors)


def _factor(numbers: Numbers, cards: dict[int, int], allowance: Allowance) -> Factor:
    scope = numbers.integers(numbers.integer("a factor's number of variables"), "a variable")
    shape = numbers.integers(len(scope), "a number of states")
    for label, count in zip(scope, shape, strict=True):
        if label not in cards:
            cards[label] = allowance.states(count)
        if cards[label] != count:
            message = f"Variable {label} has {count} states here, but {cards[label]} before."
            raise numbers.error(message)
    table = np.zeros(allowance.table(shape))
    listed = numbers.integer("a factor's number of entries", table.size + 1)
    start = numbers.at
    index, values = numbers.floats(2 * listed, "the end of a factor").reshape(-1, 2).T
    is_valid = np.zeros(listed, bool)
    is_valid[np.unique(index, return_index=True)[1]] = True
    is_valid &= (index % 1 == 0) & (index < table.size)
    if not is_valid.all():
        wrong = int(is_valid.argmin())
        message = f"Expected a new index below {table.size}, but found {index[wrong]:g}."
        raise numbers.error(message, start + 2 * wrong)
    table[index.astype(np.intp)] = values
    return Factor(map(str, scope), table.reshape(shape, order="F"))
