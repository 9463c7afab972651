"""Models to and from files, and to and from the objects of other libraries."""

from tensorjt.formats.files import FORMATS, example, load, save

__all__ = ["FORMATS", "example", "load", "save"]
