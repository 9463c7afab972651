"""XML as a tree that remembers its lines, read without entities and within the limits."""

import re
from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from tensorjt.errors import FormatError
from tensorjt.formats import limits
from tensorjt.formats.builder import Located
from tensorjt.formats.numbers import parse_numbers
from tensorjt.formats.source import GIVE_ENCODING, ModelFile, is_decoded
from tensorjt.formats.writing import spellable
from tensorjt.model.tables import Floats

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'

_FORBIDDEN = r"\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"
_ESCAPES = {
    **str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}),
    # A parser would turn these into spaces or line feeds.
    **{ord(blank): f"&#{ord(blank)};" for blank in "\t\n\r"},
}


@dataclass(slots=True)
class Element:
    """An element. Its tag and its attributes' names are in lower case, without a prefix."""

    source: ModelFile
    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The element's own text, without surrounding white space."""
        return "".join(self.pieces).strip()

    def all(self, *tags: str) -> list["Element"]:
        """The children that have one of the tags."""
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> "Element":
        """The only child that has the tag."""
        found = self.all(tag)
        if len(found) != 1:
            message = f"Expected one <{tag}> in this <{self.tag}>, but found {len(found)}."
            raise self.source.error(message, self.line)
        return found[0]

    def text_in(self, tag: str) -> str:
        """The text of the first child that has the tag. It is empty if there is none."""
        for child in self.children:
            if child.tag == tag:
                return child.text
        return ""

    def numbers(self) -> Floats:
        """The element's text as numbers."""
        with Located(self.source.error, self.line):
            return parse_numbers(self.text.replace(",", " "))


def parse(source: ModelFile, *roots: str) -> Element:
    """The root element, which must have one of the tags `roots`."""
    open_elements = [Element(source, "document", {}, 1)]
    count = 0

    def refuse(message: str) -> NoReturn:
        raise source.error(message, parser.CurrentLineNumber)

    def refuse_entity(name: str, *details: object) -> NoReturn:
        refuse(f"The XML entity {name!r} is not expanded. Write its text in its place.")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        count += 1
        if len(open_elements) > limits.MAX_NESTING:
            refuse(f"Elements are nested past the limit of {limits.MAX_NESTING}.")
        if count > limits.MAX_XML_ELEMENTS:
            refuse(f"The file is past the limit of {limits.MAX_XML_ELEMENTS:,} elements.")
        attributes = {key.lower(): value for key, value in attributes.items()}
        element = Element(
            source, tag.rpartition(":")[2].lower(), attributes, parser.CurrentLineNumber
        )
        open_elements[-1].children.append(element)
        open_elements.append(element)

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.specified_attributes = True  # A DTD's defaults would be copied into every element.
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    # JavaBayes wrote its declaration in capitals, which no parser takes.
    data = re.sub(rb"\A<\?XML [^>]*>", b"", source.data)
    try:
        parser.Parse(source.text() if source.encoding else data, True)
    except FormatError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        cause = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        refuse(f"This is not well-formed XML: {cause}. {_likely_cause(source)}")
    (root,) = open_elements[0].children
    if root.tag not in roots:
        message = f"Its root is <{root.tag}>, not <{roots[0]}>. Save it as XMLBIF or XDSL."
        raise source.error(message, root.line)
    return root


def _likely_cause(source: ModelFile) -> str:
    if not is_decoded([source.text()]):
        return f"Is it cut short, or in another encoding than it declares? {GIVE_ENCODING}"
    if b"grum" in source.data[:4096].lower():
        return "If a label holds < or &, which pyAgrum does not escape, use tjt.from_pyagrum."
    return "Is it cut short?"


def escaped(label: str, format: str) -> str:
    """A label as the text of an element or an attribute."""
    return spellable(label, f"[^{_FORBIDDEN}]*", format).translate(_ESCAPES)


def as_read(text: str) -> str:
    """The nearest text that an element can hold and give back."""
    return (text if text.isprintable() else re.sub(f"[{_FORBIDDEN}]", " ", text)).strip()
