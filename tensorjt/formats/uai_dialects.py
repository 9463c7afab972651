"""Which library wrote a UAI file, and so how its tables are laid out.

The format has the last variable of a scope fastest. pgmpy writes a Bayesian network with the first
fastest. pyAgrum writes the child fastest and then the first parent; for a Markov network it lists
a factor's variables, fastest first, in a comment.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorjt.formats.source import ModelFile
from tensorjt.model.tables import ROW_SUM_TOLERANCE, Floats

_PRINTED_DIGITS = 1e-5
"""How far from 1 a row can be for no other reason than that it has six digits."""
# The preamble and the first row, as pyAgrum spaces them. Its comments may have been removed.
_AGRUM_LAYOUT = re.compile(
    r"\w++ *+\n\d++ *+(?:#.*)?\n(?:\d++ )++ *+\n\d++ *+(?:#.*)?\n"
    r"(?:(?:\d++ )++ *+(?:#.*)?\n)++\s++\d++ *+(?:#.*)?\n  (?:\S++ )++ *+\n"
)
_COMMENTED_SCOPE = re.compile(r"^[ \t]*+\d++(?:[ \t]++\d++)++[ \t]*+#(.*)", re.MULTILINE)
_AGRUM_AXES = re.compile(r"^[ \t]*+\d++ *+# *+\{(\d{1,9}(?:, *+\d{1,9})*+)\}", re.MULTILINE)


class Flat(NamedTuple):
    """A table as the file has it."""

    scope: list[int]
    shape: list[int]
    values: Floats

    def laid_out(self, slowest_first: Sequence[int]) -> Floats:
        """The table on the axes of its scope, if the numbers run through the given variables."""
        axes = [self.scope.index(variable) for variable in slowest_first]
        table = self.values.reshape([self.shape[axis] for axis in axes])
        table = np.ascontiguousarray(table.transpose(np.argsort(axes)))
        table.setflags(write=False)
        return table

    def conditional(self, dialect: str) -> Floats:
        """The table of a BAYES file."""
        if dialect == "standard" or len(self.scope) < 2:
            return self.values.reshape(self.shape)
        *parents, child = self.scope
        return self.laid_out(
            [child, *parents[::-1]] if dialect == "pgmpy" else [*parents[::-1], child]
        )


def has_agrum_layout(text: str) -> bool:
    """Whether the file is spaced exactly as pyAgrum does it."""
    return bool(_AGRUM_LAYOUT.match(text))


def agrum_names(text: str, tables: int) -> list[str]:
    """The comment after each scope, where pyAgrum names the child. Empty if any scope has none."""
    comments = _COMMENTED_SCOPE.findall(text) if "#" in text else []
    return [comment.strip() for comment in comments] if len(comments) >= tables > 0 else []


def could_be_pgmpys(text: str, cards: list[int]) -> bool:
    """pgmpy sorts variables by their state counts, as text, and leaves no line between tables."""
    counts = list(map(str, cards))
    return counts == sorted(counts) and len(re.findall(r"\n\s*\n", text.strip())) <= 1


@np.errstate(over="ignore")
def bayesian_dialect(source: ModelFile, text: str, cards: list[int], flats: list[Flat]) -> str:
    """The dialect of a BAYES file. It is refused if that is in doubt and changes a number."""

    def differs(dialect: str) -> bool:
        return any((f.conditional(dialect) != f.conditional("standard")).any() for f in flats)

    def misses(dialect: str) -> Iterator[float]:
        return (np.abs(flat.conditional(dialect).sum(axis=-1) - 1).max() for flat in flats)

    signs = has_agrum_layout(text), bool(agrum_names(text, len(flats)))
    if all(signs):
        return "pyagrum"
    if any(signs) and differs("pyagrum"):
        sign = "spaces at the ends of its lines," if signs[0] else "a comment after each scope,"
        raise source.in_doubt(
            f"It has {sign} as pyAgrum's files do, and pyAgrum puts a table's rows in another "
            "order than the UAI format.",
            "pyagrum",
        )
    if any(miss > ROW_SUM_TOLERANCE for miss in misses("pgmpy")) or not differs("pgmpy"):
        return "standard"
    # Rows such as (0.99, 0.01) and (0.02, 0.98) are exact one way, and only nearly so the other.
    ours, theirs = max(misses("standard")), max(misses("pgmpy"))
    near = min(ROW_SUM_TOLERANCE, _PRINTED_DIGITS + 10 * min(ours, theirs))
    if theirs > near:
        return "standard"
    fits, has_layout = ours <= near, could_be_pgmpys(text, cards)
    if fits != has_layout:
        return "standard" if fits else "pgmpy"
    raise source.in_doubt(
        f"Its rows sum to 1 in pgmpy's order of a table, {'and also' if fits else 'but not'} in "
        "that of the UAI format, and the two give different networks.",
        "pgmpy",
    )


def markov_tables(
    source: ModelFile, text: str, dialect: str | None, flats: list[Flat]
) -> list[Floats]:
    """The tables of a MARKOV file."""
    standard = [flat.values.reshape(flat.shape) for flat in flats]
    if dialect not in (None, "pyagrum"):
        return standard
    comments = _AGRUM_AXES.findall(text) if "#" in text else []
    axes = [list(map(int, comment.split(","))) for comment in comments]
    is_signed = dialect == "pyagrum" or has_agrum_layout(text) or "# nbr Factors" in text[: 2**20]
    if not (is_signed or axes) or all(len(flat.scope) < 2 for flat in flats):
        return standard
    has_axes = list(map(sorted, axes)) == [sorted(flat.scope) for flat in flats]
    if has_axes and is_signed:
        return [flat.laid_out(order[::-1]) for flat, order in zip(flats, axes, strict=True)]
    if has_axes:
        raise source.in_doubt(
            "A comment lists the variables of each table, as in pyAgrum's files, where the first "
            "of them is the fastest.",
            "pyagrum",
        )
    if is_signed:
        raise source.error(
            "It looks like pyAgrum's, but lacks the comments such as '# {0, 1}' that order each "
            "table's axes. Save it again from pyAgrum. If another program wrote it, load "
            "it with dialect='standard', or pass --dialect to tensorjt convert."
        )
    return standard


@np.errstate(over="ignore")
def holds_evidence(tables: Sequence[Floats]) -> bool:
    """Whether BAYES tables are conditional distributions with findings folded in.

    Striking out states leaves no row above 1, and some short row with at most one entry.
    """
    is_struck = False
    for table in tables:
        sums = table.sum(axis=-1)
        if (sums > 1 + ROW_SUM_TOLERANCE).any():
            return False
        is_short = sums < 1 - ROW_SUM_TOLERANCE
        is_struck |= bool(is_short.any() and (np.count_nonzero(table, axis=-1)[is_short] < 2).any())
    return is_struck
