"""Type names for arrays, and the small array helpers that every layer shares."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = Array | slice
# Booster outputs by parameter, on the link scale: "psi" is log(sigma), never sigma.
Raw: TypeAlias = Mapping[str, Array]
ALL_ROWS: Rows = slice(None)


class Affine(NamedTuple):
    """The map x -> intercept + slope * x."""

    intercept: float = 0.0
    slope: float = 1.0

    def __call__(self, values: Array) -> Array:
        return self.intercept + self.slope * values

    def after(self, inner: "Affine") -> "Affine":
        return Affine(self.intercept + self.slope * inner.intercept, self.slope * inner.slope)

    def shifted(self, amount: float) -> "Affine":
        return Affine(self.intercept + float(amount), self.slope)


def take(raw: Raw, rows: Rows) -> dict[str, Array]:
    """The same rows of each array."""
    return {name: values[rows] for name, values in raw.items()}


def thin(rows: Array, limit: int) -> Array:
    """At most `limit` of `rows`, in order. Drawn at random, as a stride could match a season."""
    if len(rows) <= limit:
        return rows
    chosen = np.random.default_rng(0).choice(len(rows), limit, replace=False, shuffle=False)
    return rows[np.sort(chosen)]


def to_host(values: Any) -> Any:
    """A CuPy array as a NumPy array. Anything else stays as it is."""
    return values.get() if type(values).__module__.partition(".")[0] == "cupy" else values


def blocks(values: Array, size: int = 32_768) -> list[slice]:
    """Runs of rows short enough that a formula's temporaries stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, len(values), size)]


def dot(*vectors: Array) -> float:
    """The sum of the products, outside BLAS, whose threads would fight the boosters'."""
    return float(np.einsum(",".join("i" * len(vectors)), *vectors))


def mix_bits(keys: Array) -> Array:
    """A hash of each uint64: the finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def gauss_legendre(edges: Array, order: int) -> tuple[Array, Array]:
    """Nodes and weights that integrate a function which is smooth between `edges`."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
