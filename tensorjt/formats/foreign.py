"""What the conversions to and from other libraries' objects have in common."""

from importlib import import_module
from typing import Any

import numpy as np

from tensorjt.errors import MissingDependencyError, OptionError
from tensorjt.formats.writing import potentials
from tensorjt.model import Network
from tensorjt.model.tables import Floats


def required(module: str) -> Any:
    """Import a module of a package that tensorjt does not depend on."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingDependencyError(
            f"This conversion needs {package} ({error}). Run: pip install {package}"
        ) from error


def plain_factors(net: Network, library: str) -> list[tuple[tuple[str, ...], Floats]]:
    """The scope and values of each table, such that every variable is in one and none is empty."""
    if not isinstance(net, Network) or not net.variables:
        raise OptionError(f"Expected a tensorjt network that has variables, not {net!r}.")
    first, first_states = next(iter(net.variables.items()))
    factors = []
    for factor in net.factors:
        table = potentials(factor, library)
        constant = (first,), np.full(len(first_states), table.flat[0])
        factors.append((factor.variables, table) if factor.variables else constant)
    used = {name for scope, _ in factors for name in scope}
    unused = [name for name in net.variables if name not in used]
    return factors + [((name,), np.ones(len(net.variables[name]))) for name in unused]
