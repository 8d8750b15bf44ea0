"""Type names for arrays, and the small array helpers that every layer shares."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = Array | slice
# Booster outputs by parameter, on the link scale: "psi" is log(sigma), never sigma.
Raw: TypeAlias = Mapping[str, Array]


def take(raw: Raw, rows: Rows) -> dict[str, Array]:
    """The same rows of each array."""
    return {name: values[rows] for name, values in raw.items()}


def thin(rows: Array, limit: int) -> Array:
    """At most `limit` of `rows`, in order. Drawn at random, as a stride could match a season."""
    if len(rows) <= limit:
        return rows
    chosen = np.random.default_rng(0).choice(len(rows), limit, replace=False, shuffle=False)
    return rows[np.sort(chosen)]


def is_cupy(values: Any) -> bool:
    return type(values).__module__.partition(".")[0] == "cupy"


def to_host(values: Any) -> Any:
    """A CuPy array as a NumPy array. Anything else stays as it is."""
    return values.get() if is_cupy(values) else values


def blocks(values: Array) -> list[slice]:
    """Runs of rows short enough that a formula's temporaries stay in the processor's cache."""
    if is_cupy(values):
        return [slice(None)]
    return [slice(start, start + 32_768) for start in range(0, len(values), 32_768)]


def dot(*vectors: Array) -> float:
    """The sum of the products, outside BLAS, whose threads would fight the boosters'."""
    return float(np.einsum(",".join("i" * len(vectors)), *vectors))


def gauss_legendre(edges: Array, order: int) -> tuple[Array, Array]:
    """Nodes and weights that integrate a function which is smooth between `edges`."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
