"""Drawing from many discrete distributions at once, each draw from a row of its own."""

import numpy as np

from tensorjt.model.tables import Floats
from tensorjt.plan.tables import Ints

_BUCKETS = 256
_BELOW_ONE = np.nextafter(1.0, 0.0)


class Distributions:
    """Rows of weights, which need not sum to one."""

    def __init__(self, weights: Floats) -> None:
        count, self._states = weights.shape
        # Padded with ones to a power of two, for the binary search.
        self._cumulative = np.ones((count, 1 << (self._states - 1).bit_length()))
        sums = np.cumsum(weights, axis=1)
        np.divide(sums, sums[:, -1:], out=self._cumulative[:, : self._states])
        self._by_bucket: Ints | None = None

    def invert(self, rows: Ints, uniforms: Floats) -> Ints:
        """The state that each uniform falls on, in its row."""
        width, flat = self._cumulative.shape[1], self._cumulative.ravel()
        positions, step = rows.astype(np.intp) * width, width
        while step := step // 2:
            positions += (uniforms >= flat[step - 1 :].take(positions)) * step
        positions &= width - 1
        return np.asarray(positions)

    def prepare(self, draws: int) -> "Distributions":
        """If it pays, list the state of each 256th of each row, or -1 where it holds several."""
        count = len(self._cumulative)
        if 8 * count * _BUCKETS <= min(draws, 2**26):
            rows, buckets = np.divmod(np.arange(count * _BUCKETS), _BUCKETS)
            first = self.invert(rows, buckets / _BUCKETS)
            last = self.invert(rows, np.nextafter((buckets + 1) / _BUCKETS, 0))
            states = np.where(first == last, first, -1)
            self._by_bucket = states.astype(np.min_scalar_type(-self._states))
        return self

    def draw(self, rows: Ints, generator: "np.random.Generator") -> Ints:
        """A state for each entry of `rows`. Most are settled by the first byte of their uniform."""
        if self._by_bucket is None:
            return self.invert(rows, generator.random(len(rows)))
        words = generator.bit_generator.random_raw(-(-len(rows) // 8))
        buckets = words.astype("<u8", copy=False).view(np.uint8)[: len(rows)]
        states = self._by_bucket.take(rows * _BUCKETS + buckets, mode="clip")
        if len(unsettled := np.flatnonzero(states < 0)):
            uniforms = (buckets[unsettled] + generator.random(len(unsettled))) / _BUCKETS
            states[unsettled] = self.invert(rows[unsettled], np.minimum(uniforms, _BELOW_ONE))
        return states
