"""Numbers to and from text, exactly and in bulk."""

import re

import numpy as np

from tensorjt.errors import ModelError
from tensorjt.model.tables import Floats

# As strings, numbers take ten times their final memory, so long texts go a piece at a time.
_PIECE = re.compile(r".{1,1000000}\S*", re.DOTALL)


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return "_" not in word  # Python alone reads 1_0 as ten.


class NotANumberError(ModelError):
    """A word in a list of numbers is something else."""

    def __init__(self, word: str, offset: int) -> None:
        super().__init__(f"Expected a number such as 0.25, but found {word[:40]!r}.")
        self.offset = offset


def parse_numbers(text: str) -> Floats:
    """The numbers in `text`, which are separated by white space."""
    pieces = []
    for piece in _PIECE.finditer(text):
        try:
            if "_" not in piece[0]:
                pieces.append(np.fromiter(map(float, piece[0].split()), np.float64))
                continue
        except ValueError:
            pass
        word = next(word for word in re.finditer(r"\S+", piece[0]) if not _is_number(word[0]))
        raise NotANumberError(word[0], piece.start() + word.start())
    return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0), *pieces])


def spelled(values: Floats, separator: str = " ") -> str:
    """The shortest text that reads back as exactly `values`, last axis fastest."""
    return separator.join(map(repr, values.ravel().tolist()))
