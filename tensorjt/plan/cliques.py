"""The schedules that build each clique's whole table: Hugin's, and a full calibration.

Take a clique (a, b) with the factor f, under a root (b, c) with the factor g.

    inward          up(b) = sum_a f;   root's table = g * up
    Hugin           down(b) = sum_c (root's belief) / sum_a f
    Shafer-Shenoy   down(b) = sum_c g
    both            belief(a, b) = f * down, up to a constant
"""

from collections.abc import Sequence

from tensorjt.graph import Scope
from tensorjt.plan.builder import Builder
from tensorjt.plan.messages import Plan
from tensorjt.plan.paths import MAX_OPERANDS, contraction_path
from tensorjt.plan.program import Op
from tensorjt.plan.tables import CONSTANTS, ONE


class _Collected:
    """The inward pass: each clique's table, and its message to its parent."""

    def __init__(self, builder: Builder, plan: Plan) -> None:
        self.builder, self.tree = builder, plan.tree
        self.cliques = [builder.wide(clique) for clique in plan.tree.cliques]
        self.separators = {
            child: builder.wide(separator)
            for (child, _), separator in zip(plan.tree.edges, plan.tree.separators, strict=True)
        }
        self.children: list[list[int]] = [[] for _ in self.cliques]
        own: list[list[int]] = [[] for _ in self.cliques]
        for slot, home in enumerate(plan.homes, CONSTANTS):
            own[home].append(slot)
        self.factors: dict[int, int] = {}
        self.tables: dict[int, int] = {}
        self.upward: dict[int, int] = {}
        for clique, parent in (*plan.tree.edges, (plan.tree.root, None)):
            self.factors[clique] = self._product(own[clique] or [ONE])
            incoming = [self.upward[child] for child in self.children[clique]]
            self.tables[clique] = table = self._product([self.factors[clique], *incoming])
            if parent is not None:
                self.children[parent].append(clique)
                self.upward[clique] = builder.inward(table, ONE, self.shared(table, clique))
        self.total = builder.close(self.tables[plan.tree.root])

    def shared(self, slot: int, child: int) -> Scope:
        """The slot's variables that are in the separator above `child`."""
        return tuple(v for v in self.builder.program.scopes[slot] if v in self.separators[child])

    def union(self, *slots: int) -> Scope:
        """The variables of some slots."""
        return tuple(dict.fromkeys(v for slot in slots for v in self.builder.program.scopes[slot]))

    def times(self, left: int, right: int) -> int:
        """A product outside the inward pass."""
        return self.builder.step(Op.SUM, left, right, self.union(left, right))

    def _product(self, slots: Sequence[int]) -> int:
        while len(slots) > MAX_OPERANDS:
            starts = range(0, len(slots), MAX_OPERANDS)
            slots = [self._product(slots[start : start + MAX_OPERANDS]) for start in starts]
        nodes = list(slots)
        scopes = [self.builder.program.scopes[slot] for slot in slots]
        for first, second in contraction_path(scopes, self.union(*slots), self.builder.cards):
            pair = nodes.pop(second), nodes.pop(first)
            nodes.append(self.builder.inward(*pair, self.union(*pair)))
        return nodes[0]


def _hugin(tree: _Collected) -> tuple[dict[int, int], dict[int, int]]:
    """Beliefs, and downward messages: the new separator table divided by the old one."""
    builder, root = tree.builder, tree.tree.root
    table = tree.tables[root]
    beliefs = {
        root: builder.step(Op.DIVIDE, table, tree.total, tree.union(table), same_support=table)
    }
    downward = {}
    for child, parent in reversed(tree.tree.edges):
        table = tree.tables[child]
        new = builder.step(Op.SUM, beliefs[parent], ONE, tree.shared(beliefs[parent], child))
        old = builder.step(Op.SUM, table, ONE, tree.shared(table, child))
        downward[child] = builder.step(Op.DIVIDE, new, old, tree.union(new, old))
        beliefs[child] = tree.times(table, downward[child])
    return beliefs, downward


def _shafer_shenoy(tree: _Collected) -> tuple[dict[int, int], dict[int, int]]:
    """Beliefs, and downward messages: the product of all that came in but from the receiver."""
    beliefs, downward = {}, {tree.tree.root: ONE}

    def send(product: int, children: list[int]) -> None:
        # Halving shares the products, so d children take d log d steps.
        if len(children) == 1:
            scope = tree.shared(product, children[0])
            downward[children[0]] = tree.builder.step(Op.SUM, product, ONE, scope)
        elif children:
            halves = children[::2], children[1::2]
            for receivers, senders in (halves, halves[::-1]):
                extended = product
                for sender in senders:
                    extended = tree.times(extended, tree.upward[sender])
                send(extended, receivers)

    for clique in (tree.tree.root, *(child for child, _ in reversed(tree.tree.edges))):
        beliefs[clique] = tree.times(tree.tables[clique], downward[clique])
        send(tree.times(tree.factors[clique], downward[clique]), tree.children[clique])
    return beliefs, downward


def hugin_marginals(builder: Builder, plan: Plan, variables: Scope) -> None:
    """Output each variable's marginal, from the smallest clique that has it."""
    tree = _Collected(builder, plan)
    beliefs, _ = _hugin(tree)
    builder.program.finish = len(builder.program.steps)
    by_size = sorted(beliefs, key=lambda clique: -plan.size(tree.cliques[clique]))
    holder = {v: beliefs[clique] for clique in by_size for v in tree.union(beliefs[clique])}
    for variable in variables:
        marginal = ONE
        if variable in holder:
            belief = builder.step(Op.SUM, holder[variable], ONE, (variable,))
            marginal = builder.normalised(belief, (variable,))
        builder.output(marginal, builder.place((variable,)))


def calibration(builder: Builder, plan: Plan, is_hugin: bool) -> None:
    """Output the clique beliefs, then for each edge its belief and its two messages.

    Each has the axes that it varies along, which for a message may be fewer than its separator's.
    """
    tree = _Collected(builder, plan)
    beliefs, downward = (_hugin if is_hugin else _shafer_shenoy)(tree)
    builder.program.finish = len(builder.program.steps)
    slots = [beliefs[clique] for clique in range(len(tree.cliques))]
    for child, _ in plan.tree.edges:
        up, down = tree.upward[child], downward[child]
        slots += [tree.times(up, down), up, down]
    for slot in slots:
        axes = tuple(sorted(tree.union(slot)))
        builder.output(builder.normalised(slot, axes), builder.place(axes))
