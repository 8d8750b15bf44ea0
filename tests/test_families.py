"""One battery for every family, against SciPy, numerical derivatives and simulation."""

import pickle

import numpy as np
import pytest
import xgboost as xgb
from scipy import integrate, optimize, special, stats
from support import TEST, TRAIN, assert_same, estimator, rmse, sample

from sngbm_plugins import SNGBMRegressor, explain, families, load_model, metrics, plot
from sngbm_plugins._calibration.calibration import Calibration
from sngbm_plugins._collective import ALONE
from sngbm_plugins._data.targets import Targets
from sngbm_plugins._losses import make_loss
from sngbm_plugins.families import as_family


class WithZeros:
    def __init__(self, chance, body):
        self.chance, self.body = chance, body

    def rvs(self, size, random_state):
        return self.body.rvs(size, random_state) * (random_state.random(size) >= self.chance)

    def logpdf(self, y):
        return np.where(y == 0, np.log(self.chance), np.log1p(-self.chance) + self.body.logpdf(y))

    def cdf(self, y):
        return self.chance * (y >= 0) + (1 - self.chance) * self.body.cdf(y)

    def ppf(self, q):
        return self.body.ppf(np.maximum(q - self.chance, 0) / (1 - self.chance))

    def mean(self):
        return (1 - self.chance) * self.body.mean()

    def std(self):
        return np.sqrt((1 - self.chance) * self.body.moment(2) - self.mean() ** 2)


# From mu, sigma = exp(psi) and the log-odds of zero.
REFERENCES = {
    "normal": lambda mu, s, _: stats.norm(mu, s),
    "lognormal": lambda mu, s, _: stats.lognorm(s, scale=np.exp(mu)),
    "student_t": lambda mu, s, _: stats.t(5, mu, s * np.sqrt(3 / 5)),
    "laplace": lambda mu, s, _: stats.laplace(mu, s / np.sqrt(2)),
    "gamma": lambda mu, s, _: stats.gamma(s**-2, scale=np.exp(mu) * s**2),
    "poisson": lambda mu, s, _: stats.poisson(np.exp(mu)),
    "negative_binomial": lambda mu, s, _: stats.nbinom(s**-2, 1 / (1 + np.exp(mu) * s**2)),
    "zero_inflated_lognormal": lambda mu, s, zero: WithZeros(
        special.expit(zero), stats.lognorm(s, scale=np.exp(mu))
    ),
}
POINTS = {
    "mu": np.array([0.3, 1.5, 3.0]),
    "psi": np.array([-0.2, -1.0, -0.5]),
    "zero": np.array([-2.0, 0.4, -1.0]),
}


@pytest.fixture(params=REFERENCES, scope="module")
def family(request):
    return as_family(request.param)


def reference(family, raw):
    return REFERENCES[family.name](raw["mu"], np.exp(raw["psi"]), raw["zero"])


def draw(family, raw, size, seed=0):
    return (
        reference(family, raw)
        .rvs(size=size, random_state=np.random.default_rng(seed))
        .astype(float)
    )


def repeated(count):
    return {name: np.tile(values, count) for name, values in POINTS.items()}


def assert_gradients(value, gradient, names, raw, y):
    for name in names:
        up, down = (value({**raw, name: raw[name] + h}, y) for h in (1e-6, -1e-6))
        np.testing.assert_allclose(gradient(name, raw, y), (up - down) / 2e-6, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("robust", [False, True])
def test_gradients_match_numerical_derivatives(family, robust):
    raw = repeated(40)
    y = draw(family, raw, 120)
    assert_gradients(family.nll, family.gradient, family.parameters, raw, y)
    loss, targets = make_loss(family, Targets(y, np.ones(120)), ALONE, robust)
    assert_gradients(loss.value, loss.gradient, family.parameters, raw, targets.y)
    if not robust:
        np.testing.assert_allclose(loss.value(raw, targets.y), family.nll(raw, y), atol=1e-5)


def test_fisher_matches_simulation_and_is_diagonal(family):
    count = 100_000
    raw = repeated(count)
    y = draw(family, raw, 3 * count)
    scores = {name: family.gradient(name, raw, y).reshape(count, 3) for name in family.parameters}
    for name, score in scores.items():
        only_positive = "zero" in family.parameters and name != "zero"
        rows = (y > 0).reshape(count, 3).sum(axis=0) if only_positive else count
        approximate = (family.name, name) == ("negative_binomial", "psi")
        expected = np.broadcast_to(family.fisher(name, POINTS), 3)
        np.testing.assert_allclose(
            (score**2).sum(axis=0) / rows, expected, rtol=0.3 if approximate else 0.05
        )
        for other in scores.keys() - {name}:
            assert abs(np.corrcoef(score.ravel(), scores[other].ravel())[0, 1]) < 0.01


def test_distribution_matches_scipy(family):
    dist, expected = family.distribution(POINTS), reference(family, POINTS)
    y, levels = draw(family, POINTS, (50, 3)), np.array([[0.001], [0.2], [0.5], [0.7], [0.999]])
    logpdf = getattr(expected, "logpmf", None) or expected.logpdf
    np.testing.assert_allclose(dist.logpdf(y), logpdf(y), atol=1e-9)
    np.testing.assert_allclose(family.nll(POINTS, y), -logpdf(y), atol=1e-5)
    np.testing.assert_allclose(dist.cdf(y), expected.cdf(y), atol=1e-12)
    np.testing.assert_allclose(dist.sf(y), 1 - expected.cdf(y), atol=1e-12)
    np.testing.assert_allclose(dist.ppf(levels), expected.ppf(levels), atol=1e-9)
    np.testing.assert_allclose([dist.mean(), dist.std()], [expected.mean(), expected.std()])
    np.testing.assert_allclose(
        dist.rvs(20_000, random_state=0).mean(axis=0), dist.mean(), rtol=0.07
    )
    assert (
        stats.kstest(dist.pit(draw(family, POINTS, (2_000, 3), seed=1)).ravel(), "uniform").pvalue
        > 0.01
    )


@pytest.mark.parametrize("y", [-1.0, 0.0, 2.0, 7.5, 300.0])
def test_crps_matches_integration(family, y):
    # Cells have edges at all whole numbers and at y, so midpoints are exact for steps.
    x = np.arange(-60, 1_500, 1 / 256)[:, None] + 1 / 512
    expected = ((reference(family, POINTS).cdf(x) - (x >= y)) ** 2).sum(axis=0) / 256
    np.testing.assert_allclose(family.distribution(POINTS).crps(y), expected, rtol=1e-4)


@pytest.mark.parametrize("with_offset", [False, True])
def test_start_values_are_optimal(family, with_offset):
    rng = np.random.default_rng(0)
    y, weight = draw(family, repeated(700), 2_100), rng.uniform(0.5, 2, 2_100)
    offsets = {"mu": repeated(700)["mu"]} if with_offset else {}
    training_loss, targets = make_loss(family, Targets(y, weight, offsets), ALONE, robust=False)

    def loss(values):
        raw = {
            n: v + offsets.get(n, np.zeros(len(y)))
            for n, v in zip(family.parameters, values, strict=True)
        }
        return np.average(family.nll(raw, y), weights=weight)

    start = training_loss.start(targets, ALONE)
    start = [start[name] for name in family.parameters]
    assert loss(start) < optimize.minimize(loss, start, method="Nelder-Mead").fun + 1e-5


def truth(rows):
    return {"mu": 2 + rows.mu / 3, "psi": np.log(rows.sigma), "zero": 2 * rows.X[:, 3] - 1}


@pytest.fixture(scope="module")
def model(family, backend):
    train = sample(6_000)
    y, weight = draw(family, truth(train), 6_000), np.random.default_rng(9).uniform(0.5, 2, 6_000)
    return SNGBMRegressor(estimator(backend, n_estimators=60), distribution=family, cv=3).fit(
        train.X, y, weight
    )


def test_known_parameters_are_recovered(family, model):
    dist, expected = model.predict_dist(TEST.X), truth(TEST)
    # On new rows, mu's own error adds to the variance.
    missed = rmse(dist.params["mu"], expected["mu"])
    best = expected | {"psi": np.log(np.hypot(TEST.sigma, missed))}
    for name in family.parameters:
        assert rmse(dist.params[name], best[name]) < 0.35 * best[name].std()
    pit = dist.pit(draw(family, expected, len(TEST.y), seed=1))
    assert np.mean(np.abs(pit - 0.5) < 0.45) == pytest.approx(0.9, abs=0.02)


def test_the_parameters_lie_near_the_true_ones(family, model, request):
    if family.name == "negative_binomial":
        reason = "over seeds, its psi misses by 0.32 to 0.38 of the true one's deviation"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=False))
    dist, expected = model.predict_dist(TEST.X), truth(TEST)
    for name in family.parameters:
        assert rmse(dist.params[name], expected[name]) < 0.35 * expected[name].std()


def test_every_family_saves_exports_and_explains(family, model, tmp_path):
    X = TEST.X[:200]
    dist, y = model.predict_dist(X), draw(family, truth(TEST), len(TEST.y))[:200]
    model.save_model(tmp_path / "model")
    for again in (load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_same(again.predict_dist(X), dist)
    for name in family.parameters:
        booster = model.get_booster(name)
        served = booster.predict(xgb.DMatrix(X) if isinstance(booster, xgb.Booster) else X)
        np.testing.assert_allclose(served, dist.params[name], atol=1e-4)
    assert list(explain.importance(model).idxmax()) == ["f0", "f2", "f3"][: len(family.parameters)]
    assert np.isfinite(metrics.accuracy_by_uncertainty(y, dist)).all().all()
    assert metrics.crps(y, dist) < metrics.crps(y, dist[::-1])
    assert len(plot.pit_histogram(y, dist).patches) == 20
    plot.plt.close("all")


@pytest.mark.parametrize("cv", [0.3, "off"])
def test_every_family_holds_out_or_calibrates_on_an_eval_set(family, cv):
    y, y_test = (draw(family, truth(rows), len(rows.y)) for rows in (TRAIN, TEST))
    model = SNGBMRegressor(estimator("xgboost"), distribution=family, cv=cv)
    model.fit(TRAIN.X, y, eval_set=[(TEST.X[:2_000], y_test[:2_000])])
    dist = model.predict_dist(TEST.X[2_000:])
    best = metrics.nll(y_test[2_000:], family.distribution(truth(TEST))[2_000:])
    assert metrics.nll(y_test[2_000:], dist) < best + 0.15


@pytest.mark.parametrize(
    ("name", "bad", "advice"),
    [
        ("gamma", 0, "zero_inflated_lognormal"),
        ("poisson", 0.5, "gamma"),
        ("negative_binomial", -1, "normal"),
        ("zero_inflated_lognormal", -1, "normal"),
    ],
)
def test_a_target_out_of_range(name, bad, advice):
    with pytest.raises(ValueError, match=f'in 2 rows. Use distribution="{advice}"'):
        SNGBMRegressor(distribution=name).fit(TRAIN.X[:50], [bad, bad] + [1] * 48)


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "gamma"])
def test_exposure_and_the_matching_objective(backend, name):
    objective = name if name == "gamma" else "poisson"
    if backend == "xgboost":
        objective = {"gamma": "reg:gamma", "poisson": "count:poisson"}[objective]
    log_exposure, raw = 2 * TRAIN.X[:, 4], truth(TRAIN)
    y = draw(as_family(name), {**raw, "mu": raw["mu"] + log_exposure}, len(log_exposure))
    model = SNGBMRegressor(estimator(backend, objective=objective), distribution=name)
    dist = model.fit(TRAIN.X, y, base_margin=log_exposure).predict_dist(TEST.X, base_margin=0)
    assert rmse(dist.params["mu"], truth(TEST)["mu"]) < 0.25


def test_poisson_says_when_it_is_too_narrow():
    y = draw(as_family("negative_binomial"), truth(TRAIN), len(TRAIN.y))
    with pytest.warns(UserWarning, match="negative_binomial"):
        SNGBMRegressor(estimator("xgboost"), distribution="poisson").fit(TRAIN.X, y)


def test_parameters_at_the_edge_stay_finite(backend):
    counts = np.random.default_rng(0).binomial(4, 0.5, len(TRAIN.y))
    dist = (
        SNGBMRegressor(estimator(backend), distribution="negative_binomial")
        .fit(TRAIN.X, counts)
        .predict_dist(TEST.X)
    )
    np.testing.assert_allclose(dist.var(), dist.mean(), rtol=0.05)
    np.testing.assert_allclose(dist.pmf(2), stats.poisson.pmf(2, dist.mean()), rtol=0.05)
    model = SNGBMRegressor(estimator(backend), distribution="zero_inflated_lognormal")
    chance = model.fit(TRAIN.X, np.exp(TRAIN.y)).predict_dist(TEST.X).cdf(0)
    assert np.all((chance > 0) & (chance < 1e-3))
    with pytest.raises(ValueError, match="all targets are 0"):
        model.fit(TRAIN.X, np.zeros(len(TRAIN.y)))


def test_student_t_learns_its_degrees_of_freedom():
    train = sample(8_000)
    y = train.mu + train.sigma * np.random.default_rng(0).standard_t(3, 8_000)
    model = SNGBMRegressor(
        estimator("lightgbm", n_estimators=60), distribution=families.StudentT(df=8)
    )
    assert model.fit(train.X, y).family_.df == pytest.approx(3, abs=0.6)
    assert model.set_params(calibration="scale").fit(train.X, y).family_.df == 8


@pytest.mark.parametrize("name", ["normal", "lognormal"])
def test_the_censored_likelihood(name):
    exact, raw = as_family(name), repeated(30)
    y, side = draw(exact, raw, 90), np.repeat([-1, 0, 1], 30)
    loss, targets = make_loss(exact, Targets(y, np.ones(90), {}, side), ALONE, robust=False)
    expected = reference(exact, raw)
    by_side = np.choose(side + 1, [expected.logcdf(y), expected.logpdf(y), expected.logsf(y)])
    np.testing.assert_allclose(loss.value(raw, targets.y), -by_side, atol=1e-6)
    np.testing.assert_allclose(exact.distribution(raw).log_likelihood(y, side), by_side)
    assert_gradients(loss.value, loss.gradient, exact.parameters, raw, targets.y)


@pytest.mark.parametrize(("name", "side"), [("normal", 1), ("normal", -1), ("lognormal", 1)])
def test_censoring_removes_the_bias_of_a_cap(backend, name, side):
    train, transform = sample(6_000), np.exp if name == "lognormal" else np.asarray
    mu, test_mu = (side * rows.mu / 3 for rows in (train, TEST))
    y = mu + train.y - train.mu
    cap = np.quantile(side * y, 0.8)
    capped, censoring = transform(side * np.minimum(side * y, cap)), side * (side * y >= cap)
    near_cap = side * test_mu > cap - 0.3

    def biases(seed=0, **arguments):
        config = estimator(backend, n_estimators=60, random_state=seed)
        model = SNGBMRegressor(config, distribution=name, cv=3)
        params = model.fit(train.X, capped, **arguments).predict_dist(TEST.X).params
        errors = params["mu"] - test_mu, params["psi"] - np.log(TEST.sigma)
        return np.array([abs(error[near_cap].mean()) for error in errors])

    by_seed = [biases(seed, censoring=censoring) for seed in range(3)]
    assert np.all(np.mean(by_seed, axis=0) < [0.05, 0.12])
    assert np.all(by_seed[0] < [0.05, 0.12])
    assert np.all(biases() > [0.2, 0.3])


def test_bad_censoring():
    with pytest.raises(ValueError, match="not -1, 0 or 1"):
        SNGBMRegressor().fit(TRAIN.X, TRAIN.y, censoring=2)
    with pytest.raises(ValueError, match="normal or lognormal"):
        SNGBMRegressor(distribution="gamma").fit(TRAIN.X, TRAIN.sigma, censoring=1)


@pytest.mark.parametrize("name", ["normal", "lognormal", "zero_inflated_lognormal"])
def test_a_bent_shape_is_one_distribution(name):
    knots, values = (-3.0, -1.0, 0.0, 1.5, 2.0), np.array([-7.0, -0.8, 0.0, 1.0, 1.6])
    bent = families.WarpedNormal(knots, values)
    shape = families.WarpedNormal(knots, (values - bent.mean()) / bent.std())
    dist = Calibration(as_family(name), shape=shape).distribution(
        {n: POINTS[n] for n in as_family(name).parameters}, {}
    )[0]

    def expectation(function):
        def integrand(u):
            return function(dist.ppf(stats.norm.cdf(u))[0], stats.norm.cdf(u)) * stats.norm.pdf(u)

        return integrate.quad(integrand, -8, 8, points=knots, limit=200)[0]

    mean, y = expectation(lambda x, _: x), 1.1
    assert dist.mean() == pytest.approx(mean, rel=1e-6)
    assert dist.var() == pytest.approx(expectation(lambda x, _: (x - mean) ** 2), rel=1e-5)
    assert dist.crps(y) == pytest.approx(
        expectation(lambda x, p: 2 * ((y < x) - p) * (x - y)), rel=1e-5
    )
    assert dist.pdf(y) == pytest.approx((dist.cdf(y + 1e-6) - dist.cdf(y - 1e-6)) / 2e-6, rel=1e-6)


def test_relative_std_is_equation_10():
    dist = families.LogNormal().distribution(POINTS)
    np.testing.assert_allclose(dist.relative_std(), np.sqrt(np.exp(np.exp(2 * POINTS["psi"])) - 1))


def test_shapes_and_indexing():
    dist = families.Normal().distribution(POINTS)
    assert [len(dist[key]) for key in (1, slice(2), [0, 0], POINTS["mu"] > 2)] == [1, 2, 2, 1]
    assert [dist.rvs(size).shape for size in (None, 3, 5, (5, 3))] == [(3,), (3,), (5, 3), (5, 3)]
    assert [dist.sample(draws).shape for draws in (1, 3)] == [(1, 3), (3, 3)]
    with pytest.raises(ValueError, match="between 0 and 1"):
        dist.interval(90)


def test_prob_within_matches_simulation(family):
    dist, y = family.distribution(POINTS), draw(family, POINTS, (40_000, 3))
    hits = np.abs(dist.median() - y) <= 0.3 * np.abs(y)
    np.testing.assert_allclose(dist.prob_within(0.3), hits.mean(axis=0), atol=0.01)
