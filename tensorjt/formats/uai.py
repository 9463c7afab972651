"""The models, evidence and queries of the UAI inference competitions.

The format knows variables, states and tables only by position. Their names are kept in a comment
after the last table, where a solver that reads by counts never looks.
"""

import json
import re
from collections.abc import Iterator

from tensorjt.formats.counted import Numbers, without_comments
from tensorjt.formats.limits import Allowance
from tensorjt.formats.numbers import spelled
from tensorjt.formats.source import FilePath, Source
from tensorjt.formats.writing import potentials
from tensorjt.model import CPT, BayesianNetwork, Factor, MarkovNetwork, Network
from tensorjt.model.labels import state_labels
from tensorjt.model.tables import Floats, variable_names

_NAMES_COMMENT = "# tensorjt names: "

Variables = dict[str, tuple[str, ...]]


def read(source: Source) -> Network:
    """Parse a model file."""
    text = source.text()
    content = without_comments(text)
    kind = re.match(r"(\s*+)(MARKOV|BAYES)\b", content, re.IGNORECASE)
    if not kind:
        raise source.error("Expected a UAI model, which starts with MARKOV or BAYES.", 1)
    is_bayesian = kind[2].upper() == "BAYES"
    numbers = Numbers(source, kind[1] + content[kind.end() :])
    allowance = Allowance()
    with numbers.located():
        cards = numbers.integers(numbers.integer("the number of variables"), "the state counts")
        cards = list(map(allowance.states, cards))
        scopes = [
            numbers.integers(numbers.integer("a scope's size"), "a scope's variable", len(cards))
            for _ in range(numbers.integer("the number of tables"))
        ]
        variables, table_names = _stored_names(source, text, cards, len(scopes)) or (
            _numbered(cards),
            [_default_name(index, scope, is_bayesian) for index, scope in enumerate(scopes)],
        )
        names = list(variables)
        factors = []
        cpts = []
        for scope, name in zip(scopes, table_names, strict=True):
            table = _table(numbers, [cards[variable] for variable in scope], allowance)
            axes = variable_names([names[variable] for variable in scope], "This table's scope")
            if is_bayesian:
                cpts.append(_cpt(numbers, variables, axes, table, name))
            else:
                factors.append(Factor.of_checked(axes, table, name))
    numbers.finish()
    if not is_bayesian:
        return MarkovNetwork(variables, factors)
    return BayesianNetwork.in_order(variables, cpts)


def _table(numbers: Numbers, shape: list[int], allowance: Allowance) -> Floats:
    declared = numbers.integer("a table's size")
    size = allowance.table(shape)
    if declared != size:
        raise numbers.error(f"This table has {declared:,} entries, but its scope needs {size:,}.")
    return numbers.floats(size, "the end of a table").reshape(shape)


def _cpt(
    numbers: Numbers, variables: Variables, axes: tuple[str, ...], table: Floats, name: str
) -> CPT:
    remedy = "If the tables are not conditional distributions, change BAYES to MARKOV."
    if not axes:
        raise numbers.error(f"This table has no variables. {remedy}")
    with numbers.located(remedy):
        return CPT(axes[-1], variables[axes[-1]], table, axes[:-1], name=name)


def _numbered(cards: list[int]) -> Variables:
    labels = {count: tuple(map(str, range(count))) for count in set(cards)}
    return {str(index): labels[count] for index, count in enumerate(cards)}


def _default_name(index: int, scope: list[int], is_bayesian: bool) -> str:
    return str(scope[-1]) if is_bayesian and scope else f"factor_{index}"


def _stored_names(
    source: Source, text: str, cards: list[int], tables: int
) -> tuple[Variables, list[str]] | None:
    start = text.find(_NAMES_COMMENT)
    if start < 0:
        return None
    try:
        stored = json.loads(text[start + len(_NAMES_COMMENT) :].partition("\n")[0])
        variables = {
            name: state_labels(name, list(states)) for name, states in stored["variables"].items()
        }
        if list(map(len, variables.values())) == cards and len(stored["tables"]) == tables:
            return variables, list(map(str, stored["tables"]))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        pass
    message = "The names in this comment do not fit the model. Delete it to read by position."
    raise source.error(message, text.count("\n", 0, start) + 1)


def write(net: Network) -> Iterator[str]:
    """The lines of a model file."""
    is_bayesian = isinstance(net, BayesianNetwork)
    position = {name: index for index, name in enumerate(net.variables)}
    cards = [len(states) for states in net.variables.values()]
    scopes = [[position[name] for name in factor.variables] for factor in net.factors]
    yield "BAYES" if is_bayesian else "MARKOV"
    yield f"{len(cards)}\n{' '.join(map(str, cards))}\n{len(scopes)}"
    for scope in scopes:
        yield " ".join(map(str, [len(scope), *scope]))
    for factor in net.factors:
        table = potentials(factor, "UAI")
        yield f"\n{table.size}\n{spelled(table)}"
    names = [factor.name for factor in net.factors]
    defaults = [_default_name(index, scope, is_bayesian) for index, scope in enumerate(scopes)]
    if names != defaults or list(net.variables.items()) != list(_numbered(cards).items()):
        yield "\n" + _NAMES_COMMENT + json.dumps({"variables": net.variables, "tables": names})


def _numbers_in(path: FilePath) -> Numbers:
    source = Source.read(path)
    return Numbers(source, without_comments(source.text()))


def read_evidence(path: FilePath, net: Network) -> list[dict[str, str]]:
    """The samples of an evidence file, at least one, each as {variable: state} in `net`'s labels.

    A sample is a count and that many pairs of positions. The file is one sample, or a count of
    samples and then each of them.
    """
    numbers = _numbers_in(path)
    variables = list(net.variables.items())

    def sample() -> dict[str, str]:
        observed: dict[str, str] = {}
        for _ in range(numbers.integer("the number of observations")):
            name, states = variables[numbers.integer("an observed variable", len(variables))]
            state = states[numbers.integer(f"the state of variable {name}", len(states))]
            if observed.setdefault(name, state) != state:
                raise numbers.error(f"Variable {name} is observed in two states; keep one.")
        return observed

    if not numbers.left:
        return [{}]
    count = numbers.integer("a count")
    # `2 1 0 1 0` fits both forms; only in the form with several samples is each on its own line.
    if numbers.left == 2 * count and not _has_a_line_for_each_sample(numbers.lines(), count):
        numbers.at, count = 0, 1
    samples = [sample() for _ in range(count)]
    numbers.finish()
    return samples or [{}]


def _has_a_line_for_each_sample(lines: list[list[str]], count: int) -> bool:
    sizes = [1 + 2 * float(line[0]) == len(line) for line in lines[1:]]
    return len(lines[0]) == 1 and len(sizes) == count and all(sizes)


def read_query(path: FilePath, net: Network) -> list[str]:
    """The variables of a marginal MAP query file: a count, then that many positions."""
    numbers = _numbers_in(path)
    names = list(net.variables)
    query = numbers.integers(numbers.integer("the query's size"), "a query variable", len(names))
    numbers.finish()
    with numbers.located():
        return list(variable_names([names[variable] for variable in query], "The query"))
