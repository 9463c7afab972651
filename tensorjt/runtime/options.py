"""The choices that `compile` takes, checked."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from numbers import Real

import numpy as np
from numpy.typing import DTypeLike

from tensorjt.errors import OptionError
from tensorjt.graph import Scope
from tensorjt.system.forking import can_use_jax
from tensorjt.system.machine import free_memory

MAX_EFFORT = 100
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    """How to plan and run."""

    dtype: str = "float64"
    max_memory: int | None = None
    order: str | Scope | None = None
    architecture: str = "shafer-shenoy"
    backend: str = "auto"
    effort: float = 1.0

    def __post_init__(self) -> None:
        one_of("architecture", self.architecture, ("shafer-shenoy", "hugin"))
        one_of("backend", self.backend, ("auto", "jax", "numpy"))
        if not isinstance(self.effort, Real) or not 0 <= self.effort <= MAX_EFFORT:
            raise OptionError(
                f"effort must be a number from 0 to {MAX_EFFORT}, not {self.effort!r}. The search "
                "for a plan takes time in proportion to it."
            )

    @property
    def usable_backend(self) -> str:
        """`backend`, or NumPy where JAX cannot run. The answers are the same."""
        return self.backend if can_use_jax() else "numpy"

    @cached_property
    def budget(self) -> int:
        """The entries that may be held at a time. They are float64, as any case may be redone."""
        # A power of two, so that the plan does not change with every other process's needs.
        default = self.max_memory or 1 << (free_memory() // 3).bit_length() - 1
        return default // 8

    @property
    def device_budget(self) -> int:
        """The same on JAX's default device. Without a plugin, JAX need not be asked."""
        if self.usable_backend == "numpy" or not any(map(find_spec, ("jax_plugins", "libtpu"))):
            return self.budget
        from tensorjt.execute.xla import device

        most = device.device_budget() or self.budget
        return min(most, self.budget) if self.max_memory else most

    def __getstate__(self) -> dict[str, object]:
        """Leave the budget behind: another machine has its own."""
        return {name: value for name, value in vars(self).items() if name != "budget"}


def one_of(option: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse a value that is not among the choices."""
    if value not in choices:
        raise OptionError(f"{option} must be one of {', '.join(choices)}; it is {value!r}.")


def float_name(dtype: DTypeLike) -> str:
    """`float32` or `float64`, however it was spelt."""
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError):
        name = str(dtype)
    one_of("dtype", name, ("float64", "float32"))
    return name


def byte_count(size: str | float | None) -> int | None:
    """Bytes, from a number or from text such as `4GB` or `512 MiB`."""
    if size is None:
        return None
    count = float(size) if isinstance(size, Real) else math.nan
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, binary = match.groups()
        count = float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower())
    if not 1 <= count < math.inf:
        raise OptionError(f"max_memory must be a size such as '4GB' or 500_000_000, not {size!r}.")
    return int(count)
