"""Statistics over all workers' rows, built on one primitive: a sum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, dot, thin


@dataclass(frozen=True)
class Collective:
    """The workers of one fit. Each must make the same calls in the same order."""

    allreduce: Callable[[Array], Array] = np.asarray
    rank: int = 0
    size: int = 1
    # The address at which the other workers reach this one.
    host: str = "127.0.0.1"

    def sum(self, values: ArrayLike) -> Array:
        """The elementwise sum of every worker's `values`."""
        local = np.asarray(values, dtype=np.float64)
        return self.allreduce(local.ravel()).reshape(local.shape)

    def count(self, mask: Array) -> int:
        return int(self.sum(np.count_nonzero(mask)))

    def mean(self, values: Array, weight: Array) -> float:
        """The weighted mean, or 0 where there are no rows."""
        total, mass = self.sum([dot(values, weight), weight.sum()])
        return float(total / mass) if mass > 0 else 0.0

    def gather(self, values: Array) -> Array:
        """Every worker's rows, joined in rank order. For bounded samples only."""
        if self.size == 1:
            return values
        counts = self.sum(len(values) * (np.arange(self.size) == self.rank)).astype(int)
        joined = np.zeros((counts.sum(), *values.shape[1:]))
        first = counts[: self.rank].sum()
        joined[first : first + len(values)] = values
        return self.sum(joined) if len(joined) else joined

    def sample(self, mask: Array, limit: int) -> Array:
        """Positions of this worker's fair share of about `limit` rows from `mask`."""
        rows = np.flatnonzero(mask)
        return thin(rows, -(-limit * len(rows) // max(self.count(mask), 1)))


ALONE = Collective()
