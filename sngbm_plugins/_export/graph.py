"""Record NumPy code as a list of simple steps, by running it on stand-ins for its arrays.

In the steps every array is float64, with the rows first. Truth values and positions are too.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from .._arrays import Array, entries, read_at
from .predict import OPERATIONS


@dataclass
class Graph:
    constants: dict[str, Array] = field(default_factory=dict)
    # Each is a key of OPERATIONS, the names of its inputs, and that of its output.
    steps: list[tuple[str, list[str], str]] = field(default_factory=list)

    def input(self, name: str, *shape: int) -> Any:
        """A stand-in for one number a row, or for an array of this shape."""
        return Value(self, name, np.zeros((2, *shape)))

    def sum_of_trees(self, booster: str, X: Any) -> Any:
        self.steps.append((f"Trees {booster}", [X.name], f"v{len(self.steps)}"))
        return self.input(self.steps[-1][2])

    def apply(self, operation: str, *inputs: Any) -> "Value":
        values = [v if isinstance(v, Value) else self._constant(v) for v in inputs]
        self.steps.append((operation, [v.name for v in values], f"v{len(self.steps)}"))
        with np.errstate(all="ignore"):
            example = OPERATIONS[operation](*(v.example for v in values))
        return Value(self, self.steps[-1][2], np.zeros(example.shape))

    def pruned(self, *outputs: "Value") -> "Graph":
        """With only what these need."""
        needed, steps = {value.name for value in outputs}, []
        for step in self.steps[::-1]:
            if step[2] in needed:
                needed.update(step[1])
                steps.append(step)
        return Graph({n: v for n, v in self.constants.items() if n in needed}, steps[::-1])

    def _constant(self, values: Any) -> "Value":
        name = f"c{len(self.constants)}"
        self.constants[name] = np.clip(np.asarray(values, dtype=float), -1e300, 1e300)
        return Value(self, name, self.constants[name])


@dataclass(frozen=True, eq=False)
class Value(NDArrayOperatorsMixin):
    """NumPy hands every call on it to `FUNCTIONS`, and one that is not listed there fails."""

    graph: Graph
    name: str
    # Zeros for two rows, which show the shape.
    example: Array

    shape = property(lambda self: self.example.shape)
    ndim = property(lambda self: self.example.ndim)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any) -> Any:
        return FUNCTIONS[function](*inputs)

    def __array_function__(self, function: Any, _: Any, inputs: Any, keywords: Any) -> Any:
        if keywords.pop("axis", -1) != -1:
            raise NotImplementedError("A step works on the last axis.")
        return FUNCTIONS[function](*inputs, **keywords)

    def __bool__(self) -> bool:
        raise TypeError("A step cannot branch on a row's value.")

    def __getitem__(self, index: Any) -> "Value":
        """On the last axis."""
        if (last := index[-1]) is None:
            return self.graph.apply("Expand", self)
        columns = np.arange(self.shape[-1])[last]
        chosen = self.graph.apply("Columns", self, np.atleast_1d(columns))
        return chosen if columns.ndim else chosen.sum()

    def sum(self, axis: int = -1) -> "Value":
        return self.graph.apply("Sum", self)

    def astype(self, kind: type) -> "Value":
        return self.graph.apply("Floor", self) if kind is int else self


def _step(operation: str) -> Callable[..., Any]:
    def record(*inputs: Any) -> Value:
        return next(v for v in inputs if isinstance(v, Value)).graph.apply(operation, *inputs)

    return record


def _searchsorted(points: Array, x: Any, side: str = "left") -> Any:
    if not len(points):
        return 0 * np.clip(x, -1, 1)
    is_passed = np.less if side == "left" else np.less_equal
    if x.ndim == 1:
        return is_passed(points, x[..., None]).sum()
    # Bisection takes more steps, but spares a table of every point against every cell of x.
    steps = 2 ** np.arange(len(points).bit_length())[::-1]
    padded, count = np.r_[-np.inf, points, np.full(2 * steps[0], np.inf)], 0
    for step in steps:
        count = count + step * is_passed(entries(padded, count + step), x)
    return np.minimum(count, len(points))


def _interp(x: Any, points: Array, values: Array) -> Any:
    x = np.clip(x, points[0], points[-1])
    piece = _searchsorted(points[1:], x, "right")
    slopes = np.r_[np.diff(values) / np.maximum(np.diff(points), 1e-300), 0]
    return entries(values, piece) + entries(slopes, piece) * (x - entries(points, piece))


def tabulated(x: Any, function: Callable[[Array], Array], low: float, high: float) -> Any:
    """A smooth function that ONNX lacks, from a fine table."""
    cells = 8_000
    table = function(np.linspace(low, high, cells + 1))
    return read_at(table, np.clip((x - low) * (cells / (high - low)), 0, cells))


def _log_tail(x: Any) -> Any:
    """log Phi(-|x|) to 13 digits, by Chebyshev interpolation in t = 3 / (3 + |x|)."""

    def smooth(t: Array) -> Array:
        return np.log(special.erfcx((3 / t - 3) / np.sqrt(2)) / (2 * t))

    series = np.polynomial.Chebyshev.interpolate(smooth, 22, [0, 1])
    t, total = 3 / (3 + abs(x)), 0.0
    centred = 2 * t - 1
    for coefficient in np.polynomial.chebyshev.cheb2poly(series.coef)[::-1]:
        total = total * centred + coefficient
    return total + np.log(t) - x * x / 2


def _log_ndtr(x: Any) -> Any:
    tail = _log_tail(x)
    return np.where(x < 0, tail, np.log1p(-np.exp(tail)))


def _ndtri(q: Any) -> Any:
    q = np.clip(q, 1e-300, 1 - 1e-16)
    odds = np.log(q / (1 - q))
    return tabulated(odds, lambda v: -np.sign(v) * special.ndtri(special.expit(-abs(v))), -30, 30)


def _gammaln(x: Any) -> Any:
    """Stirling's series at x + 4, which is exact to eight digits there."""
    far = x + 4
    series = (1 / 12 - (1 / 360 - 1 / 1260 / (far * far)) / (far * far)) / far
    stirling = (far - 0.5) * np.log(far) - far + series + np.log(2 * np.pi) / 2
    return stirling - np.log(x * (x + 1) * (x + 2) * (x + 3))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{function: _step(name) for name, function in OPERATIONS.items()},
    np.less: _step("Less"),
    np.isnan: _step("IsNaN"),
    np.greater: lambda a, b: np.less(b, a),
    np.less_equal: lambda a, b: 1 - np.less(b, a),
    np.equal: lambda a, b: 1 - np.less(a, b) - np.less(b, a),
    np.negative: lambda x: -1 * x,
    np.absolute: lambda x: np.maximum(x, -x),
    np.power: lambda x, power: {2: x * x}[power],
    np.log1p: lambda x: np.log(1 + x),
    np.logaddexp: lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    np.sign: lambda x: (x > 0) - (x < 0),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.cumsum: _step("CumSum"),
    np.count_nonzero: Value.sum,
    np.diff: lambda x: x[..., 1:] - x[..., :-1],
    np.expand_dims: lambda x, _: x[..., None],
    np.concatenate: lambda parts: _step("Concat")(*parts),
    np.stack: lambda parts: np.concatenate([part[..., None] for part in parts], axis=-1),
    np.einsum: lambda subscripts, a, b: {"nk,kj->nj": np.matmul}[subscripts](a, b),
    np.take_along_axis: lambda table, at: _step("Entries" if table.ndim == 2 else "Lookup")(
        table, at
    ),
    np.searchsorted: _searchsorted,
    np.interp: _interp,
    special.expit: lambda x: 1 / (1 + np.exp(np.minimum(-x, 700))),
    special.log_ndtr: _log_ndtr,
    special.ndtr: lambda x: np.exp(_log_ndtr(x)),
    special.ndtri: _ndtri,
    special.gammaln: _gammaln,
}
