"""Models to and from files, and to and from the objects of other libraries."""

from tensorjt.formats.files import FORMATS, example, load, save
from tensorjt.formats.pgmpy_objects import from_pgmpy, to_pgmpy
from tensorjt.formats.pyagrum_objects import from_pyagrum, to_pyagrum

__all__ = [
    "FORMATS",
    "example",
    "from_pgmpy",
    "from_pyagrum",
    "load",
    "save",
    "to_pgmpy",
    "to_pyagrum",
]
