"""Many rows' distributions, which are worked out a block at a time and never all kept."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from .._arrays import Array, Raw, blocks, take
from .predictive import Predictive

# So many rows' knots stay in the processor's cache. With fewer, threads wait for each other.
BLOCK_ROWS = 2_048


def of_rows(arguments: list[Any], rows: Any, count: int) -> list[Any]:
    """A method's arguments for some of `count` rows. The first, if any, broadcasts against them."""
    first = [np.asarray(value, dtype=float) for value in arguments[:1]]
    return [v[..., rows] if v.shape[-1:] == (count,) else v for v in first] + arguments[1:]


def _by_block(name: str) -> Callable[..., Array]:
    def method(self: "BlockwisePredictive", *arguments: Any, **keywords: Any) -> Array:
        def of_block(rows: slice) -> Array:
            return getattr(self._block(rows), name)(*of_rows(given, rows, len(self)))

        given = [*arguments, *keywords.values()]
        with ThreadPoolExecutor(self._threads) as pool:
            parts = pool.map(of_block, blocks(self.params["mu"], BLOCK_ROWS))
            return np.concatenate(list(parts), axis=-1)

    method.__doc__ = getattr(Predictive, name).__doc__
    return method


class BlockwisePredictive(Predictive):
    """`build` takes some rows of each of the `inputs`, and gives those rows' distribution."""

    def __init__(
        self, params: Raw, build: Callable[..., Predictive], inputs: list[Raw], threads: int
    ) -> None:
        super().__init__(params)
        self._build, self._inputs, self._threads = build, inputs, threads

    def _block(self, rows: slice) -> Predictive:
        return self._build(*(take(values, rows) for values in self._inputs))

    def __getitem__(self, rows: Any) -> Self:
        chosen = super().__getitem__(rows)
        chosen._inputs = [{n: np.atleast_1d(v[rows]) for n, v in x.items()} for x in self._inputs]
        return chosen

    mean, std, relative_std = map(_by_block, ("mean", "std", "relative_std"))
    logpdf, mass, cdf, sf = map(_by_block, ("logpdf", "mass", "cdf", "sf"))
    ppf, crps, _isf, _partial_mean = map(_by_block, ("ppf", "crps", "_isf", "_partial_mean"))
    _bounds = _by_block("_bounds")
