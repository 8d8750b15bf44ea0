"""The fitted Spark model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
from pyspark.ml import Model
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from .._arrays import Array
from .._estimators.fitted import from_model
from .._estimators.mixin import as_levels
from .._estimators.regressor import SNGBMRegressor
from .._model.file import from_bytes
from .columns import feature_columns, number, offset_columns, to_matrix
from .params import SNGBMParams
from .persistence import Persistent
from .resources import task_threads

RESULT = "__sngbm_result"
RESULT_TYPE = "mean double, std double, quantiles array<double>, nll double"


class SparkSNGBMRegressorModel(Model, SNGBMParams, Persistent):
    """A fitted model, from `SparkSNGBMRegressor.fit` or `load`.

    Its `transform` adds the columns ``prediction`` and ``prediction_std``, and with `quantiles`
    the array column ``prediction_quantiles``.
    """

    def to_local(self) -> SNGBMRegressor:
        """The same model as a fitted SNGBMRegressor, which needs no Spark.

        Returns
        -------
        SNGBMRegressor
            The fitted model.
        """
        if self.model_bytes is None:
            raise ValueError("This model is empty. Get one from fit or load.")
        return from_model(*from_bytes(self.model_bytes, "The Spark model"))

    def get_booster(self, name: str = "mu") -> Any:
        """Export a native booster whose ordinary `predict` gives one parameter.

        Parameters
        ----------
        name : str, default "mu"
            One of the family's parameters, or "rank" where calibration added that booster.

        Returns
        -------
        xgboost.Booster or lightgbm.Booster
            A new booster, with the steps, the start value and the calibration of its
            parameter inside.
        """
        return self.to_local().get_booster(name)

    def feature_importance(self, parameter: str = "mu", kind: str = "gain") -> Array:
        """Measure how much one booster uses each feature.

        Parameters
        ----------
        parameter : str, default "mu"
            The booster. "psi" shows what drives the spread.
        kind : "gain", "weight" or "total_gain", default "gain"
            A split's average gain, the number of splits, or their product.

        Returns
        -------
        ndarray of shape (features,)
            In the order of the training columns.
        """
        return self.to_local().feature_importance(parameter, kind)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        model, prediction = self.to_local().model_, self.getPredictionCol()
        offsets = list(columns := offset_columns(dataset, self, model.family))
        inputs = feature_columns(dataset, self, model.schema.wide_floats)
        inputs += [column.alias(f"offset_{name}") for name, column in columns.items()]
        outputs = {prediction: "mean", f"{prediction}_std": "std"}
        if levels := list(self.value("quantiles") or []):
            outputs[f"{prediction}_quantiles"] = "quantiles"
        if self.value("nll_col") and self.getLabelCol() in dataset.columns:
            inputs.append(number(dataset, self.getLabelCol()).alias("label"))
            if self.value("censoring_col") in dataset.columns:
                inputs.append(number(dataset, self.value("censoring_col")).alias("censoring"))
            outputs[self.value("nll_col")] = "nll"
        data, family, level_column = self.model_bytes, model.family, as_levels(levels)[:, None]

        def predict(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            assert data is not None
            # The family travels by value, so that one defined in a notebook is known here too.
            local = from_bytes(data)[0]
            calibration = replace(local.calibration, family=family)
            local = replace(local, calibration=calibration, threads=task_threads())
            for parameter in local.parameters.values():
                parameter.forest.use_threads(task_threads())
            for batch in batches:
                given = {name: batch[f"offset_{name}"].to_numpy(float) for name in offsets}
                matrix = to_matrix(batch, local.schema)
                dist = local.distribution(matrix, given)
                mean = local.forecast(matrix, given)
                quantiles = dist.ppf(level_column).T.tolist() if levels else None
                nll = (
                    -dist.log_likelihood(batch["label"], batch.get("censoring"))
                    if "label" in batch
                    else 0.0
                )
                yield pd.DataFrame(
                    {"mean": mean, "std": dist.std(), "quantiles": quantiles, "nll": nll}
                )

        udf = F.pandas_udf(predict, RESULT_TYPE)  # type: ignore[call-overload]
        scored = dataset.withColumn(RESULT, udf(F.struct(*inputs)))
        added = {name: F.col(RESULT)[field] for name, field in outputs.items()}
        return scored.withColumns(added).drop(RESULT)
