import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mean_absolute_percentage_error, mean_pinball_loss
from support import TEST

from sngbm_plugins import families, metrics

MU, SIGMA = TEST.mu / 3, TEST.sigma / 2
Y = np.exp(MU + (TEST.y - TEST.mu) / 2)
DIST = families.LogNormal().distribution({"mu": MU, "psi": np.log(SIGMA)})
SCIPY = stats.lognorm(SIGMA, scale=np.exp(MU))
SCORES = [
    metrics.nll,
    metrics.crps,
    metrics.pinball,
    metrics.coverage,
    metrics.interval_score,
    metrics.mape,
    metrics.accuracy,
    metrics.uncertainty_threshold,
]


def test_scores_agree_with_scipy_and_scikit_learn():
    losses = [mean_pinball_loss(Y, SCIPY.ppf(q), alpha=q) for q in (0.1, 0.9)]
    assert metrics.pinball(Y, DIST, [0.1, 0.9]) == pytest.approx(losses)
    assert metrics.interval_score(Y, DIST, 0.8) == pytest.approx(sum(losses) * 2 / 0.2)
    assert metrics.nll(Y, DIST) == pytest.approx(-SCIPY.logpdf(Y).mean())
    assert metrics.coverage(Y, DIST, 0.8) == np.mean(np.abs(SCIPY.cdf(Y) - 0.5) <= 0.4)
    assert metrics.mape(Y, DIST) == pytest.approx(mean_absolute_percentage_error(Y, np.exp(MU)))
    assert metrics.accuracy([100, 100, 100, 0], np.array([129, 71, 131, 0])) == 0.75


def test_crps_is_twice_the_mean_pinball_loss():
    levels = (np.arange(400) + 0.5) / 400
    losses = [mean_pinball_loss(Y, SCIPY.ppf(q), alpha=q) for q in levels]
    assert metrics.crps(Y, DIST) == pytest.approx(2 * np.mean(losses), rel=1e-4)


@pytest.mark.parametrize("score", SCORES)
def test_a_weight_counts_as_repeats(score):
    weight = np.random.default_rng(0).integers(0, 4, len(Y))
    rows = np.repeat(np.arange(len(Y)), weight)
    junk = np.where(weight == 0, np.nan, Y)
    assert score(junk, DIST, sample_weight=weight) == pytest.approx(score(Y[rows], DIST[rows]))


@pytest.mark.parametrize("score", SCORES)
def test_outcomes_are_checked(score):
    assert score(Y[:, None], DIST) == score(list(Y), DIST)
    with pytest.raises(ValueError, match="10 values for 5000 rows"):
        score(Y[:10], DIST)
    with pytest.raises(ValueError, match="NaN or infinite in 1 row"):
        score(np.r_[np.nan, Y[1:]], DIST)


def test_accuracy_falls_with_uncertainty():
    table = metrics.accuracy_by_uncertainty(Y, DIST, buckets=4)
    surest = np.argsort(SIGMA)[:1_250]
    assert table.accuracy.is_monotonic_decreasing and table.mape.is_monotonic_increasing
    assert table.accuracy[1] == metrics.accuracy(Y[surest], DIST[surest])
    assert table.accuracy[1] == pytest.approx(DIST[surest].prob_within(0.3).mean(), abs=0.015)


def test_the_threshold_is_the_largest_that_holds():
    uncertainty, threshold = DIST.relative_std(), metrics.uncertainty_threshold(Y, DIST, 0.9)
    under, more = uncertainty <= threshold, uncertainty <= 1.02 * threshold
    assert metrics.accuracy(Y[under], DIST[under]) >= 0.9 > metrics.accuracy(Y[more], DIST[more])
    assert metrics.uncertainty_threshold(10 * Y, DIST, 0.9) == 0
