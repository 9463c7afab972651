"""The lexer of the formats that are written with braces: BIF, DSC, NET and DNE."""

import re
from functools import cache
from typing import NamedTuple

from tensorjt.errors import FormatError
from tensorjt.formats.limits import MAX_NESTING
from tensorjt.formats.numbers import NotANumberError, parse_numbers
from tensorjt.formats.source import ModelFile
from tensorjt.model.tables import Floats

STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
SLASH_COMMENTS = r"//[^\n]*+|/\*[\s\S]*?(?:\*/|\Z)"
PERCENT_COMMENTS = r"%[^\n]*+"

_TOKEN = re.compile(rf'\s*+({STRING}|[^\s"{{}}()\[\];,|=:]++|\S|\Z)')
_ONE_STRING = re.compile(STRING)
_LABEL = re.compile(rf'{STRING}|[^\s,"]++')
_STRUCTURE = re.compile(rf'(?:[^"{{}};]++|{STRING})*+([{{}};])')
_INNERMOST = re.compile(r"\(([^()]*+)\)")
_ESCAPE = re.compile(r'\\(?:(["\\])|\n\t*)')
_PROSE_ESCAPE = re.compile(r'\\(["\\n])')
_ASSIGNMENT = re.compile(rf'{STRING}|(\w++)\s*+=\s*+({STRING}|[^;{{}}"]*+)|\w++')
_PUNCTUATION_TO_SPACE = str.maketrans("(),", "   ")


class Span(NamedTuple):
    """A stretch of a file's text, and where it starts."""

    text: str
    at: int


class Scanner:
    """A cursor over a file's text, from which the comments have been removed.

    Lists of labels and numbers are taken whole, as spans: token by token is many times slower.
    """

    def __init__(self, source: ModelFile, comments: str) -> None:
        self.source = source
        self.text = _without_comments(source.text(), comments)
        self.at = 0
        self._token_at = 0

    def error(self, message: str, at: int | None = None) -> FormatError:
        """An error on the line of the offset `at`, by default that of the last token."""
        at = self._token_at if at is None else at
        return self.source.error(message, self.text.count("\n", 0, at) + 1)

    def unexpected(self, wanted: str) -> FormatError:
        """The error for finding the next token in place of `wanted`."""
        found = self.token()
        if not found:
            return self.error(f"Expected {wanted}, but the file ends. Is it cut short?")
        return self.error(f"Expected {wanted}, but found {found[:40]!r}.")

    def token(self) -> str:
        """Take a word, a string with its quotes or a mark. At the end of the file it is empty."""
        match = _TOKEN.match(self.text, self.at)
        assert match
        self._token_at, self.at = match.span(1)
        return match[1]

    def peek(self) -> str:
        """The next token, in lower case, without taking it."""
        token = self.token()
        self.at = self._token_at
        return token.lower()

    def accept(self, token: str) -> bool:
        """Take the next token if it is `token`, in any letter case."""
        found = self.token().lower() == token
        if not found:
            self.at = self._token_at
        return found

    def expect(self, token: str) -> None:
        """Take the next token, which must be `token`."""
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def name(self, wanted: str = "a name") -> str:
        """Take a word, or a string without its quotes."""
        if self.peek() in '"{}()[];,|=:':
            raise self.unexpected(wanted)
        return unquoted(self.token())

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Take what `pattern` matches here, if anything."""
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def until(self, mark: str) -> Span:
        """Take the text before the next `mark` outside strings, and the mark."""
        start, end = self.at, self.text.find(mark, self.at)
        if end < 0 or self.text.find('"', start, end) >= 0:
            if not self.match(_up_to(mark)):
                raise self._never_closed(mark)
            end = self.at - 1
        self.at = end + 1
        return Span(self.text[start:end], start)

    def statement(self, end: str = ";") -> Span:
        """Like `until`, but passing over nested blocks."""
        start, depth = self.at, 0
        while match := self.match(_STRUCTURE):
            if match[1] == end and depth == 0:
                return Span(self.text[start : self.at - 1], start)
            depth += (match[1] == "{") - (match[1] == "}")
            if depth < 0:
                raise self.error(f"Expected {end!r} before '}}'.", self.at)
            if depth > MAX_NESTING:
                raise self.error(f"Blocks are nested past the limit of {MAX_NESTING}.", self.at)
        raise self._never_closed(end)

    def attributes(self, wanted: str = "'{'") -> dict[str, Span]:
        """Take a block of `key = value;` or `key: value;`. Keys come back in lower case.

        Of the statements that assign nothing, the first with each key is under `key {}`.
        """
        if not self.accept("{"):
            raise self.unexpected(wanted)
        found: dict[str, Span] = {}
        while not self.accept("}"):
            key = self.name("an attribute or '}'").lower()
            is_assigned = self.accept("=") or self.accept(":") or self.accept("is")
            value = self.statement()
            if not is_assigned:
                found.setdefault(f"{key} {{}}", value)
            elif found.setdefault(key, value).text != value.text:
                raise self.error(f"The attribute {key!r} is given twice; keep one.", value.at)
        return found

    def numbers(self, span: Span) -> Floats:
        """The numbers in `span`, whatever commas and parentheses lie between them."""
        try:
            return parse_numbers(span.text.translate(_PUNCTUATION_TO_SPACE))
        except NotANumberError as error:
            raise self.error(str(error), span.at + error.offset) from None

    def nested_rows(self, span: Span, *widths: int) -> Floats:
        """Like `numbers`, but innermost parentheses must hold whole rows of one of the `widths`."""
        for group in _INNERMOST.finditer(span.text):
            count = len(group[1].replace(",", " ").split())
            if all(count % width if width else count for width in widths):
                message = f"Expected rows of {widths[0]} numbers here, but found {count}."
                raise self.error(message, span.at + group.start())
        return self.numbers(span)

    def setting(self) -> str:
        """Take a statement about the whole network, which must not hide a node."""
        setting = self.statement()
        for match in re.finditer(rf"{STRING}|\b(states|parents|probs|data)\s*+=", setting.text):
            if match[1]:
                raise self.error(
                    f"Found {match[1]!r} outside a node. Is 'node' misspelt, or a ';' missing?",
                    setting.at + match.start(),
                )
        return setting.text

    def block(self) -> str:
        """Take a block in braces, whatever it holds."""
        self.expect("{")
        return self.statement("}").text

    def finish(self) -> None:
        """Check that nothing is left over."""
        if self.peek():
            raise self.unexpected("the end of the file")

    def _never_closed(self, mark: str) -> FormatError:
        return self.error(
            f"Expected {mark!r} after this, but the file ends. Is it cut short, or a quote open?",
            self.at,
        )


def labels(text: str) -> list[str]:
    """The words and strings in `text`, which are separated by commas or white space."""
    if '"' not in text:
        return text.replace(",", " ").split()
    return [unquoted(label) for label in _LABEL.findall(text)]


def listed(span: Span) -> list[str]:
    """The labels in a parenthesised list."""
    return labels(span.text.strip().removeprefix("(").removesuffix(")"))


def assignments(text: str) -> dict[str, str]:
    """The `key = value` pairs in a text that may hold anything else. Strings keep their quotes."""
    return {key.lower(): value.strip() for key, value in _ASSIGNMENT.findall(text) if key}


def is_string(text: str) -> bool:
    """Whether a text is one string in quotes."""
    return bool(_ONE_STRING.fullmatch(text))


def text_of(value: str) -> str:
    r"""What the value of a title or a comment says. In a string, \n breaks the line."""
    value = value.strip()
    if not is_string(value):
        return value
    return _PROSE_ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], value[1:-1])


def unquoted(token: str) -> str:
    """What a word or a string says."""
    if not token.startswith('"'):
        return token
    return _ESCAPE.sub(r"\1", token[1:-1]) if "\\" in token else token[1:-1]


@cache
def _up_to(mark: str) -> re.Pattern[str]:
    mark = re.escape(mark)
    return re.compile(rf'(?:[^"{mark}]++|{STRING})*+{mark}')


def _without_comments(text: str, comments: str) -> str:
    if comments[0] not in text:
        return text

    def line_breaks_only(match: re.Match[str]) -> str:
        return match[0] if match[0][0] == '"' else " " + "\n" * match[0].count("\n")

    # An open quote takes the rest of the text, so that it is not searched again for each quote.
    return re.sub(rf'{STRING}|"[\s\S]*|{comments}', line_breaks_only, text)
