"""Shifting a caller's log-potentials so that none is above zero, in a few traced operations.

The tables [1, 3] and [-2, 0, -1] lie end to end in one vector. Their shifts are [3, 3, 0, 0, 0],
and if the first is used twice they take 6 out of ln Z.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tensorjt.execute.xla.compensated import COMPENSATED
from tensorjt.execute.xla.indexing import take
from tensorjt.lowering.semirings import Array, Log


class Shifted(NamedTuple):
    """`logs - shifts`, not yet rounded."""

    logs: Array
    shifts: Array


class Segments:
    """Consecutive stretches of a vector, such as its tables, each shifted to peak at 0."""

    def __init__(self, sizes: list[int], uses: list[int]) -> None:
        lengths = np.array(sizes, int)
        starts, widths = np.cumsum(lengths) - lengths, 2 ** np.ceil(np.log2(lengths)).astype(int)
        # Stretches of about one length are gathered together: a few operations serve them all.
        groups = [np.flatnonzero(widths == width) for width in np.unique(widths)]
        self._tables = [
            starts[group] + np.arange(lengths[group].max())[:, None] % lengths[group]
            for group in groups
        ]
        order = np.concatenate([np.zeros(0, int), *groups])
        self._owner = np.repeat(np.argsort(order), lengths)
        self._uses = np.array(uses, int)[order]

    def shifted(self, logs: Array) -> tuple[Shifted, Array]:
        """The entries with their shifts, and in parts what those take out of ln Z."""
        if not self._tables:
            return Shifted(logs, logs), jnp.zeros((3, *logs.shape[1:]))
        fixed = lax.stop_gradient(logs)
        peaks = jnp.concatenate([take(fixed, table).max(axis=0) for table in self._tables])
        peaks = Log(jnp).finite(peaks)
        parts = COMPENSATED.parts(COMPENSATED.from_logs(peaks))
        scale = (jnp.moveaxis(parts, 1, -1) * self._uses).sum(-1)
        return Shifted(logs, take(peaks, self._owner)), scale
