"""The lexer of the formats that hold only numbers, with counts for structure: UAI and FG."""

import itertools
import re

import numpy as np

from tensorjt.errors import FormatError
from tensorjt.formats.builder import Located
from tensorjt.formats.numbers import NotANumberError, parse_numbers
from tensorjt.formats.source import ModelFile
from tensorjt.model.tables import Floats

_LARGEST_EXACT = 2**53


def without_comments(text: str) -> str:
    """`text` with everything from each # to the end of its line removed."""
    return re.sub(r"#.*", "", text) if "#" in text else text


class Numbers:
    """A cursor over all the numbers of a file. None is negative, infinite or NaN."""

    def __init__(self, source: ModelFile, text: str) -> None:
        self._source = source
        self._text = text
        try:
            self._values = parse_numbers(text)
        except NotANumberError as error:
            raise self._error_at_offset(str(error), error.offset) from None
        self._values.setflags(write=False)
        self.at = 0
        valid = (self._values >= 0) & (self._values < np.inf)
        if not valid.all():
            at = int(valid.argmin())
            raise self.error(f"Found {self._values[at]}; numbers must be finite, not negative.", at)

    @property
    def left(self) -> int:
        """How many numbers have not been taken."""
        return len(self._values) - self.at

    def lines(self) -> list[list[str]]:
        """The words on each line that has any."""
        return [words for line in self._text.split("\n") if (words := line.split())]

    def error(self, message: str, at: int | None = None) -> FormatError:
        """An error on the line of the number at position `at`, by default the last one taken."""
        at = max(self.at - 1, 0) if at is None else at
        word = next(itertools.islice(re.finditer(r"\S+", self._text), at, None), None)
        return self._error_at_offset(message, word.start() if word else len(self._text))

    def located(self, remedy: str = "") -> Located:
        """A context in which a model's own errors gain the line of the last number taken."""
        return Located(lambda message, _: self.error(f"{message} {remedy}".rstrip()), 0)

    def floats(self, count: int, what: str) -> Floats:
        """Take `count` numbers, as a read-only view."""
        values = self._values[self.at : self.at + count]
        if len(values) < count:
            message = f"The file ends before {what}. Is it cut short, or a count wrong?"
            raise self.error(message, max(len(self._values) - 1, 0))
        self.at += count
        return values

    def integers(self, count: int, what: str, below: int = _LARGEST_EXACT) -> list[int]:
        """Take `count` whole numbers."""
        values = self.floats(count, what).tolist()
        whole = list(map(int, values))
        if whole != values or (whole and max(whole) >= below):
            wrong = next(i for i, value in enumerate(values) if value % 1 or value >= below)
            bound = f" below {below}" if below < _LARGEST_EXACT else ""
            message = f"Expected a whole number{bound} for {what}, but found {values[wrong]:g}."
            raise self.error(message, self.at - count + wrong)
        return whole

    def integer(self, what: str, below: int = _LARGEST_EXACT) -> int:
        """Take one whole number."""
        value: float = self._values.item(self.at) if self.at < len(self._values) else below
        if value >= below or value % 1:
            return self.integers(1, what, below)[0]  # It says what is wrong.
        self.at += 1
        return int(value)

    def finish(self) -> None:
        """Check that nothing is left over."""
        if self.left:
            message = f"{self.left:,} more numbers follow where the file should end. "
            raise self.error(message + "Is a count wrong?", self.at)

    def _error_at_offset(self, message: str, offset: int) -> FormatError:
        return self._source.error(message, self._text.count("\n", 0, offset) + 1)
