"""Tables that repeat themselves, rewritten as smaller ones.

Where several states of a parent have the same effect, or several rows are equal, the table needs
only to know the class. A helper variable for that class then takes their place in the cliques.

If a parent x has four states, and the rows of P(y | x) are r, r, s, r, then

    P(y | x) = sum over h of is_class(x, h) * kept(h, y)

where `kept` has the rows r and s, and x = 0, 1, 2, 3 has the class h = 0, 0, 1, 0. The new leaves
hold positions in the flat tables, not values. `Problem.equal` pairs each entry with the one that
now stands for it.
"""

import math
from dataclasses import replace

import numpy as np

from tensorjt.plan.messages import Plan
from tensorjt.plan.problem import CLASSES, Leaf, Problem
from tensorjt.plan.tables import ONE, ZERO, Ints

_WORTHWHILE = 0.75
"""The most that a rewritten table may keep of its entries."""
_DENSE = 0.5
"""A table with more zeros than this gains more from skipping them, which helpers would hide."""
_LARGE = 30
"""A large clique has more than one in this many of a tree's entries. Smaller ones come and go with
the search's luck, and needless helpers make the next search harder."""
_SIZES = range(8, 2**22)


def without_repeats(problem: Problem, plan: Plan) -> Problem:
    """The same sum over more variables and smaller tables, or `problem` if nothing repeats.

    Only the tables that join variables in the large cliques of `plan` are worth it.
    """
    total = plan.total_size
    large = [set(clique) for clique in plan.tree.cliques if plan.size(clique) * _LARGE > total]
    logs, cards = problem.tables.logs, list(problem.cards)
    leaves: list[Leaf] = []
    equal: list[Ints] = []

    def merge(leaf: Leaf, entries: Ints, axes: range) -> tuple[Leaf, Ints]:
        """Replace some axes by their class, if that pays."""
        front = np.moveaxis(entries, axes, range(len(axes)))
        rows = front.reshape(math.prod(front.shape[: len(axes)]), -1)
        first: dict[bytes, int] = {}
        leaders = [first.setdefault(row.tobytes(), at) for at, row in enumerate(logs[rows])]
        distinct, classes = np.unique(leaders, return_inverse=True)
        if len(distinct) * rows.shape[1] + len(rows) * (len(axes) > 1) > _WORTHWHILE * rows.size:
            return leaf, entries
        equal.append(np.stack([rows.ravel(), rows[leaders].ravel()]))
        cards.append(len(distinct))
        before, own, after = np.split(np.array(leaf.scope), [axes.start, axes.stop])
        helper = len(cards) - 1
        is_class = np.where(classes[:, None] == np.arange(len(distinct)), ONE, ZERO)
        leaves.append(Leaf((*own.tolist(), helper), CLASSES, leaf.window, entries=is_class.ravel()))
        kept = np.moveaxis(rows[distinct].reshape(-1, *front.shape[len(axes) :]), 0, axes.start)
        scope = (*before.tolist(), helper, *after.tolist())
        return leaf._replace(scope=scope, entries=kept.ravel()), kept

    for leaf in problem.leaves:
        shape = [cards[variable] for variable in leaf.scope]
        is_candidate = leaf.table >= 0 and math.prod(shape) in _SIZES
        if is_candidate and any(len(clique.intersection(leaf.scope)) > 1 for clique in large):
            entries = problem.leaf_entries(leaf).reshape(shape)
            if problem.tables.possible[entries].mean() >= _DENSE:
                # The child's axis stays, so that every table is still a distribution.
                count = len(shape) - problem.tables.graph.directed
                for axis in range(count):
                    leaf, entries = merge(leaf, entries, range(axis, axis + 1))
                if len(shape) > 2 and entries.size <= 2**12:
                    leaf, entries = merge(leaf, entries, range(len(shape) - 1))
        leaves.append(leaf)
    if not equal:
        return problem
    return replace(problem, leaves=leaves, cards=cards, equal=np.concatenate(equal, axis=1))
