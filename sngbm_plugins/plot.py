"""Pictures of a model and its predictions. Each takes an optional Axes and returns the Axes."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike
from scipy import stats

from . import explain, metrics
from ._data.targets import as_vector
from ._distributions.predictive import Predictive
from ._estimators.fitted import as_local
from ._estimators.mixin import as_levels
from ._estimators.records import as_distribution

__all__ = [
    "accuracy_by_uncertainty",
    "breach_rates",
    "calibration_curve",
    "coverage_by",
    "importance",
    "interval_band",
    "learning_curve",
    "pinball_by_quantile",
    "pit_histogram",
]

LEVELS = np.linspace(0.05, 0.95, 19)
TAIL_LEVELS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25])


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.set_xlabel(_as_text(xlabel))
    ax.set_ylabel(_as_text(ylabel))
    return ax


def _as_text(name: object) -> str:
    """Matplotlib would read the part between two dollar signs as a formula."""
    return str(name).replace("$", r"\$")


def _legend(ax: Axes, lines: Mapping[str, Any]) -> Axes:
    # Set afterwards, since matplotlib leaves out labels that start with an underscore.
    legend = ax.legend(list(lines.values()), ["name"] * len(lines))
    for text, name in zip(legend.get_texts(), lines, strict=True):
        text.set_text(_as_text(name))
    return ax


def _by_name(dists: Any) -> dict[str, Predictive]:
    named = dists if isinstance(dists, Mapping) else {"model": dists}
    return {name: as_distribution(dist) for name, dist in named.items()}


def interval_band(
    dist: Any,
    x: Any = None,
    y: Any = None,
    coverages: ArrayLike = (0.5, 0.9),
    ax: Axes | None = None,
) -> Axes:
    """Draw the median and central intervals, with the outcomes if given.

    Parameters
    ----------
    dist : Predictive, or the frame of a back-test
        The predicted distributions.
    x : array-like of shape (n,), optional
        The horizontal axis. By default the rows are in the order of their medians.
    y : array-like of shape (n,), optional
        The outcomes.
    coverages : array-like, default (0.5, 0.9)
        The intervals to shade.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.
    """
    dist = as_distribution(dist)
    median = dist.median()
    label = "rows, by forecast" if x is None else getattr(x, "name", None) or "x"
    ax = _axes(ax, label, getattr(y, "name", None) or "y")
    if x is not None and len(x) != len(dist):
        raise ValueError(f"x has {len(x)} values for {len(dist)} rows.")
    order = np.argsort(median if x is None else np.asarray(x), kind="stable")
    along = np.arange(len(dist)) if x is None else np.asarray(x)[order]
    for position, coverage in enumerate(np.sort(as_levels(coverages))[::-1]):
        low, high = dist[order].interval(coverage)
        alpha, name = min(0.2 + 0.15 * position, 0.6), f"{coverage:.0%} interval"
        ax.fill_between(along, low, high, color="C0", alpha=alpha, linewidth=0, label=name)
    ax.plot(along, median[order], color="C0", label="median")
    if y is not None:
        outcomes = as_vector(y, "The outcome y", len(dist))[order]
        ax.plot(along, outcomes, ".", color="0.2", markersize=3, label="outcome")
    ax.legend()
    return ax


def calibration_curve(y: Any, dist: Any, ax: Axes | None = None) -> Axes:
    """Draw how often central intervals hold the outcome. Under the diagonal is overconfident.

    Outcomes at a point mass are placed by the randomised PIT.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, the frame of a back-test, or a dict of them by name
        The predicted distributions.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.
    """
    ax = _axes(ax, "promised coverage", "actual coverage")
    lines = {"perfect": ax.plot([0, 1], [0, 1], "--", color="0.6")[0]}
    for name, one in _by_name(dist).items():
        distance = np.abs(2 * one.pit(as_vector(y, "The outcome y", len(one))) - 1)
        actual = (distance <= LEVELS[:, None]).mean(axis=1)
        lines[name] = ax.plot(LEVELS, actual, "o-", markersize=3)[0]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _legend(ax, lines)


def breach_rates(y: Any, dist: Any, ax: Axes | None = None) -> Axes:
    """Draw how often outcomes fall below each one-sided limit, from 0.1% to 99.9%.

    The band is where 95% of the points would lie by chance, for independent rows. A point above
    it on the left, or below it on the right, is a limit that is breached too often.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, the frame of a back-test, or a dict of them by name
        The predicted distributions.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.zeros(2), "psi": np.zeros(2)})
    >>> breach_rates([-1, 3], dist).get_xscale()
    'logit'
    """
    ax, rows = _axes(ax, "the limit's level", "outcomes below the limit"), len(y)
    levels = np.r_[TAIL_LEVELS, 0.5, 1 - TAIL_LEVELS[::-1]]
    # These axes have no 0, so no breach at all is drawn as half of one.
    ends = 0.5 / rows, 1 - 0.5 / rows
    band = np.clip(np.array(stats.binom.interval(0.95, rows, levels)) / rows, *ends)
    lines: dict[str, Any] = {"chance": ax.fill_between(levels, *band, color="0.85", linewidth=0)}
    for name, one in _by_name(dist).items():
        pit = one.pit(as_vector(y, "The outcome y", len(one)))
        below = (pit < levels[:, None]).mean(axis=1).clip(*ends)
        lines[name] = ax.plot(levels, below, "o-", markersize=3)[0]
    ax.set(xscale="logit", yscale="logit")
    ticks = [0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
    ax.minorticks_off()
    return _legend(ax, lines)


def coverage_by(
    y: Any,
    dist: Any,
    by: Any,
    coverage: float = 0.9,
    ax: Axes | None = None,
    *,
    dependence: Any = None,
) -> Axes:
    """The misses in each segment or period. A flagged one is shaded, and names its tests.

    Parameters
    ----------
    y, dist, by, coverage, dependence
        As for `metrics.coverage_by`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.
    """
    table = metrics.coverage_by(y, dist, by, coverage, dependence=dependence)
    ax = _axes(ax, str(table.index.name), f"outside the {coverage:.0%} interval")
    places = np.arange(len(table))
    for name, shift in (("below", -0.1), ("above", 0.1)):
        errors = np.abs(
            table[[f"{name}_low", f"{name}_high"]].to_numpy().T - table[name].to_numpy()
        )
        ax.errorbar(places + shift, table[name], errors, fmt="o", markersize=4, label=name)
    for count, place in enumerate(places[table["flag"]]):
        ax.axvspan(
            place - 0.5,
            place + 0.5,
            color="C3",
            alpha=0.1,
            linewidth=0,
            label=None if count else "flagged",
        )
        where: Any = {"transform": ax.get_xaxis_transform(), "ha": "center", "va": "top"}
        ax.text(place, 0.98, table["test"].iloc[place], rotation=90, size="x-small", **where)
    ax.axhline((1 - coverage) / 2, linestyle="--", color="0.5", label="promised")
    step = len(table) // 30 + 1
    ax.set_xticks(
        places[::step], map(_as_text, table.index.astype(str)[::step]), rotation=45, ha="right"
    )
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax


def pit_histogram(y: Any, dist: Any, bins: int = 20, ax: Axes | None = None) -> Axes:
    """Where outcomes fall in their distributions. Flat is right; a U is overconfident.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
        Their predicted distributions.
    bins : int, default 20
        The number of bars.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.
    """
    ax = _axes(ax, "predicted probability of a lower outcome", "density")
    pit = as_distribution(dist).pit(as_vector(y, "The outcome y", len(dist)))
    ax.hist(pit, bins=bins, range=(0, 1), density=True, edgecolor="white")
    ax.axhline(1, linestyle="--", color="0.3")
    return ax


def accuracy_by_uncertainty(
    y: Any, dist: Any, buckets: int = 10, tolerance: float = 0.3, ax: Axes | None = None
) -> Axes:
    """Accuracy and MAPE in each bucket of uncertainty.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
        Their predicted distributions.
    buckets : int, default 10
        The number of buckets.
    tolerance : float, default 0.3
        The relative error up to which a forecast counts as accurate.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.
    """
    ax = _axes(ax, "uncertainty bucket (1 is the most certain)", "")
    table = metrics.accuracy_by_uncertainty(y, dist, buckets, tolerance)
    ax.plot(table.index, table["accuracy"], "o-", label=f"share within {tolerance:.0%}")
    ax.plot(table.index, table["mape"], "s-", label="MAPE")
    # One outcome near 0 gives a MAPE that would flatten both lines.
    ax.set_ylim(0, max(1.05, min(1.05 * table["mape"].max(), 1.5)))
    ax.xaxis.set_major_locator(MaxNLocator(buckets, integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend()
    return ax


def importance(model: Any, top: int = 20, kind: str = "gain", ax: Axes | None = None) -> Axes:
    """Mean against variance importance, for the features that matter most to either.

    Parameters
    ----------
    model : fitted SNGBMRegressor, or its Spark or Dask twin
        The model.
    top : int, default 20
        How many features to show.
    kind : "gain", "weight" or "total_gain", default "gain"
        As for `explain.importance`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.
    """
    ax = _axes(ax, f"share of importance ({kind.replace('_', ' ')})", "")
    table = explain.importance(model, kind)
    table = table[table.max(axis=1).rank(ascending=False, method="first") <= top]
    height = 0.8 / table.shape[1]
    for position, (name, values) in enumerate(table.items()):
        places = np.arange(len(table)) - 0.4 + (position + 0.5) * height
        ax.barh(places, values, height, label=str(name).removesuffix("_importance"))
    ax.set_yticks(np.arange(len(table)), [_as_text(name) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend()
    return ax


def learning_curve(model: Any, metric: str = "nll", ax: Axes | None = None) -> Axes:
    """A metric on each eval set, round by round, before calibration.

    Parameters
    ----------
    model : fitted SNGBMRegressor, or its Spark or Dask twin
        The model.
    metric : str, default "nll"
        A name in `evals_result_`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.
    """
    history = as_local(model).evals_result_
    if not history or any(metric not in scores for scores in history.values()):
        recorded = sorted({name for scores in history.values() for name in scores})
        raise ValueError(f"No {metric!r} was recorded, only {recorded}. Fit with an eval_set.")
    ax = _axes(ax, "round", metric)
    lines = {name: ax.plot(scores[metric])[0] for name, scores in history.items()}
    if getattr(model, "best_score", None) is not None:
        lines["best round"] = ax.axvline(model.best_iteration, linestyle="--", color="0.5")
    return _legend(ax, lines)


def pinball_by_quantile(
    y: Any,
    dist: Any,
    quantiles: ArrayLike = LEVELS,
    ax: Axes | None = None,
) -> Axes:
    """Draw the pinball loss at each level.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, the frame of a back-test, or a dict of them by name
        The predicted distributions.
    quantiles : array-like, optional
        The levels: by default 5% to 95% in steps of 5%.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.
    """
    ax, levels = _axes(ax, "quantile", "pinball loss"), as_levels(quantiles)
    lines = {
        name: ax.plot(levels, metrics.pinball(y, one, levels), "o-", markersize=3)[0]
        for name, one in _by_name(dist).items()
    }
    return _legend(ax, lines)
