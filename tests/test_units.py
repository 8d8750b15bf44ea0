"""Distributions in other units: a * dist + b, and through a transformed target."""

import numpy as np
import pytest
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import chance, covered_by_pit, estimator

from sngbm_plugins import SNGBMRegressor, metrics, validation
from sngbm_plugins.families import Normal, Poisson

MU, SIGMA = np.array([1.0, -2, 5]), np.array([1.0, 0.5, 3])


@pytest.mark.parametrize("factor", [0.2, -3, np.array([2.0, -1, 0.5])])
def test_a_normal_stays_normal(factor):
    shift, y = np.array([100.0, 0, -1]), np.array([100.5, 1, 0])
    dist = factor * Normal().distribution({"mu": MU, "psi": np.log(SIGMA)}) + shift
    true = stats.norm(factor * MU + shift, abs(factor) * SIGMA)
    for name, arguments in {
        "mean": (),
        "std": (),
        "ppf": (0.1,),
        "cdf": (y,),
        "sf": (y,),
        "logpdf": (y,),
    }.items():
        np.testing.assert_allclose(getattr(dist, name)(*arguments), getattr(true, name)(*arguments))
    twin = Normal().distribution({"mu": true.mean(), "psi": np.log(true.std())})
    np.testing.assert_allclose(dist.crps(y), twin.crps(y))
    np.testing.assert_allclose(dist[1:].ppf(0.9), true.ppf(0.9)[1:])


def test_point_masses_move_with_it():
    counts = Poisson().distribution({"mu": np.log([2.0])})
    np.testing.assert_allclose((0.1 * counts + 0.3).mass(0.1 * 3 + 0.3), stats.poisson(2).pmf(3))
    np.testing.assert_allclose((10 - counts).cdf(7), stats.poisson(2).sf(2))
    assert (0 * counts + 4).ppf(0.3) == 4 and (0 * counts).std() == 0


def test_what_is_no_change_of_units_is_refused():
    dist = Normal().distribution({"mu": MU, "psi": np.log(SIGMA)})
    with pytest.raises(TypeError, match=r"portfolio\.total"):
        dist + dist
    with pytest.raises(ValueError, match="each of its 3 rows"):
        dist * np.ones(2)


RNG = np.random.default_rng(0)
X = RNG.uniform(size=(6_000, 3))
Y = RNG.lognormal(5 + X[:, 0], 0.6)


def on_logs(model):
    return TransformedTargetRegressor(model, func=np.log1p, inverse_func=np.expm1)


def test_a_model_of_logs_gives_money():
    model = on_logs(SNGBMRegressor(estimator("xgboost"))).fit(X[:3_000], Y[:3_000])
    dist = metrics.predict_dist(model, X[3_000:])
    assert covered_by_pit(dist, Y[3_000:]) == pytest.approx(0.9, abs=chance(3_000, 3_000))
    # The plain back-transform would be 16% low.
    assert dist.mean().sum() == pytest.approx(np.exp(5.18 + X[3_000:, 0]).sum(), rel=0.045)
    true = stats.lognorm(0.6, scale=np.exp(5 + X[3_000:, 0])).logpdf(Y[3_000:]).mean()
    assert true - 0.05 < metrics.nll_scorer(model, X[3_000:], Y[3_000:]) < true


def test_a_back_test_sees_through_it():
    model = on_logs(make_pipeline(StandardScaler(), SNGBMRegressor(estimator("lightgbm"))))
    rows = validation.backtest(
        model, X, Y, cv=2, groups=np.arange(6_000) // 3, sample_weight=1 + X[:, 1]
    )
    assert rows.y.between(rows["q0.05"], rows["q0.95"]).mean() == pytest.approx(
        0.9, abs=chance(3_000)
    )


def test_a_falling_transform_is_refused():
    model = SNGBMRegressor(estimator("xgboost", n_estimators=3))
    model = TransformedTargetRegressor(model, func=np.negative, inverse_func=np.negative).fit(X, Y)
    with pytest.raises(ValueError, match="must rise"):
        metrics.predict_dist(model, X)
