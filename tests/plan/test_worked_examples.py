"""The examples that open the planner's modules are true."""

import doctest
import pkgutil
from importlib import import_module

from tensorjt import graph, plan


def test_the_examples_in_docstrings():
    results = [
        doctest.testmod(import_module(module.name))
        for package in (graph, plan)
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    ]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)
