"""The parts of a round: the line search, the pauses, the robust loss, and a mean that is given."""

from contextlib import closing

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from support import TEST, TRAIN, estimator, rmse

from sngbm_plugins import SNGBMRegressor
from sngbm_plugins._collective import ALONE
from sngbm_plugins._data.frames import read_schema
from sngbm_plugins._data.targets import Targets
from sngbm_plugins._losses import make_loss
from sngbm_plugins._losses.location_scale import NormalLoss
from sngbm_plugins._training.data import DataSet, TrainingData
from sngbm_plugins._training.lanes import Lanes
from sngbm_plugins._training.line_search import line_search, loss_along
from sngbm_plugins._training.out_of_fold_loop import LONGEST_PAUSE, Backoff, OutOfFoldLoop
from sngbm_plugins._training.setup import Setup
from sngbm_plugins._training.splits import place_rows, plan
from sngbm_plugins.families import Normal

ROBUST = NormalLoss(Normal(), robust=True)


@pytest.mark.parametrize(("best", "expected"), [(0.37, 0.37), (1.9, 1.9), (5, 2), (-1, 0)])
def test_the_line_search_minimises_the_sum_within_its_range(best, expected):
    terms = [lambda step: (step - best - 1) ** 2, lambda step: (step - best + 1) ** 2]
    assert line_search(terms, ALONE, 2.0) == pytest.approx(expected, abs=1e-3)


def test_the_line_search_comes_back_from_an_overflow():
    raw, y = {"mu": np.zeros(1), "psi": np.zeros(1)}, np.array([np.exp(-100)])
    term = loss_along(NormalLoss(Normal(), 1e-90), raw, {"psi": np.array([-500.0])}, y, np.ones(1))
    assert line_search([term], ALONE, 2.0) == pytest.approx(0.2, abs=1e-3)


def test_pauses_double_up_to_a_limit_and_end_with_a_worthwhile_tree():
    backoff, pauses = Backoff(), []
    for worthwhile in [False] * 6 + [True]:
        round_ = backoff.until
        backoff.record(round_, worthwhile)
        pauses.append(backoff.until - round_ - 1)
    assert pauses == [0, 1, 3, 7, LONGEST_PAUSE, LONGEST_PAUSE, 0]


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_stand_ins_that_skip_overfitted_rounds_err_as_the_plain_model_does(backend, rate):
    # With no calibration, sigma is the size of the stand-ins' errors and nothing else.
    config = estimator(backend, n_estimators=200, learning_rate=rate, max_depth=6)
    y, y_new = (rows.mu + (rows.y - rows.mu) / rows.sigma for rows in (TRAIN, TEST))
    dist = SNGBMRegressor(config, calibration=None).fit(TRAIN.X, y).predict_dist(TEST.X)
    error = rmse(config.fit(TRAIN.X, y).predict(TEST.X), y_new)
    # 3.3 standard errors of the ratio of two deviations. The noise itself is 1.
    allowed = 3.3 * np.sqrt(1 / (2 * len(y)) + 1 / (2 * len(y_new)))
    assert error > 1 + allowed
    assert dist.std().mean() == pytest.approx(error, rel=allowed)


def test_psi_keeps_few_trees_where_there_is_nothing_to_learn(backend):
    def splits(y):
        model = SNGBMRegressor(estimator(backend, n_estimators=100), calibration=None)
        return model.fit(TRAIN.X, y).feature_importance("psi", "weight").sum()

    assert splits(TRAIN.mu + (TRAIN.y - TRAIN.mu) / TRAIN.sigma) < splits(TRAIN.y) / 2


def test_the_robust_loss_finds_a_normals_sigma_with_the_stated_curvature():
    def expected(psi):
        def integrand(y):
            raw = {"mu": np.zeros(1), "psi": np.array([psi])}
            return ROBUST.value(raw, np.array([y]))[0] * stats.norm.pdf(y, scale=3)

        return integrate.quad(integrand, -40, 40)[0]

    best = optimize.minimize_scalar(expected, (0, 2)).x
    assert best == pytest.approx(np.log(3), abs=1e-4)
    curvature = (expected(best + 0.01) - 2 * expected(best) + expected(best - 0.01)) / 0.01**2
    assert ROBUST.curvature("psi", {}) == pytest.approx(curvature, rel=1e-3)


def test_one_outlier_has_a_bounded_pull_on_psi():
    raw = {"mu": np.zeros(2), "psi": np.zeros(2)}
    assert np.all(np.abs(ROBUST.tree_targets("psi", raw, np.array([1e3, 1e12]))[0]) < 5)


def psi_error_around_the_true_mu(backend, fold_seed):
    rows, config = len(TRAIN.y), SNGBMRegressor(estimator(backend))._settings({}).config
    loss, targets = make_loss(Normal(), Targets(TRAIN.y, np.ones(rows)), ALONE, robust=True)
    layout = plan(
        3, place_rows(targets, None, None, fold_seed, ALONE), targets.weight > 0, rows, ALONE
    )
    schema = read_schema(TRAIN.X, wide_floats=True)
    with closing(
        TrainingData(schema, DataSet(TRAIN.X, targets), None, {}).bin(config, ALONE)
    ) as binned:
        setup = Setup(binned, config, schema, loss, layout, targets, [], ALONE, 0, 1)
        ensembles = setup.ensembles({}, given=TRAIN.mu)
        loop = OutOfFoldLoop(loss, ensembles, targets, Lanes(1), ALONE, np.arange(rows), 30)
        for _ in range(30):
            loop.step(1.0)
    params = loop.params(slice(None))
    np.testing.assert_allclose(params["mu"], TRAIN.mu + np.mean(TRAIN.y - TRAIN.mu), atol=1e-12)
    return rmse(params["psi"], np.log(TRAIN.sigma))


def test_with_mu_given_only_psi_grows(backend):
    assert np.mean([psi_error_around_the_true_mu(backend, seed) for seed in range(4)]) < 0.15


@pytest.mark.parametrize("rows_a_group", [1, 3])
def test_each_fold_gets_its_share_of_the_largest_outcomes(rows_a_group):
    groups = np.arange(400 * rows_a_group) // rows_a_group
    y = np.random.default_rng(0).lognormal(size=400)[groups]
    targets, largest = Targets(y, np.ones(len(y))), np.argsort(y)[-20 * rows_a_group :]
    for seed in range(5):
        place = place_rows(targets, groups if rows_a_group > 1 else None, None, seed, ALONE)
        assert np.bincount((10 * place[largest]).astype(int)).tolist() == [2 * rows_a_group] * 10


def test_rows_with_neighbouring_outcomes_share_a_fold_nearly_as_often_as_by_chance():
    y = np.arange(6_000.0)
    fold = (3 * place_rows(Targets(y, np.ones(len(y))), None, None, 0, ALONE)).astype(int)
    assert np.mean(fold[1:] == fold[:-1]) == pytest.approx(1 / 3, abs=0.06)
