"""Tell a lasting shift from an ordinary shock, period by period.

Bayesian online change-point detection (Adams and MacKay, 2007) follows the periods' shocks, and
again their spreads.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.special import log_softmax

from .._arrays import Array
from .._calibration.update import Step
from .._data.targets import Targets, read_labels
from .._distributions.predictive import Predictive
from .dependence import Dependence, for_rows
from .shocks import Blur, Periods, as_scores

# The prior chance that a shift begins in a period, and its deviation over an ordinary shock's.
HAZARD, SIZE = 0.1, 3.0
# So many periods are kept as possible beginnings of the present level.
BEGINNINGS = 24
# A spread is taken to vary by this much at least, as less would not be worth an update.
LEAST_SPREAD_VARIANCE = 0.05**2
# An update goes no further than this many times what the rows themselves show.
LONGEST_STEP = 1.5
# Fewer periods than this cannot show what is ordinary.
LEAST_PERIODS = 6


@dataclass(frozen=True)
class Shift:
    """How far the truth lies from the calibration: a mixture of Normals."""

    log_weights: tuple[float, ...] = (0.0,)
    means: tuple[float, ...] = (0.0,)
    variances: tuple[float, ...] = (0.0,)
    # The periods since each component's shift began.
    ages: tuple[int, ...] = (0,)
    # Of a shift that begins with the last period, the part that the period before showed too.
    repeated: float = 0.0

    def after(self, value: float, variance: float) -> Self:
        """With one more period, whose `value` ordinarily has this variance."""
        kept = np.argsort(self.log_weights)[-BEGINNINGS:]
        logs, means, variances = np.array([self.log_weights, self.means, self.variances])[:, kept]
        # The last component is for a shift that begins now.
        logs = np.r_[logs + np.log1p(-HAZARD), np.log(HAZARD)]
        means, variances = np.r_[means, 0], np.r_[variances, SIZE**2 * variance]
        logs = log_softmax(logs + stats.norm.logpdf(value, means, np.sqrt(variances + variance)))
        gain = variances / (variances + variance)
        ages = np.r_[np.array(self.ages)[kept], 0] + 1
        parts = logs, means + gain * (value - means), (1 - gain) * variances, ages
        repeated = np.median([0, np.exp(self.log_weights) @ self.means, parts[1][-1]])
        fields: list[Any] = [*(tuple(part.tolist()) for part in parts), float(repeated)]
        return type(self)(*fields)

    @property
    def lasting(self) -> float:
        """Its mean if that exceeds its deviation, and else 0. One period alone shows no shift."""
        weights, means = np.exp(self.log_weights), np.r_[self.means[:-1], self.repeated]
        mean = float(weights @ means)
        return mean if 2 * mean**2 > weights @ (means**2 + np.r_[self.variances[:-1], 0]) else 0.0

    @property
    def age(self) -> int:
        """That of the likeliest shift."""
        return self.ages[np.argmax(self.log_weights)]

    def less(self, amount: float) -> Self:
        return replace(self, means=tuple(float(mean - amount) for mean in self.means), repeated=0.0)


@dataclass(frozen=True)
class News:
    """What a model remembers of the periods that it was calibrated on."""

    periods: tuple[str, ...] = ()
    level: Shift = Shift()
    spread: Shift = Shift()


def follow(
    news: News,
    dist: Predictive,
    targets: Targets,
    period: Any,
    dependence: Dependence | None,
    update: Callable[[Array, Step], Predictive],
) -> News:
    """Take in new periods. Where they bring news, call `update` with their rows and a step.

    It returns those rows' new distributions.
    """
    if targets.censoring is not None and targets.censoring.any():
        raise ValueError("Censored outcomes cannot show a period's shock. Leave out period=.")
    y, weight = np.where(targets.weight > 0, targets.y, dist.median()), targets.weight
    codes, labels = read_labels(np.zeros(len(y)) if period is None else period, "period", len(y))
    names = [] if period is None else [str(label) for label in labels]
    is_new = (np.bincount(codes, weight) > 0) & ~np.isin(names or [""], news.periods)
    if not is_new.any():
        warnings.warn(f"The model has taken in the periods {names[-3:]} already.", stacklevel=3)
        return news
    blur = Blur.of(dist, weight)
    if dependence is None:
        dependence = _shown_by(Periods.of(as_scores(dist.pit(y)), weight, codes), blur)
    dependence = for_rows(dependence, dist, weight > 0)
    share = min(dependence.period, 0.95)

    def measure(own: Predictive, y: Array, weight: Array, codes: Array) -> tuple[Array, ...]:
        periods = Periods.of(as_scores(own.pit(y)), weight, codes)
        return *periods.shocks(blur, share), *periods.spreads()

    shock, noise, spread, spread_noise = measure(dist, y, weight, codes)
    spread = spread - np.log1p(-share * blur.kept) / 2
    level, width, overlap = news.level, news.spread, dependence.overlap
    of_spread = max(dependence.spread_variance, LEAST_SPREAD_VARIANCE)
    for k in np.flatnonzero(is_new):
        level = level.after(shock[k], overlap * np.mean(dependence.period_shares) + noise[k])
        width = width.after(spread[k], overlap * of_spread + spread_noise[k])
    if level.lasting or width.lasting:
        # Only the periods since the shift began show it.
        shift, which = (level, 0) if level.lasting else (width, 2)
        recent = np.flatnonzero(is_new)[-shift.age :]
        rows = np.flatnonzero(np.isin(codes, recent) & (weight > 0))
        before = np.ravel(measure(dist[rows], y[rows], weight[rows], 0 * rows))
        # The fewer the periods, the less of the shocks' variance their rows show.
        widening = 1 / np.sqrt(1 - share * blur.kept / len(recent))
        shown = before[which] + (which > 0) * np.log(widening)
        if (length := min(shift.lasting / shown, LONGEST_STEP)) > 0:
            moved = update(rows, Step(length, widening))
            change = before - np.ravel(measure(moved, y[rows], weight[rows], 0 * rows))
            level, width = level.less(change[0]), width.less(change[2])
    return News(tuple(dict.fromkeys([*news.periods, *names])), level, width)


def _shown_by(periods: Periods, blur: Blur) -> Dependence:
    if np.count_nonzero(shown := periods.rows > 0) < LEAST_PERIODS:
        raise ValueError(
            f"{shown.sum()} period(s) cannot show how large an ordinary shock is. Pass "
            f"dependence=, from portfolio.fit_dependence, or at least {LEAST_PERIODS} periods."
        )
    share, of_spread = periods.ordinary(blur)
    return Dependence(np.array([share]), spread_variance=of_spread)
