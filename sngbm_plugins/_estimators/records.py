"""The columns in which forecasts are tabulated."""

from typing import Any

from .._arrays import Array
from .._distributions.predictive import Predictive


def quantile_columns(dist: Predictive, levels: Array) -> dict[str, Array]:
    return {f"q{level:g}": q for level, q in zip(levels, dist.ppf(levels[:, None]), strict=True)}


def record(dist: Predictive, y: Array, levels: Array, split: int) -> dict[str, Any]:
    """The columns of a back-test."""
    columns = {"split": split, "y": y, "mean": dist.mean(), "std": dist.std()}
    scores = {"pit": dist.pit(y, split), "nll": -dist.logpdf(y), "crps": dist.crps(y)}
    return columns | quantile_columns(dist, levels) | scores
