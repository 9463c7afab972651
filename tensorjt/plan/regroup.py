"""Reading a contraction tree as a junction tree.

A step's variables are a clique and its result is a separator. Merging each clique that lies
inside a neighbour leaves the maximal ones, and the merged steps are that message's path, unless
opt_einsum has a cheaper one. The steps of this chain span (0, 1), (1, 2) and (2,):

>>> chain = Plan([(0,), (0, 1), (1, 2), (2,)], cards=[2, 2, 2], keep=(2,))
>>> plan = regrouped(chain, {4: (0, 1), 5: (4, 2), 6: (5, 3)}, cost=lambda *scopes: 1.0)
>>> plan.tree.cliques, [einsum.operands for einsum in plan.einsums]
(((0, 1), (1, 2)), [(0, 1), (4, 2, 3)])
"""

from tensorjt.graph import JunctionTree
from tensorjt.plan.annealing import Children
from tensorjt.plan.messages import Plan
from tensorjt.plan.paths import MAX_OPERANDS, Path, StepCost, cheapest, contraction_path


def regrouped(original: Plan, children: Children, cost: StepCost) -> Plan:
    """The plan that contracts the same leaves by the tree `children`, whose root is its last."""
    steps = _flattened(original, children)
    if not original.keep:
        steps = _flattened(original, _rerooted(steps))
    first = steps.leaf_count
    group_of, cliques = _maximal_cliques(steps)
    plan = Plan(original.scopes[:first], original.cards, original.keep)
    parent_of = {child: node for node, pair in enumerate(steps.merges, first) for child in pair}
    # Each subtree that waits for its message: its operands, and the steps among them.
    waiting: dict[int, tuple[list[int], list[int]]] = {}
    done = {leaf: leaf for leaf in range(first)}
    number = {group: index for index, group in enumerate(cliques)}
    edges = []
    for node, pair in enumerate(steps.merges, first):
        parts = [waiting.pop(child, ([child], [])) for child in pair]
        operands = [operand for part, _ in parts for operand in part]
        merged = [*(inner for _, inners in parts for inner in inners), node]
        clique = number[group_of[node]]
        parent = number[group_of[parent_of[node]]] if node in parent_of else None
        if parent == clique and len(operands) <= MAX_OPERANDS // 2:
            waiting[node] = operands, merged
            continue
        scopes, output = [steps.scopes[operand] for operand in operands], steps.scopes[node]
        rivals = _path(steps, operands, merged), contraction_path(scopes, output, plan.cards)
        path = cheapest(rivals, scopes, output, cost)
        done[node] = plan.contract(clique, [done[operand] for operand in operands], path)
        if parent is not None and parent != clique:
            edges.append((clique, parent))
    plan.tree = JunctionTree(tuple(tuple(sorted(c)) for c in cliques.values()), tuple(edges))
    plan.homes = [number[group_of[parent_of[leaf]]] for leaf in range(first)]
    return plan


def _path(steps: Plan, operands: list[int], merged: list[int]) -> Path:
    nodes, path = list(operands), []
    for node in merged:
        first, second = sorted(map(nodes.index, steps.merges[node - steps.leaf_count]))
        del nodes[second], nodes[first]
        nodes.append(node)
        path.append((first, second))
    return tuple(path)


def _flattened(original: Plan, children: Children) -> Plan:
    """The tree's steps with each after its operands, not yet grouped into messages."""
    plan = Plan(original.scopes[: original.leaf_count], original.cards, original.keep)
    order, stack = [], [max(children)]
    while stack:
        if (node := stack.pop()) in children:
            order.append(node)
            stack.extend(children[node])
    renamed: dict[int, int] = {}
    for node in reversed(order):
        renamed[node] = plan.merge(*(renamed.get(child, child) for child in children[node]))
    return plan


def _rerooted(steps: Plan) -> Children:
    """The same steps with the root beside the largest, so that the large ones run together."""
    children = dict(enumerate(steps.merges, steps.leaf_count))
    parent_of = {child: node for node, pair in children.items() for child in pair}
    scopes, root = steps.scopes, max(children)
    largest = max(children, key=lambda node: sum(steps.size(scopes[c]) for c in children[node]))
    # The last step sums over a whole edge, so the root goes on the smallest edge there.
    line = [min((*children[largest], largest), key=lambda n: (n == root, steps.size(scopes[n])))]
    while line[-1] != root:
        line.append(parent_of[line[-1]])
    others = [sum(children[parent_of[node]]) - node for node in line[:-1]]
    below = others.pop()
    for node in reversed(line[1:-1]):
        children[node] = (others.pop(), below)
        below = node
    children[root] = (line[0], below)
    return children


def _maximal_cliques(steps: Plan) -> tuple[dict[int, int], dict[int, set[int]]]:
    """The group of each step, and the variables of each group."""
    cliques: dict[int, set[int]] = {}
    merged_into: dict[int, int] = {}

    def find(node: int) -> int:
        group = node
        while group in merged_into:
            group = merged_into[group]
        while node != group:
            merged_into[node], node = group, merged_into[node]
        return group

    for node, (left, right) in enumerate(steps.merges, steps.leaf_count):
        cliques[node] = {*steps.scopes[left], *steps.scopes[right]}
        for child in (left, right):
            if child >= steps.leaf_count:
                small, large = sorted((find(node), find(child)), key=lambda g: len(cliques[g]))
                if cliques[small] <= cliques[large]:
                    merged_into[small] = large
                    del cliques[small]
    return {node: find(node) for node in range(steps.leaf_count, len(steps.scopes))}, cliques
