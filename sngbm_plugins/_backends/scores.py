"""The backends' point metrics, as means of a row's loss so that workers can sum them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from .._arrays import Array
from .._collective import Collective

GATHERED_ROWS = 200_000
# A metric's name, its value, and whether higher is better.
Score = tuple[str, float, bool]
RowLoss = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Forecast:
    """The point prediction for one eval set."""

    y: Array
    mean: Array
    weight: Array
    nll: Array
    workers: Collective
    position: int

    def gathered(self) -> tuple[Array, Array, Array]:
        """y, the mean and the weight for a user's metric, the same on every worker."""
        if self.workers.size == 1:
            return self.y, self.mean, self.weight
        rows = self.workers.sample(self.weight > 0, GATHERED_ROWS)
        y, mean, weight = self.workers.gather(np.c_[self.y, self.mean, self.weight][rows]).T
        return y, mean, weight


Metric = Callable[[Forecast], list[Score]]


def _poisson(y: Array, mean: Array) -> Array:
    return mean - xlogy(y, mean)


# The Poisson losses clamp the mean where each backend does.
ROW_LOSSES: dict[str, RowLoss] = {
    "squared": lambda y, mean: (y - mean) ** 2,
    "absolute": lambda y, mean: np.abs(y - mean),
    "relative": lambda y, mean: np.abs((y - mean) / y),
    "relative_to_at_least_1": lambda y, mean: np.abs(y - mean) / np.maximum(np.abs(y), 1),
    "squared_log": lambda y, mean: (np.log1p(y) - np.log1p(mean)) ** 2,
    "poisson": lambda y, mean: _poisson(y, np.maximum(mean, 1e-16)) + gammaln(y + 1),
    "poisson_kernel": lambda y, mean: _poisson(y, np.maximum(mean, 1e-10)),
    "gamma": lambda y, mean: y / mean + np.log(mean),
    "gamma_deviance": lambda y, mean: 2 * (y / mean - np.log(y / mean) - 1),
}


@dataclass(frozen=True)
class MeanLoss:
    name: str
    loss: str
    root: bool = False

    def __call__(self, forecast: Forecast) -> list[Score]:
        counted = forecast.weight > 0
        losses = ROW_LOSSES[self.loss](forecast.y[counted], forecast.mean[counted])
        value = forecast.workers.mean(losses, forecast.weight[counted])
        return [(self.name, float(np.sqrt(value)) if self.root else value, False)]


def nll(forecast: Forecast) -> list[Score]:
    return [("nll", forecast.workers.mean(forecast.nll, forecast.weight), False)]


def named_metric(name: str, known: dict[str, MeanLoss]) -> Metric:
    if name == "nll":
        return nll
    if name not in known:
        raise ValueError(
            f"The metric {name!r} is not supported. Use a callable, 'nll' or one of {list(known)}."
        )
    return known[name]
