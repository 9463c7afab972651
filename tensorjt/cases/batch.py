"""Evidence after encoding: what the queries receive, whatever the user gave."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorjt.model.tables import Floats


@dataclass(frozen=True, eq=False)
class Batch:
    """Cases in integers. Variables are numbered in the order of `net.variables`."""

    codes: NDArray[np.signedinteger[Any]]
    """State positions on axes (cases, variables), all in range; -1 is unobserved."""
    log_likelihoods: Mapping[int, Floats] = field(default_factory=dict)
    """Set-valued and virtual evidence, by variable, on axes (cases or 1, states)."""
    single: bool = False
    """Whether the user gave one case, so that results have no case axis."""

    def __len__(self) -> int:
        return len(self.codes)
