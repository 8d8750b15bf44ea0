"""Recognise a frozen model's own training rows, by what its trees record of them."""

from typing import Any

import numpy as np
from scipy.special import chdtr

from .._arrays import Array, dot
from .._backends.forecaster import Forecaster
from .._data.targets import Targets

# They are looked for in the leaves, of this many rows or more, of this many rounds.
LEAF_ROWS, ROUNDS = 5, 20
# They are found if the leaves miss by under this share of what chance allows, this unlikely.
MISFIT, FALSE_ALARM = 0.75, 1e-4


def frozen_forecast(forecaster: Forecaster, X: Any, targets: Targets) -> Array:
    """Its forecast, once it is clear that these rows are new to it."""
    forecast = forecaster.forecast(X, targets.offsets.get("mu"))
    misfits, progress = _fit_of_leaves(forecaster, X, targets)
    # Known features alone prove nothing, as they may have new outcomes.
    if _is_beyond_chance(misfits) or (progress > 2 and _fill_the_leaves(forecaster, X)):
        raise ValueError(
            f"The frozen model's leaves fit these {len(targets)} rows too exactly to be chance: it "
            "was trained on them, or on many of them. Pass rows that it has not seen."
        )
    return forecast


def _is_beyond_chance(misfits: list[tuple[float, int]]) -> bool:
    """Whether trees' chi-squared statistics, each with its degrees of freedom, are too small."""
    if not misfits:
        return False
    (total, free), most = np.sum(misfits, axis=0), np.max(misfits, axis=0)[1]
    # Trees are much alike, so the others count for little beside the largest.
    independent = most + (free - most) / 10
    return total / free < MISFIT and chdtr(independent, independent * total / free) < FALSE_ALARM


def _fit_of_leaves(
    forecaster: Forecaster, X: Any, targets: Targets
) -> tuple[list[tuple[float, int]], float]:
    """How far the last rounds' leaves miss these rows, and a z-score of their help on them.

    A leaf's value follows from its training rows' residuals before that round. On new rows that
    holds only to within their noise, and on its own rows nearly exactly.
    """
    y, weight, misfits, help_ = targets.y, targets.weight, [], np.zeros(len(targets))
    margin = forecaster.predict(X).astype(float) + targets.offsets.get("mu", 0.0)
    for round_ in range(forecaster.tree_count - 1, max(forecaster.tree_count - ROUNDS, 0), -1):
        output = forecaster.round_output(X, round_).astype(float)
        margin = margin - output
        before = forecaster.respond(margin)
        residual = y / before - 1 if forecaster.response == "exp" else y - before
        help_ += np.sign(residual - np.median(residual)) * (output - output.mean())
        value, leaf = np.unique(output, return_inverse=True)
        rows, size, total = (np.bincount(leaf, v) for v in (weight > 0, weight, weight * residual))
        deviation = weight * (residual - (total / np.maximum(size, 1e-300))[leaf])
        error = np.sqrt(np.bincount(leaf, deviation**2) * rows / np.maximum(rows - 1, 1))
        full = (rows >= LEAF_ROWS) & (error > 0)
        # The last two terms are those of the L2 and L1 penalties.
        terms = np.c_[size, size * value, value, np.sign(value)][full] / error[full, None]
        if (free := len(terms) - terms.shape[1]) > 0:
            miss = total[full] / error[full]
            miss -= terms @ np.linalg.lstsq(terms, miss, rcond=None)[0]
            misfits.append((dot(miss, miss), free))
    return misfits, float(help_.sum() / (np.sqrt(dot(help_, help_)) or 1))


def _fill_the_leaves(forecaster: Forecaster, X: Any) -> bool:
    """Whether the rows fall into the leaves too much as the training rows did.

    If m rows and the N of training have s in common, the chi-squared statistic for two samples
    falls by the share 2s / (N + m).
    """
    misfits, least = [], 0.0
    for found, trained in forecaster.leaf_counts(X, max(forecaster.tree_count // ROUNDS, 1)):
        ratio, full = found.sum() / trained.sum(), found + trained >= 2 * LEAF_ROWS
        # Under weights or most other objectives, XGBoost records no counts.
        if full.sum() > 1 and np.array_equal(trained, trained.round()):
            miss = (found - ratio * trained)[full] ** 2 / (ratio * (found + trained)[full])
            misfits.append((miss.sum(), full.sum() - 1))
            least = abs(1 - ratio) / (1 + ratio)
    # Closer than common rows could bring them are features that repeat by design.
    is_design = sum(total for total, _ in misfits) <= least / 2 * sum(free for _, free in misfits)
    return not is_design and _is_beyond_chance(misfits)
