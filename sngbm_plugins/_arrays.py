"""Type names for arrays, and the small array helpers that every layer shares."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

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


def as_floats(values: Any) -> Array:
    """As a float array. One that an export is recording stays as it is."""
    return values if hasattr(values, "graph") else np.asarray(values, dtype=float)


def times(rows: Array, matrix: Array) -> Array:
    """rows @ matrix, outside BLAS, in which a row's result would depend on its batch."""
    return np.einsum("nk,kj->nj", rows, matrix)


def entries(table: Array, columns: Array) -> Array:
    """From a table that all rows share, or from each row's own: a quicker `take_along_axis`."""
    if hasattr(columns, "graph"):
        return np.take_along_axis(table, columns, axis=-1)
    starts = np.arange(0, table.size, table.shape[-1])[:, None] if table.ndim == 2 else 0
    return table.take(np.asarray(columns + starts, np.intp))


def read_at(heights: Array, place: Array) -> Array:
    """Heights, joined by straight lines, at fractional positions. Each row may have its own."""
    piece = np.clip(place, 0, heights.shape[-1] - 1.5).astype(int)
    start = entries(heights, piece)
    return start + (place - piece) * (entries(heights, piece + 1) - start)


def random_stream(seed: Any, purpose: str, *keys: int) -> np.random.Generator:
    """Random numbers that repeat no stream which a user has drawn from the same seed.

    Folds from the very permutation that had shuffled the rows would sort them again.
    """
    if not isinstance(seed, int | np.integer):
        return np.random.default_rng(seed)
    spawn_key = (*f"sngbm {purpose}".encode(), *keys)
    return np.random.default_rng(np.random.SeedSequence(int(seed), spawn_key=spawn_key))


def thin(rows: Array, limit: int) -> Array:
    """At most `limit` of `rows`, in order. Drawn at random, as a stride could match a season."""
    if len(rows) <= limit:
        return rows
    chosen = random_stream(0, "thin").choice(len(rows), limit, replace=False, shuffle=False)
    return rows[np.sort(chosen)]


def to_host(values: Any) -> Any:
    """A CuPy array as a NumPy array. Anything else stays as it is."""
    return values.get() if type(values).__module__.partition(".")[0] == "cupy" else values


def blocks(values: Array, size: int = 32_768) -> list[slice]:
    """Runs of rows short enough that a formula's temporaries stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, len(values), size)]


def by_column(function: np.ufunc, X: Array, **options: Any) -> Array:
    """`function.reduce` over the rows. NumPy is ten times quicker on many short rows at a time."""
    whole = len(X) - len(X) % 64
    partly = function.reduce(X[:whole].reshape(whole // 64, 64, X.shape[1]), **options)
    return function.reduce(np.concatenate([partly, X[whole:]]), **options)


def dot(*vectors: Array) -> float:
    """The sum of the products, outside BLAS, whose threads would fight the boosters'."""
    return float(np.einsum(",".join("i" * len(vectors)), *vectors))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small matrices, NumPy's and SciPy's BLAS threads only wait for each other's cores."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


_thread_pools = cache(ThreadpoolController)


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
