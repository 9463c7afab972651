"""Graphviz's HTML-like labels. A name reaches DOT only through `text`, and never as a node's id."""

from collections.abc import Iterable

from tensorjt.draw.style import GREY, shown

# Graphviz expands \N even here, and its parser takes a lone ] for the end of a CDATA section.
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "]": "&#93;", "\\": "\\\\"}
)


def text(label: str) -> str:
    """Markup that shows a label as it is. Graphviz refuses an element with nothing in it."""
    return shown(label).translate(_ESCAPES) or " "


def element(tag: str, content: str = "", **attributes: object) -> str:
    """Markup inside a tag. An underscore in an attribute's name stands for a hyphen."""
    pairs = "".join(f' {name.replace("_", "-")}="{value}"' for name, value in attributes.items())
    return f"<{tag}{pairs}>{content}</{tag}>"


def small(markup: str, colour: str = GREY) -> str:
    """Markup in small print."""
    return element("font", markup, point_size=9, color=colour)


def table(rows: Iterable[str], **attributes: object) -> str:
    """A table with no lines of its own, from the cells of each row."""
    defaults = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 2}
    return element("table", "".join(element("tr", row) for row in rows), **defaults | attributes)


def label(markup: str) -> str:
    """The value of a `label` attribute."""
    return f"<{markup}>"
