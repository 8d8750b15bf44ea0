"""One booster for the mean, whatever the splits; and rows that must not pass for unseen."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import stats
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from support import (
    FIXTURES,
    FORMAT_1_ROWS,
    TEST,
    TRAIN,
    chance,
    covered,
    default_config,
    estimator,
    rmse,
    sample,
)

from sngbm_plugins import SNGBMRegressor, families, load_model, train
from sngbm_plugins._collective import ALONE
from sngbm_plugins._data.repeats import copy_keys


def trees(model, name):
    booster = model.get_booster(name)
    return booster.num_boosted_rounds() if isinstance(booster, xgb.Booster) else booster.num_trees()


@pytest.mark.parametrize(("rounds", "rate"), [(30, 0.2), (200, 0.05)])
def test_the_mean_is_one_booster_and_psi_is_no_larger(backend, rounds, rate):
    config = estimator(backend, n_estimators=rounds, learning_rate=rate)
    model = SNGBMRegressor(config).fit(TRAIN.X, TRAIN.y)
    assert 0 < trees(model, "psi") <= trees(model, "mu") == rounds
    assert rmse(model.predict(TEST.X), config.fit(TRAIN.X, TRAIN.y).predict(TEST.X)) < 0.05


def test_folds_are_averaged_on_request_and_with_no_estimator(backend):
    config = default_config(backend)
    one, averaged = (
        SNGBMRegressor(config, average=a, cv=4).fit(TRAIN.X, TRAIN.y) for a in (False, True)
    )
    assert trees(averaged, "mu") == 5 * trees(one, "mu")
    assert rmse(averaged.predict(TEST.X), TEST.mu) < 0.95 * rmse(one.predict(TEST.X), TEST.mu)
    automatic = SNGBMRegressor(cv=2).fit(TRAIN.X, TRAIN.y)
    assert trees(automatic, "mu") == 3 * (automatic.best_iteration + 1)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(5), KFold(3), [(np.arange(2_400), np.arange(2_400, 3_000))]]
)
def test_stale_folds_do_not_cost_the_mean_on_a_trend(backend, cv, average):
    rng = np.random.default_rng(0)
    X = np.c_[np.linspace(0, 1, 3_300), rng.uniform(size=3_300)]
    y, config = 10 * X[:, 0] + 3 * X[:, 1] + rng.normal(size=3_300), estimator(backend)
    groups = None if isinstance(cv, KFold) else np.arange(3_000) % 40
    model = SNGBMRegressor(config, cv=cv, average=average).fit(X[:3_000], y[:3_000], groups=groups)
    plain = rmse(config.fit(X[:3_000], y[:3_000]).predict(X[3_000:]), y[3_000:])
    assert rmse(model.predict(X[3_000:]), y[3_000:]) < 1.03 * plain
    # KFold's last part lies far beyond its training rows, so its errors are far too large.
    widest = 6 if isinstance(cv, KFold) else 2.5
    dist = model.predict_dist(X[3_000:])
    assert covered(dist, y[3_000:]) > 0.86 and dist.std().mean() < widest
    assert isinstance(cv, KFold) or covered(dist, y[3_000:]) < 0.995


@pytest.mark.parametrize(
    ("rows", "stores", "arguments"),
    [
        (4_000, 50, {}),
        (4_000, 50, {"average": True}),
        (4_000, 50, {"cv": GroupKFold(3)}),
        (4_000, 3, {}),
        (155_000, 3, {}),
        (155_000, 1_000, {}),
    ],
)
def test_the_mean_knows_a_group_that_is_a_feature(rows, stores, arguments):
    rng = np.random.default_rng(0)
    store, x = rng.integers(stores, size=rows + 3_000), rng.uniform(size=rows + 3_000)
    X = pd.DataFrame({"x": x, "store": pd.Categorical(store)})
    y = rng.normal(0, 10, stores)[store] + 3 * x + rng.normal(size=len(x))
    config = estimator("lightgbm", max_depth=-1, min_data_per_group=20)
    model = SNGBMRegressor(config, **arguments).fit(X[:rows], y[:rows], groups=store[:rows])
    plain = rmse(config.fit(X[:rows], y[:rows]).predict(X[rows:]), y[rows:])
    assert rmse(model.predict(X[rows:]), y[rows:]) < 1.02 * plain


def test_on_large_data_a_mean_that_needs_every_row_gets_them():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(170_000, 3))
    y = np.sin(40 * X[:, 0] * X[:, 1]) + X[:, 2]
    config = estimator(
        "lightgbm",
        max_depth=-1,
        num_leaves=2_000,
        min_child_samples=2,
        n_estimators=15,
        learning_rate=0.5,
    )
    plain = rmse(config.fit(X[:150_000], y[:150_000]).predict(X[150_000:]), y[150_000:])
    automatic, share = (
        rmse(
            SNGBMRegressor(config, cv=cv, calibration=None)
            .fit(X[:150_000], y[:150_000])
            .predict(X[150_000:]),
            y[150_000:],
        )
        for cv in ("auto", 0.16)
    )
    assert automatic < 1.01 * plain < share


@pytest.mark.parametrize("how", ["auto", "splitter", "other groups", "train"])
def test_copies_of_a_row_stay_on_one_side(backend, how):
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(1_500), 2))
    X, y, config = TRAIN.X[rows], TRAIN.y[rows], default_config(backend)
    if how == "train":
        model = train({}, xgb.DMatrix(X, y), 100)
    else:
        model = SNGBMRegressor(config, cv=KFold(5) if how == "splitter" else "auto")
        model.fit(X, y, groups=np.arange(3_000) // 3 if how == "other groups" else None)
    assert covered(model.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.035)


def discrete(flags, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (rows, flags)).astype(float)
    return X, rng.poisson(1 + X[:, 0]).astype(float)


@pytest.mark.parametrize("flags", [1, 3, 8, 12, 30])
def test_rows_that_repeat_by_nature_are_neither_copies_nor_seen(flags):
    X, y = discrete(flags, 2_000, 0)
    assert copy_keys(X, y, ALONE) is None
    model = SNGBMRegressor(estimator("xgboost", n_estimators=10), distribution="poisson").fit(X, y)
    model.calibrate(*discrete(flags, 5_000, 1))
    again = SNGBMRegressor(model.estimator, distribution="poisson")
    assert again.fit(*discrete(flags, 2_000, 2), xgb_model=model).best_iteration == 19


SEEN = {
    "as they were": lambda X, y: (X, y),
    "shuffled": lambda X, y: (X[::-1], y[::-1]),
    "a slice": lambda X, y: (X[100:200], y[100:200]),
    "float32": lambda X, y: (X.astype(np.float32), y.astype(np.float32)),
    "rounded": lambda X, y: (X.round(2), y.round(2)),
    "among new rows": lambda X, y: (np.r_[X[:500], TEST.X], np.r_[y[:500], TEST.y]),
}


@pytest.mark.parametrize("form", SEEN)
def test_calibrate_refuses_training_rows(fitted, form, tmp_path):
    fitted.save_model(tmp_path / "model")
    X, y = SEEN[form](TRAIN.X, TRAIN.y)
    with pytest.raises(ValueError, match=rf"trained on about \d+ of these {len(y)} rows"):
        load_model(tmp_path / "model").calibrate(X, y)


def test_the_same_features_with_new_outcomes_are_new_rows(backend):
    model = SNGBMRegressor(estimator(backend)).fit(TRAIN.X, TRAIN.y)
    model.calibrate(
        TRAIN.X, TRAIN.mu + TRAIN.sigma * np.random.default_rng(5).standard_normal(2_500)
    )
    assert covered(model.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.025)


def test_a_slice_of_large_training_data_is_recognised():
    large = sample(200_000, seed=3)
    model = SNGBMRegressor(estimator("lightgbm", n_estimators=3)).fit(large.X, large.y)
    model.calibrate(TEST.X, TEST.y)
    with pytest.raises(ValueError, match="trained on about"):
        model.calibrate(large.X[:1_000], large.y[:1_000])


def test_an_eval_set_of_training_rows_does_not_calibrate(backend):
    held, model = sample(1_000, seed=2), SNGBMRegressor(default_config(backend), cv="off")
    model.fit(TRAIN.X, TRAIN.y, eval_set=[(held.X, held.y), (TRAIN.X[:999], TRAIN.y[:999])])
    assert covered(model.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.035)
    with pytest.warns(UserWarning, match=r"holds about \d+ training rows"):
        model.fit(TRAIN.X, TRAIN.y, eval_set=[(TRAIN.X[:999], TRAIN.y[:999])])


@pytest.mark.parametrize("form", ["shuffled", "float32", "rounded"])
def test_continuing_on_the_same_rows_in_another_form(backend, form):
    first = SNGBMRegressor(default_config(backend)).fit(TRAIN.X, TRAIN.y)
    second = SNGBMRegressor(estimator(backend)).fit(*SEEN[form](TRAIN.X, TRAIN.y), xgb_model=first)
    assert trees(second, "mu") == 130
    assert covered(second.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.03)


def test_a_file_of_format_1_is_continued_on_its_rows_or_new_ones():
    path, X, y = (
        FIXTURES / "format1" / "normal.sngbm",
        FORMAT_1_ROWS[list("abc")],
        FORMAT_1_ROWS.normal,
    )
    rng = np.random.default_rng(0)
    X_new = pd.DataFrame(rng.uniform(-1, 1, (3_000, 3)), columns=X.columns)
    y_new = rng.normal(2 + X_new.a, np.exp(X_new.b - 0.7))
    model = SNGBMRegressor(estimator("lightgbm", n_estimators=10))
    for rows in ((X, y), (X_new[:1_000], y_new[:1_000])):
        assert model.fit(*rows, init_model=path).best_iteration == 15
        assert covered(model.predict_dist(X_new[1_000:]), y_new[1_000:]) == pytest.approx(
            0.9, abs=0.04
        )
    with pytest.raises(ValueError, match="has seen about"):
        model.fit(X[:200], y[:200], init_model=path)


@pytest.mark.parametrize("seed", [0, 42])
def test_folds_do_not_undo_a_users_shuffle(seed):
    rng = np.random.default_rng(1)
    X = np.sort(rng.uniform(size=(3_000, 1)), axis=0)[
        np.random.default_rng(seed).permutation(3_000)
    ]
    model = SNGBMRegressor(estimator("xgboost", random_state=seed, max_depth=4))
    model.fit(X, 30 * X[:, 0] + rng.normal(size=3_000))
    assert model.predict_dist(X).std().mean() == pytest.approx(1, abs=0.1)


def test_the_pit_is_not_drawn_from_the_stream_of_a_users_data():
    dist = families.Poisson().distribution({"mu": np.full(5_000, -1.0)})
    assert stats.kstest(dist.pit(dist.sample(1, 0)[0]), "uniform").pvalue > 0.001


@pytest.mark.parametrize("noise", [0.02, 0.05])
def test_the_next_month_of_stable_firms_is_new(noise):
    rng = np.random.default_rng(0)
    facts = rng.normal(size=(1_500, 4))
    size = np.exp(10 + 0.5 * facts[:, 0] + 0.4 * rng.normal(size=1_500))
    model = SNGBMRegressor(estimator("lightgbm"), distribution="lognormal")
    model.fit(np.tile(facts, (4, 1)), np.tile(size, 4) * rng.lognormal(0, noise, 6_000))
    y = size * rng.lognormal(0, noise, 1_500)
    dist = model.calibrate(facts, y).predict_dist(facts)
    assert covered(dist, y) == pytest.approx(0.9, abs=chance(1_500))
