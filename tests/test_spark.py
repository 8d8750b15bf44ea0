"""Real Spark on loopback, with two separate executors."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyspark
import pytest
import spark_revenue
from cluster_support import (
    CONFIG,
    FEATURES,
    TEST,
    TOTAL_ERROR,
    TRAIN,
    assert_as_good_as_one_machine,
    ended,
    training_processes,
    wait_for,
)
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from support import (
    FIXTURES,
    FORMAT_1,
    FORMAT_1_ROWS,
    FORMAT_2,
    FORMAT_2_ROWS,
    FORMAT_3,
    FORMAT_3_ROWS,
    ROOT,
    chance,
    covered,
    estimator,
    run_examples,
    run_page,
)
from xgboost.spark import SparkXGBRegressor

from sngbm_plugins import SNGBMRegressor, explain, metrics
from sngbm_plugins.datasets import make_forecast_task, make_sme_revenue
from sngbm_plugins.families import as_family
from sngbm_plugins.spark import NLLEvaluator, SparkSNGBMRegressor, SparkSNGBMRegressorModel
from sngbm_plugins.spark.resources import on_gpu


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as session:
        yield session


def regressor(backend="xgboost", **arguments):
    defaults = {"features_col": FEATURES, "num_workers": 2, "backend": backend, **CONFIG}
    return SparkSNGBMRegressor(**defaults | arguments)


def test_two_workers_match_one_machine_and_transform_matches_them(spark, backend, tmp_path):
    # Sorted, so that partitions differ in range and categories, and with an empty partition.
    # Not by Spark, whose shuffle would give each run another order, and so other folds.
    frame = spark.createDataFrame(TRAIN.sort_values("a"))
    frame = frame.union(frame.where("a > 9").coalesce(1))
    model = regressor(backend, quantiles=[0.05, 0.95], nll_col="nll").fit(frame)
    assert_as_good_as_one_machine(model.to_local(), backend)
    assert explain.importance(model).variance_importance.idxmax() == "c"
    assert model.feature_importance("psi").argmax() == 2 and model.get_booster("mu")

    model.write().overwrite().save(str(tmp_path))
    new = TEST.assign(kind=TEST.kind.replace("q", "unseen"), b=TEST.b.where(TEST.b < 0.9))
    scored = SparkSNGBMRegressorModel.load(str(tmp_path)).transform(spark.createDataFrame(new))
    rows = scored.toPandas()
    dist = model.to_local().predict_dist(rows)
    assert list(rows.columns[5:]) == ["prediction", "prediction_std", "prediction_quantiles", "nll"]
    np.testing.assert_array_equal(rows.prediction, model.to_local().predict(rows))
    np.testing.assert_array_equal(rows.prediction_std, dist.std())
    np.testing.assert_allclose(np.stack(rows.prediction_quantiles).T, dist.interval(0.9))
    assert NLLEvaluator().evaluate(scored) == pytest.approx(metrics.nll(rows.label, dist))


def test_voting_with_rows_sorted_by_target_and_one_validation_row(spark):
    frame = spark.createDataFrame(TRAIN.assign(held=TRAIN.index == 0).sort_values("label"))
    model = regressor("lightgbm", tree_learner="voting", validation_indicator_col="held").fit(frame)
    assert_as_good_as_one_machine(model.to_local(), "lightgbm")
    assert len(model.to_local().evals_result_["valid_0"]["nll"]) == CONFIG["n_estimators"]


def test_groups_weights_offsets_and_early_stopping(spark):
    rows = TRAIN[:1_500].assign(firm=lambda t: t.index, offset=lambda t: 100 * t.c, weight=2.0)
    rows = rows.assign(label=rows.label + rows.offset, held=rows.firm % 5 == 0)
    frame = spark.createDataFrame(rows.loc[rows.index.repeat(4)])
    columns = {"group_col": "firm", "weight_col": "weight", "base_margin_col": "offset"}
    stopping = {"validation_indicator_col": "held", "early_stopping_rounds": 3, "n_estimators": 200}
    model = regressor(max_depth=7, **columns, **stopping).fit(frame)
    local = model.to_local()
    assert local.best_iteration == np.argmin(local.evals_result_["validation_0"]["rmse"]) < 100
    assert covered(local.predict_dist(TEST, base_margin=0), TEST.label) == pytest.approx(
        0.9, abs=0.03
    )
    scored = model.transform(frame).toPandas()
    np.testing.assert_allclose(scored.prediction, local.predict(scored, base_margin=scored.offset))


def test_a_pipeline_is_tuned_saved_and_loaded(spark, tmp_path):
    # Mostly zeros, so that the assembler writes some vectors sparse and others dense.
    rows = TRAIN[:2_000].assign(**{n: lambda t, n=n: t[n].clip(lower=0) for n in "abc"})
    frame, names = spark.createDataFrame(rows), list("abc")
    # Under "auto" the rank booster makes up for a mean of one tree, and leaves nothing to tune.
    settings = {"cv": 2, "n_estimators": 1, "calibration": "scale"}
    stage = regressor(features_col="features", nll_col="nll", **settings)
    pipeline = Pipeline(stages=[VectorAssembler(inputCols=names, outputCol="features"), stage])
    grid = ParamGridBuilder().addGrid(stage.n_estimators, [1, 10]).build()
    search = CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=NLLEvaluator(), numFolds=2, seed=0
    )
    search.fit(frame).save(str(tmp_path / "search"))
    best = CrossValidatorModel.load(str(tmp_path / "search")).bestModel
    assert isinstance(best, PipelineModel)
    local, scored = best.stages[-1].to_local(), best.transform(frame).drop("features").toPandas()
    assert local.best_iteration == 9
    np.testing.assert_array_equal(scored.prediction, local.predict(scored[names].to_numpy()))


@pytest.mark.parametrize(
    ("version", "new", "expected", "family"),
    [
        (1, FORMAT_1_ROWS[:5], FORMAT_1["spark"], "lognormal"),
        (2, FORMAT_2_ROWS[:12], FORMAT_2["spark"], "student_t"),
        (3, FORMAT_3_ROWS[:9], FORMAT_3["spark"], "zero_inflated_lognormal"),
    ],
    ids=["format 1", "format 2", "format 3"],
)
def test_what_earlier_releases_saved_still_opens(spark, version, new, expected, family):
    folder = FIXTURES / f"format{version}"
    model = PipelineModel.load(str(folder / "spark_pipeline_model"))
    rows = model.transform(spark.createDataFrame(new)).drop("features").toPandas()
    found = np.c_[rows.prediction, rows.prediction_std, np.stack(rows.prediction_quantiles)]
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    stage = Pipeline.load(str(folder / "spark_pipeline")).getStages()[-1]
    assert stage._settings()[0].family.name == family
    assert NLLEvaluator.load(str(folder / "spark_evaluator")).getOrDefault("nll_col") == "loss"


def test_the_example_with_a_three_parameter_family(spark):
    task = make_forecast_task(make_sme_revenue(400, closure_rate=0.01), keep_zeros=True)
    assert 0.86 < spark_revenue.run(spark, task, "zero_inflated_lognormal", "lightgbm") < 0.95


@pytest.mark.parametrize(
    ("name", "library"),
    [
        ("gamma", "xgboost"),
        ("poisson", "lightgbm"),
        ("negative_binomial", "xgboost"),
        ("student_t", "lightgbm"),
        ("laplace", "xgboost"),
    ],
)
def test_the_other_families_match_one_machine(spark, name, library):
    def relabelled(rows, seed):
        truth = as_family(name).distribution({"mu": 2 + rows.a, "psi": rows.c / 2 - 1})
        return rows.assign(label=truth.rvs(random_state=seed))

    train, test = relabelled(TRAIN, 0), relabelled(TEST, 1)
    model = regressor(library, distribution=name, nll_col="nll", cv=2)
    scored = model.fit(spark.createDataFrame(train)).transform(spark.createDataFrame(test))
    local = SNGBMRegressor(estimator(library, **CONFIG), distribution=name, cv=2)
    expected = metrics.nll(test.label, local.fit(train[FEATURES], train.label).predict_dist(test))
    assert NLLEvaluator().evaluate(scored) == pytest.approx(expected, abs=0.01)


def test_the_docs(spark):
    model = run_page(ROOT / "docs" / "cluster.md", "<!-- spark -->", spark=spark)["model"]
    assert len(model.to_local().categories_["sector"]) == 4
    run_examples("sngbm_plugins.spark.estimator", spark=spark)


def test_censoring(spark):
    capped = TRAIN.assign(label=TRAIN.label.clip(upper=3), side=1 * (TRAIN.label >= 3))
    model = regressor(censoring_col="side", nll_col="nll").fit(
        frame := spark.createDataFrame(capped)
    )
    dist = model.to_local().predict_dist(capped)
    assert dist.mean().max() > 3.5
    expected = metrics.nll(capped.label, dist, censoring=capped.side)
    assert NLLEvaluator().evaluate(model.transform(frame)) == pytest.approx(expected)


def test_bounds_and_point_masses(spark):
    rows, test = (t.assign(label=t.label.clip(0, 4)) for t in (TRAIN, TEST))
    model = regressor("lightgbm", bounds=(0, 4), quantiles=[0.01, 0.99]).fit(
        spark.createDataFrame(rows)
    )
    quantiles = np.stack(
        model.transform(spark.createDataFrame(test)).toPandas().prediction_quantiles
    )
    assert (quantiles.min(), quantiles.max()) == (0, 4)
    local = SNGBMRegressor(estimator("lightgbm", **CONFIG), bounds=(0, 4)).fit(
        rows[FEATURES], rows.label
    )
    ours, theirs = (
        metrics.nll(test.label, m.predict_dist(test)) for m in (model.to_local(), local)
    )
    assert ours == pytest.approx(theirs, abs=0.02)


@pytest.mark.skipif(pyspark.__version__ < "4", reason="PySpark 3.5 has no collations")
def test_collated_text_loses_no_category(spark):
    frame = spark.createDataFrame(TRAIN[:400].replace({"kind": {"q": "W"}}))
    model = regressor(num_workers=1, n_estimators=1).fit(
        frame.withColumn("kind", F.collate("kind", "UTF8_LCASE"))
    )
    assert {"w", "W"} <= set(model.to_local().categories_["kind"])


def test_each_worker_gets_a_gpu_of_its_own(spark):
    for backend, expected in (
        ("xgboost", {"device": "cuda:3"}),
        ("lightgbm", {"gpu_device_id": 3}),
    ):
        settings = regressor(backend, device="cuda")._settings()[0]
        assert on_gpu(settings, "3").config.params.items() >= expected.items()
    with pytest.raises(ValueError, match="must not share a GPU"):
        regressor(device="cuda").fit(spark.createDataFrame(TRAIN[:50]))
    with pytest.raises(ValueError, match="'dart' rules out"):
        regressor(booster="dart")


@pytest.mark.skipif(pyspark.__version__ < "4.3", reason="earlier versions take whole cores only")
def test_a_fraction_of_a_core_for_each_task(tmp_path):
    script = Path(__file__).with_name("spark_fraction_job.py")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, script], check=True, env=environment, cwd=tmp_path)


def test_a_bad_label_is_named(spark):
    frame = spark.createDataFrame(TRAIN.assign(label=TRAIN.label.where(TRAIN.index != 77)))
    with pytest.raises(Exception, match=r"label.* is NaN or infinite in 1 row"):
        regressor("lightgbm").fit(frame)


def test_a_killed_worker_fails_the_job(spark, backend):
    frame = spark.createDataFrame(TRAIN)
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(regressor(backend, n_estimators=20_000).fit, frame)
        wait_for(lambda: len(training_processes("pyspark.daemon")) == 2, 120)
        time.sleep(3)
        victim, survivor = training_processes("pyspark.daemon")
        victim.kill()
        assert fit.exception(timeout=60) is not None
    wait_for(lambda: ended(survivor), 30)
    assert frame.where(F.col("a") > 0).count() == (TRAIN.a > 0).sum()


def test_refusals(spark):
    frame = spark.createDataFrame(TRAIN[:50])
    with pytest.raises(ValueError, match="num_workers=3, but the cluster has 2"):
        regressor(num_workers=3).fit(frame)
    with pytest.raises(ValueError, match="no column 'nope'"):
        regressor(features_col=["a", "nope"]).fit(frame)
    with pytest.raises(TypeError, match="'when' holds date"):
        regressor(features_col=["a", "when"]).fit(frame.withColumn("when", F.current_date()))
    for name in ("pred_contrib_col", "qid_col", "enable_sparse_data_optim", "nthread", "max_dept"):
        with pytest.raises(ValueError, match=name):
            regressor(**{name: 2})


def test_an_existing_spark_xgb_estimator_is_copied(spark):
    source = SparkXGBRegressor(
        features_col=["a", "b"], label_col="y", num_workers=2, max_depth=2, eta=0.5
    )
    copy = SparkSNGBMRegressor.from_spark_xgb(source, cv=2, n_estimators=3)
    local = copy.fit(spark.createDataFrame(TRAIN.rename(columns={"label": "y"}))).to_local()
    assert list(local.feature_names_in_) == ["a", "b"]
    assert (local.estimator.max_depth, local.estimator.learning_rate, local.cv) == (2, 0.5, 2)
    with pytest.raises(ValueError, match="pred_contrib_col"):
        SparkSNGBMRegressor.from_spark_xgb(SparkXGBRegressor(pred_contrib_col="shap"))


@pytest.mark.skipif(pyspark.__version__ < "4", reason="PySpark 3.5 comes without a Connect server")
def test_spark_connect(tmp_path):
    script = Path(__file__).with_name("spark_connect_job.py")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, script, tmp_path], check=True, env=environment, cwd=tmp_path)


def test_an_exposure_column(spark):
    years = np.random.default_rng(0).uniform(0.05, 2, len(TRAIN))
    frame = spark.createDataFrame(TRAIN.assign(label=TRAIN.label * years, years=years))
    model = regressor(exposure_col="years", quantiles=[0.05, 0.95]).fit(frame)
    test = TEST.assign(years=0.1)
    rows = model.transform(spark.createDataFrame(test)).toPandas()
    dist = model.to_local().predict_dist(rows, exposure=0.1)
    np.testing.assert_allclose(np.stack(rows.prediction_quantiles).T, dist.interval(0.9))
    assert rows.prediction.sum() == pytest.approx(0.1 * rows.label.sum(), abs=0.1 * TOTAL_ERROR)
    assert covered(dist, 0.1 * rows.label) == pytest.approx(0.9, abs=chance(len(rows), 500))
