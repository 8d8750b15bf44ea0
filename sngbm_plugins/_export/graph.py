"""Record array arithmetic as a list of steps. Every array is float64, with the rows first."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, log_ndtr, ndtri

from .._arrays import Array


@dataclass
class Graph:
    constants: dict[str, Array] = field(default_factory=dict)
    # Each is an operation's name in ONNX, the names of its inputs, and that of its output.
    steps: list[tuple[str, list[str], str]] = field(default_factory=list)

    def apply(self, operation: str, *inputs: Any) -> "Value":
        names = [v.name if isinstance(v, Value) else self.constant(v).name for v in inputs]
        self.steps.append((operation, names, f"v{len(self.steps)}"))
        return Value(self, self.steps[-1][2])

    def constant(self, values: Any) -> "Value":
        name = f"c{len(self.constants)}"
        self.constants[name] = np.clip(np.asarray(values, dtype=float), -1e300, 1e300)
        return Value(self, name)


def _binary(operation: str, reverse: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda own, other: own.graph.apply(
        operation, *((other, own) if reverse else (own, other))
    )


@dataclass(frozen=True)
class Value:
    graph: Graph
    name: str

    # So that an array on the left leaves the operation to us.
    __array_ufunc__ = None
    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reverse=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reverse=True)
    __matmul__, __lt__, __gt__ = _binary("MatMul"), _binary("Less"), _binary("Less", reverse=True)
    at_least, at_most = _binary("Max"), _binary("Min")

    def __neg__(self) -> "Value":
        return self * -1.0

    def __abs__(self) -> "Value":
        return self.at_least(-self)

    def __getitem__(self, columns: Any) -> "Value":
        return self.graph.apply("Columns", self, np.atleast_1d(columns))

    def then(self, operation: str) -> "Value":
        """Exp, Log or Floor; or, on the last axis, Sum, Sort, CumSum, or Expand for a new one."""
        return self.graph.apply(operation, self)

    def exp(self) -> "Value":
        return self.then("Exp")

    def log(self) -> "Value":
        return self.then("Log")

    def total(self) -> "Value":
        """Over the columns, as one column."""
        return self.then("Sum").then("Expand")

    def clip(self, low: Any, high: Any) -> "Value":
        return self.at_least(low).at_most(high)

    def choose(self, if_true: Any, if_false: Any) -> "Value":
        return self.graph.apply("Where", self, if_true, if_false)


def join(*parts: Value) -> Value:
    return parts[0].graph.apply("Concat", *parts)


def interpolate(x: Value, points: Array, values: Array) -> Value:
    """`numpy.interp`, for a few points."""
    if len(points) == 1:
        return x * 0.0 + values[0]
    ramps = ((x.then("Expand") - points[:-1]) / np.maximum(np.diff(points), 1e-300)).clip(0, 1)
    return (ramps * np.diff(values)).then("Sum") + values[0]


def tabulated(x: Value, function: Callable[[Array], Array], low: float, high: float) -> Value:
    """A smooth function that ONNX lacks, from a fine table."""
    cells = 4_000
    table = function(np.linspace(low, high, cells + 1))
    place = ((x - low) * (cells / (high - low))).clip(0, cells - 1e-9)
    cell = place.then("Floor")
    start, end = (x.graph.apply("Lookup", table, index) for index in (cell, cell + 1))
    return start + (place - cell) * (end - start)


def logistic(x: Value) -> Value:
    return 1 / (1 + (-x).at_most(700).exp())


def normal_cdf(x: Value) -> Value:
    return logistic(tabulated(x, lambda u: log_ndtr(u) - log_ndtr(-u), -9, 9))


def normal_ppf(q: Value) -> Value:
    q = q.clip(1e-300, 1 - 1e-16)
    return tabulated(
        (q / (1 - q)).log(), lambda odds: -np.sign(odds) * ndtri(expit(-np.abs(odds))), -30, 30
    )


def log_gamma(x: Value) -> Value:
    """Stirling's series at x + 4, which is exact to eight digits there."""
    far = x + 4
    series = (1 / 12 - (1 / 360 - 1 / 1260 / (far * far)) / (far * far)) / far
    stirling = (far - 0.5) * far.log() - far + series + np.log(2 * np.pi) / 2
    return stirling - (x * (x + 1) * (x + 2) * (x + 3)).log()
