"""A real Dask cluster on loopback, with two worker processes."""

import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cluster_support import (
    CONFIG,
    ENDLESS_FIT,
    FEATURES,
    TEST,
    TOTAL_ERROR,
    TRAIN,
    assert_as_good_as_one_machine,
    ended,
    training_processes,
    wait_for,
)
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.metrics import median_absolute_error
from support import (
    ROOT,
    chance,
    covered,
    estimator,
    run_examples,
    run_page,
)

from sngbm_plugins.dask import DaskSNGBMRegressor

BOTH = ["xgboost", "lightgbm"]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    leases = {"lease-timeout": "10s", "lease-validation-interval": "1s"}
    with (
        dask.config.set({f"distributed.scheduler.locks.{name}": v for name, v in leases.items()}),
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def frames(rows, parts=2):
    frame = dd.from_pandas(rows.reset_index(drop=True), npartitions=parts)
    return frame[FEATURES], frame.label


@pytest.mark.parametrize("order", ["a", "label"])
def test_sorted_frames_match_one_machine(client, backend, order):
    # One eval partition, so that a worker has no validation rows.
    model = DaskSNGBMRegressor(estimator(backend, **CONFIG), client=client)
    model = clone(model).fit(*frames(TRAIN.sort_values(order)), eval_set=[frames(TEST, 1)])
    local, X = pickle.loads(pickle.dumps(model)).to_local(), frames(TEST, 3)[0]
    assert_as_good_as_one_machine(local, backend)
    np.testing.assert_array_equal(model.predict(X).compute(), local.predict(TEST))
    np.testing.assert_array_equal(model.predict_interval(X).compute(), local.predict_interval(TEST))


def test_a_worker_whose_partition_is_empty(client, backend):
    frame = dd.from_pandas(TRAIN.assign(keep=TRAIN.index < 4_000), npartitions=2).query("keep")
    model = DaskSNGBMRegressor(estimator(backend, **CONFIG)).fit(frame[FEATURES], frame.label)
    assert_as_good_as_one_machine(model, backend, TRAIN[:4_000])


def test_arrays_with_groups_offsets_and_a_large_holdout(client):
    firm = np.tile(np.arange(8_000), 3)
    X, y = TRAIN[list("abc")].to_numpy()[firm], TRAIN.label.to_numpy()[firm]
    X_dask, y_dask, groups = (
        da.from_array(a, (6_000, 2)[: a.ndim]) for a in (X, y + firm - 100, firm)
    )
    model = DaskSNGBMRegressor(estimator("xgboost", max_depth=8), cv=0.3)
    model.fit(X_dask, y_dask, groups=groups, base_margin=groups)
    dist = model.predict_dist(TEST[list("abc")].to_numpy(), base_margin=0)
    # The 2,400 held-out firms are the calibration's independent rows.
    assert covered(dist, TEST.label - 100) == pytest.approx(0.9, abs=chance(2_400, len(TEST)))
    mean, std = model.predict(X_dask, return_std=True, base_margin=groups)
    expected = model.to_local().predict(X, return_std=True, base_margin=firm)
    np.testing.assert_array_equal(da.compute(mean, std), expected)


def test_the_docs(client):
    model = run_page(ROOT / "docs" / "cluster.md", "<!-- dask -->", client=client)["model"]
    assert len(model.categories_["sector"]) == 4
    run_examples("sngbm_plugins.dask.estimator", client=client)


def test_two_fits_at_once_both_finish(client):
    def fit(backend):
        return DaskSNGBMRegressor(estimator(backend, **CONFIG), client=client).fit(*frames(TRAIN))

    with ThreadPoolExecutor(2) as pool:
        for backend, model in zip(BOTH, pool.map(fit, BOTH, timeout=120), strict=True):
            assert_as_good_as_one_machine(model, backend)


def test_a_callable_metric_sees_all_workers_rows(client):
    config = estimator(
        "xgboost", eval_metric=median_absolute_error, early_stopping_rounds=2, n_estimators=200
    )
    model = DaskSNGBMRegressor(config, calibration=None).fit(
        *frames(TRAIN), eval_set=[frames(TEST.sort_values("c"))]
    )
    assert model.best_score == pytest.approx(
        median_absolute_error(TEST.label, model.predict(TEST)), rel=1e-4
    )


def test_copies_on_other_workers_stay_together_and_zeros_get_their_chance(client):
    rows, test = (t.assign(label=t.label.clip(lower=0)) for t in (TRAIN[:2_000], TEST))
    model = DaskSNGBMRegressor(estimator("xgboost", max_depth=8, n_estimators=60))
    dist = model.fit(*frames(pd.concat([rows, rows]))).predict_dist(test)
    assert np.mean(np.abs(dist.pit(test.label) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.03)
    assert dist.mass(0).mean() == pytest.approx(np.mean(test.label == 0), abs=0.02)
    with pytest.raises(ValueError, match="trained on about"):
        model.calibrate(rows[FEATURES], rows.label)


@pytest.mark.parametrize("n_jobs", [None, -1])
def test_a_worker_trains_on_as_many_threads_as_it_has(n_jobs):
    def threads(y, mean):
        return float(os.environ["OMP_NUM_THREADS"])

    options = {"n_workers": 1, "threads_per_worker": 3, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        model = DaskSNGBMRegressor(
            estimator("xgboost", n_estimators=1, n_jobs=n_jobs, eval_metric=threads), client=own
        )
        model.fit(*frames(TRAIN[:200]), eval_set=[frames(TEST[:50])])
    assert model.evals_result_["validation_0"]["threads"] == [3]


def test_a_given_mean_is_refused_by_name(client):
    with pytest.raises(ValueError, match="objective='reg:tweedie' rules out"):
        DaskSNGBMRegressor(estimator("xgboost", objective="reg:tweedie")).fit(*frames(TRAIN))


def test_a_bad_label_is_named(client):
    with pytest.raises(ValueError, match="NaN or infinite in 1 row"):
        DaskSNGBMRegressor().fit(*frames(TRAIN.assign(label=TRAIN.label.where(TRAIN.index != 7))))


def test_a_killed_client_blocks_no_later_fit(client):
    doomed = subprocess.Popen([sys.executable, "-c", ENDLESS_FIT, client.scheduler.address])
    try:
        children = wait_for(
            lambda: len(found := training_processes("_cluster.child")) == 2 and found, 90
        )
    finally:
        doomed.kill()
        doomed.wait()
    model = DaskSNGBMRegressor(estimator("xgboost", **CONFIG))
    pool = ThreadPoolExecutor(1)
    assert_as_good_as_one_machine(pool.submit(model.fit, *frames(TRAIN)).result(120), "xgboost")
    assert all(map(ended, children))


def test_a_lost_worker_fails_the_fit(client):
    model, marker = (
        DaskSNGBMRegressor(estimator("lightgbm", n_estimators=50_000), client=client),
        "_cluster.child",
    )
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(model.fit, *frames(TRAIN))
        wait_for(lambda: len(training_processes(marker)) == 2, 60)
        time.sleep(1)
        children = training_processes(marker)
        children[0].parent().kill()
        assert fit.exception(timeout=60) is not None
    wait_for(lambda: all(map(ended, children)), 30)
    assert client.submit(sum, [1, 2]).result() == 3


def test_an_exposure(client):
    years = np.random.default_rng(0).uniform(0.05, 2, len(TRAIN))
    frame = dd.from_pandas(TRAIN.assign(label=TRAIN.label * years, years=years), npartitions=2)
    model = DaskSNGBMRegressor(estimator("lightgbm", **CONFIG))
    model.fit(frame[FEATURES], frame.label, exposure=frame.years)
    mean = model.predict(frame[FEATURES], exposure=frame.years).compute()
    np.testing.assert_array_equal(mean, model.to_local().predict(TRAIN, exposure=years))
    dist = model.predict_dist(TEST, exposure=0.1)
    assert dist.mean().sum() == pytest.approx(0.1 * TEST.label.sum(), abs=0.1 * TOTAL_ERROR)
    assert covered(dist, 0.1 * TEST.label) == pytest.approx(0.9, abs=chance(len(TEST), 500))
