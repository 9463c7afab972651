"""Bayesian and Markov networks: named variables and the tables over them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tensorjt.errors import EvidenceError, ModelError
from tensorjt.model.factor_graph import FactorGraph
from tensorjt.model.labels import Labels, States, repeated, state_labels
from tensorjt.model.noisy import NoisyMax
from tensorjt.model.tables import CPT, Factor, Floats, Table

if TYPE_CHECKING:
    from tensorjt.results.display import Grid

Value = TypeVar("Value")


class _Frozen(dict[str, Value]):
    """A dict that cannot change. Unlike a mapping proxy, it can be pickled and dumped as JSON."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("A network never changes in place; build a new one.")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (dict(self),), vars(self)


class _Tables(_Frozen[Floats]):
    """Lists a noisy table by its parts, and expands it only when it is asked for by name."""

    noisy: Mapping[str, NoisyMax]

    def __missing__(self, name: str) -> Floats:
        return self.noisy[name].table


class Network(ABC):
    """What both kinds of network have in common."""

    variables: Mapping[str, tuple[str, ...]]
    """Each variable's state labels."""
    factors: Sequence[CPT | NoisyMax | Factor]
    """The table objects. A Bayesian network has one for each variable, in the same order."""

    @cached_property
    def tables(self) -> Mapping[str, Floats]:
        """Each table's values, by its name."""
        values: dict[str, Floats] = {}
        for factor in self.factors:
            values.update((str(table.name), table.table) for table in _parameters(factor))
        tables = _Tables(values)
        tables.noisy = {node.name: node for node in self.factors if isinstance(node, NoisyMax)}
        return tables

    @cached_property
    def factor_graph(self) -> FactorGraph:
        """The network in integers."""
        return FactorGraph.of(self.variables, self.factors, isinstance(self, BayesianNetwork))

    @abstractmethod
    def with_log_tables(self, log_tables: Mapping[str, ArrayLike]) -> Self:
        """The same structure with the named tables replaced."""

    def _check_shapes(self) -> None:
        counts = {name: len(states) for name, states in self.variables.items()}
        for factor in self.factors:
            shape = tuple(map(counts.get, factor.variables))
            if factor.shape != shape:
                raise self._misfit(factor, shape)

    def _check_ties(self) -> None:
        first_use: dict[str | None, Table] = {}
        for factor in self.factors:
            for table in _parameters(factor):
                first = first_use.setdefault(table.name, table)
                if first is not table and _differ(first, table):
                    raise ModelError(
                        f"The tables named {table.name!r} are one shared parameter, but the one on "
                        f"{factor.variables} differs. Make them equal or name them apart."
                    )

    def _misfit(self, factor: CPT | NoisyMax | Factor, shape: tuple[int | None, ...]) -> ModelError:
        if None not in shape:
            return ModelError(
                f"Table {factor.name!r} has shape {factor.shape}, but its variables "
                f"{factor.variables} need {shape}."
            )
        name = factor.variables[shape.index(None)]
        nearest = ", ".join(map(repr, Labels(list(self.variables)).nearest(name, 3)))
        return ModelError(
            f"Table {factor.name!r} uses the variable {name!r}, which the network does not "
            f"define. Nearest choices: {nearest}."
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.variables)} variables, {len(self.factors)} tables)"

    def _overview(self) -> "Grid":
        from tensorjt.results.overview import overview

        return overview(self)

    def __str__(self) -> str:
        return self._overview().text()

    def _repr_html_(self) -> str:
        return self._overview().html()

    def __rich__(self) -> object:
        return self._overview().rich()


def _parameters(factor: CPT | NoisyMax | Factor) -> Iterable[CPT | Factor]:
    if isinstance(factor, NoisyMax):
        return [Factor.of_checked((), values, name) for name, values in factor.parts.items()]
    return (factor,)


def _differ(a: Table, b: Table) -> bool:
    if a.is_log == b.is_log or a.shape != b.shape:
        return not np.array_equal(a.values, b.values)
    return not np.allclose(a.table, b.table, rtol=1e-12, atol=0)


def _all_of(items: Iterable[Value], kinds: tuple[type, ...], place: str) -> tuple[Value, ...]:
    given = tuple(items) if isinstance(items, Iterable) else (items,)
    for item in given:
        if not isinstance(item, kinds):
            raise ModelError(f"{place} takes a list of {kinds[0].__name__} objects, not {item!r}.")
    return given


class BayesianNetwork(Network):
    """A directed acyclic graph with one conditional table for each variable, in any order."""

    factors: tuple[CPT | NoisyMax, ...]

    def __init__(self, cpts: Iterable[CPT | NoisyMax]) -> None:
        self.factors = _all_of(cpts, (CPT, NoisyMax), "A Bayesian network")
        self.variables = _Frozen({cpt.variable: cpt.states for cpt in self.factors})
        if len(self.variables) < len(self.factors):
            twice = repeated(cpt.variable for cpt in self.factors)
            raise ModelError(f"Variable {twice!r} has two CPTs; keep one.")
        self._check_shapes()
        self._check_ties()
        self._check_acyclic()

    @classmethod
    def of_checked(cls, states: Mapping[str, tuple[str, ...]], cpts: Iterable[CPT]) -> Self:
        """For readers that have shaped an untied table for each of `states`, in that order."""
        net = object.__new__(cls)
        net.variables, net.factors = _Frozen(states), tuple(cpts)
        net._check_acyclic()
        return net

    def _check_acyclic(self) -> None:
        try:
            if not self.parents_come_first:
                TopologicalSorter(self.parents).prepare()
        except CycleError as error:
            cycle = " -> ".join(map(repr, error.args[1]))
            raise ModelError(f"The network has a cycle: {cycle}. Remove one arc.") from None

    @classmethod
    def in_order(cls, names: Iterable[str], cpts: Iterable[CPT | NoisyMax]) -> Self:
        """The network whose variables are `names`, in that order, from their tables in any."""
        position = {name: index for index, name in enumerate(names)}
        net = cls(sorted(cpts, key=lambda cpt: position.get(cpt.variable, len(position))))
        for name in position:
            if name not in net.variables:
                raise ModelError(f"Variable {name!r} has no table; add one that ends in it.")
        return net

    @cached_property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        """Each variable's parents, in the order of its table's axes."""
        return _Frozen({cpt.variable: cpt.parents for cpt in self.factors})

    @property
    def parents_come_first(self) -> bool:
        """Whether `variables` lists every variable after its parents."""
        seen: set[str] = set()
        for cpt in self.factors:
            if not seen.issuperset(cpt.parents):
                return False
            seen.add(cpt.variable)
        return True

    def do(self, interventions: Mapping[str, object]) -> "BayesianNetwork":
        """The network in which each given variable is cut from its parents and set to a state."""
        names = Labels(list(self.variables))
        cpts = list(self.factors)
        for given, state in interventions.items():
            position = names.position(given)
            if cpts[position] is not self.factors[position]:
                raise EvidenceError(f"The intervention sets {names.labels[position]!r} twice.")
            variable, states = cpts[position].variable, cpts[position].states
            table = np.zeros(len(states))
            table[Labels(states, f"state of {variable!r}").position(state)] = 1
            taken = {cpt.name for cpt in cpts if cpt.variable != variable}
            name = variable
            while name in taken:
                name = f"do({name})"
            cpts[position] = CPT(variable, states, table, name=name)
        return BayesianNetwork(cpts)

    def with_log_tables(self, log_tables: Mapping[str, ArrayLike]) -> Self:
        """The same structure with the named tables replaced."""

        def replaced(cpt: CPT | NoisyMax) -> CPT | NoisyMax:
            if isinstance(cpt, NoisyMax):
                *links, leak = (
                    np.exp(log_tables[name]) if name in log_tables else values
                    for name, values in cpt.parts.items()
                )
                by_parent = dict(zip(cpt.parents, links, strict=True))
                return NoisyMax(
                    cpt.variable,
                    cpt.states,
                    by_parent,
                    leak,
                    descending=cpt.descending,
                    name=cpt.name,
                )
            if cpt.name not in log_tables:
                return cpt
            logs = log_tables[cpt.name]
            return CPT(cpt.variable, cpt.states, None, cpt.parents, log_table=logs, name=cpt.name)

        return type(self)(map(replaced, self.factors))


class MarkovNetwork(Network):
    """A distribution in proportion to a product of factors."""

    factors: tuple[Factor, ...]

    def __init__(self, variables: Mapping[str, States], factors: Iterable[Factor]) -> None:
        if not isinstance(variables, Mapping):
            raise ModelError("A Markov network needs its variables as a dict of {name: states}.")
        self.variables = _Frozen(
            {str(name): state_labels(name, states) for name, states in variables.items()}
        )
        if len(self.variables) < len(variables):
            raise ModelError(f"Variable {repeated(map(str, variables))!r} is defined twice.")
        given = _all_of(factors, (Factor,), "A Markov network")
        chosen = {factor.name for factor in given}
        self.factors = tuple(_named(factor, index, chosen) for index, factor in enumerate(given))
        self._check_shapes()
        self._check_ties()

    def with_log_tables(self, log_tables: Mapping[str, ArrayLike]) -> Self:
        """The same structure with the named tables replaced."""
        factors = [
            Factor(factor.variables, log_table=log_tables[factor.name], name=factor.name)
            if factor.name is not None and factor.name in log_tables
            else factor
            for factor in self.factors
        ]
        return type(self)(self.variables, factors)


def _named(factor: Factor, index: int, chosen: set[str | None]) -> Factor:
    if factor.name is not None:
        return factor
    name = f"factor_{index}"
    while name in chosen:  # A default name must not tie two tables by accident.
        name += "_"
    named = copy.copy(factor)
    vars(named).update(name=name)
    return named
