"""The Spark estimator."""

import json
from dataclasses import replace
from typing import Any, Self

from pyspark.ml import Estimator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from .._backends import BACKENDS
from .._backends.config import plain_values
from .._cluster.worker import Job, Outcome, refuse_given_mean
from .._estimators.mixin import as_levels
from .._model.description import build_family
from .._model.earlier.format1 import upgrade_family
from .._training.settings import Settings, read_settings
from ..families import Family
from .columns import column, feature_columns, number, offset_columns, read_schema
from .model import SparkSNGBMRegressorModel
from .params import BOOSTER_PARAMS, SNGBMParams
from .persistence import Persistent, join_chunks
from .resources import check_gpus, check_slots
from .task import RESULT_SCHEMA, Task


class SparkSNGBMRegressor(Estimator[SparkSNGBMRegressorModel], SNGBMParams, Persistent):
    """SN-GBM across Spark workers. Its `fit` returns a `SparkSNGBMRegressorModel`.

    Parameters
    ----------
    **arguments
        `SparkXGBRegressor`'s keywords, such as `features_col`, `label_col`, `num_workers`
        and the tree parameters, and those below.

    Other Parameters
    ----------------
    backend : "xgboost" or "lightgbm", default "xgboost"
        The library that grows the trees.
    distribution, booster_params, cv, calibration, bounds, average : optional
        As for `SNGBMRegressor`, but `cv` takes no splitter.
    group_col, censoring_col, exposure_col : str, optional
        The columns of `groups`, `censoring` and `exposure`.
    quantiles : list of float, optional
        The levels in the output column ``prediction_quantiles``.
    nll_col : str, optional
        An output column for each labelled row's NLL, which `NLLEvaluator` reads.

    Examples
    --------
    With a running session `spark`:

    >>> from sngbm_plugins.datasets import make_sme_revenue
    >>> frame = spark.createDataFrame(make_sme_revenue(50, 12)[["employees", "target"]])
    >>> estimator = SparkSNGBMRegressor(
    ...     features_col=["employees"], label_col="target", quantiles=[0.05, 0.95], n_estimators=5
    ... )
    >>> estimator.fit(frame).transform(frame).columns[2:]
    ['prediction', 'prediction_std', 'prediction_quantiles']
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.setParams(**arguments)
        self._settings()

    @classmethod
    def from_spark_xgb(cls, estimator: Any, **arguments: Any) -> Self:
        """Copy the settings of a `SparkXGBRegressor`.

        Parameters
        ----------
        estimator : xgboost.spark.SparkXGBRegressor
            The estimator to copy.
        **arguments
            Settings to add or replace.

        Returns
        -------
        SparkSNGBMRegressor
            A new estimator.
        """
        given = {p.name: estimator.getOrDefault(p) for p in estimator.params if estimator.isSet(p)}
        given |= given.pop("arbitrary_params_dict", {})
        # Some versions set this default themselves, and it changes nothing in the model.
        given.pop("launch_tracker_on_driver", None)
        return cls(**plain_values(given) | arguments)

    def _settings(self) -> tuple[Settings, dict[str, Any]]:
        if (name := self.value("backend")) not in BACKENDS:
            raise ValueError(f"backend must be one of {list(BACKENDS)}, not {name!r}.")
        if not isinstance(workers := self.value("num_workers"), int) or workers < 1:
            raise ValueError(f"num_workers must be a positive integer, not {workers!r}.")
        as_levels(self.value("quantiles") or [])
        backend = BACKENDS[name]
        params = plain_values({name: self.value(name) for name in BOOSTER_PARAMS})
        missing = params.pop("missing", float("nan"))
        params = backend.main_names(params | (self.value("other_params") or {}))
        if params.get("bagging_fraction", 1) < 1:
            # XGBoost's `subsample` needs no second parameter to take effect.
            params.setdefault("bagging_freq", 1)
        distribution: Any = self.value("distribution")
        family: str | Family = (
            build_family(upgrade_family(distribution))
            if isinstance(distribution, dict)
            else distribution
        )
        arguments = {
            name: self.value(name)
            for name in ("booster_params", "cv", "calibration", "bounds", "average")
        }
        arguments |= {"distribution": family, "random_state": None, "verbose": "auto"}
        config = replace(backend.read_params(params), missing=float(missing))
        settings = read_settings(config, **arguments)
        refuse_given_mean(settings)
        return settings, {"estimator": backend.make_estimator(config), **arguments}

    def _fit(self, dataset: DataFrame) -> SparkSNGBMRegressorModel:
        settings, arguments = self._settings()
        workers = self.value("num_workers")
        check_slots(dataset.sparkSession, workers)
        check_gpus(dataset.sparkSession, workers, settings)
        rows = self._row_columns(dataset, settings.family)
        training = dataset.where(~rows["validation"]) if "validation" in rows else dataset
        schema = read_schema(training, self, settings.config)
        eval_names = [f"{BACKENDS[settings.config.backend].EVAL_PREFIX}0"] * ("validation" in rows)
        task = Task(Job(schema, settings, arguments, eval_names, workers), list(rows))
        features = feature_columns(dataset, self, schema.wide_floats)
        selected = dataset.select(*features, *(value.alias(name) for name, value in rows.items()))
        # Always: a barrier fails after a union or coalesce, and sorted rows must be mixed.
        spread = selected.repartition(workers, "id")
        result = spread.mapInArrow(task.run, RESULT_SCHEMA, barrier=workers > 1).collect()
        outcome = Outcome(join_chunks(result), json.loads(result[0].warnings))
        outcome.announce()
        model = SparkSNGBMRegressorModel()._resetUid(self.uid)
        model.model_bytes = outcome.model
        return self._copyValues(model)

    def _row_columns(self, frame: DataFrame, family: Family) -> dict[str, Any]:
        rows = {"id": F.monotonically_increasing_id(), "label": number(frame, self.getLabelCol())}
        for name, param in (("weight", "weightCol"), ("censoring", "censoring_col")):
            if self.value(param):
                rows[name] = number(frame, self.value(param))
        rows |= {f"offset_{n}": v for n, v in offset_columns(frame, self, family).items()}
        if name := self.value("group_col"):
            rows["group"] = F.xxhash64(column(frame, name))
        if name := self.value("validationIndicatorCol"):
            rows["validation"] = F.coalesce(number(frame, name) != 0, F.lit(False))
        return rows
