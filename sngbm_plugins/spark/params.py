"""The Params that the estimator and its model share, under SparkXGBRegressor's names."""

from typing import Any, Self

import numpy as np
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasValidationIndicatorCol,
    HasWeightCol,
)

from .._backends import BACKENDS
from .._backends.config import Refusal, Scope
from .._model.description import describe_family
from ..families import Family

SPARK_NAMES = {
    "features_col": "featuresCol",
    "label_col": "labelCol",
    "prediction_col": "predictionCol",
    "weight_col": "weightCol",
    "validation_indicator_col": "validationIndicatorCol",
}
_THREADS = Refusal("each worker uses spark.task.cpus threads")
REFUSED = {
    "pred_contrib_col": Refusal("use explain.contributions on to_local()"),
    "qid_col": Refusal("it belongs to ranking; group_col keeps groups together"),
    "enable_sparse_data_optim": Refusal("vectors are read as dense", (False,)),
    "launch_tracker_on_driver": Refusal("the tracker runs in the first task", (False,)),
    "coll_cfg": Refusal("the tracker runs in the first task, on a free port"),
    "xgb_model": Refusal("continued training needs SNGBMRegressor.fit"),
    "callbacks": Refusal("they would run on each worker apart"),
    "iteration_range": Refusal("prediction uses the whole model"),
    "use_gpu": Refusal("use device='cuda'", (False,)),
    "n_jobs": _THREADS,
    "nthread": _THREADS,
    "num_threads": _THREADS,
}
# Rows are always shuffled over the workers, and executors have no terminal.
WITHOUT_EFFECT = ("force_repartition", "repartition_random_shuffle", "verbose")
BOOSTER_PARAMS = sorted(
    {
        name
        for backend in BACKENDS.values()
        for name, scope in backend.RULES.scope.items()
        if scope not in (Scope.LOOP, Scope.INERT)
    }
    | {"n_estimators", "objective", "base_score", "random_state", "missing", "eval_metric"}
    | {"early_stopping_rounds", "feature_types", "feature_weights", "tree_method"}
    | {"min_child_samples", "min_split_gain", "subsample_freq"}
)


def _storable(value: Any) -> Any:
    if isinstance(value, Family):
        return describe_family(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _param(name: str, doc: str) -> Param[Any]:
    return Param(Params._dummy(), name, doc, _storable)


class SNGBMParams(
    HasFeaturesCol, HasLabelCol, HasPredictionCol, HasWeightCol, HasValidationIndicatorCol
):
    features_cols = _param("features_cols", "Feature columns, in place of one vector column.")
    feature_names = _param("feature_names", "Names for the entries of a vector column.")
    base_margin_col = _param("base_margin_col", "mu's offset column, or a dict by parameter.")
    exposure_col = _param("exposure_col", "What each row's mean is proportional to.")
    group_col = _param("group_col", "Rows with one value stay on one side of every split.")
    censoring_col = _param("censoring_col", "-1, 0 or 1 for at most, exactly, at least the label.")
    nll_col = _param("nll_col", "Output column for each labelled row's negative log-likelihood.")
    quantiles = _param("quantiles", "The levels for the output column prediction_quantiles.")
    num_workers = _param("num_workers", "The number of tasks that train together.")
    backend = _param("backend", "'xgboost' or 'lightgbm'.")
    distribution = _param("distribution", "The family's name, or a Family.")
    booster_params = _param("booster_params", "Overrides for one booster, by parameter.")
    cv = _param("cv", "'auto', 'off', a number of folds or a share to hold out.")
    calibration = _param("calibration", "'auto', 'monotone', 'shape', 'scale' or None.")
    bounds = _param("bounds", "'auto', None, or the label's lowest and highest possible values.")
    average = _param("average", "Whether to average the folds' boosters into the mean.")
    other_params = _param("other_params", "Backend parameters that have no Param of their own.")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            num_workers=1,
            backend="xgboost",
            distribution="normal",
            cv="auto",
            calibration="auto",
            bounds="auto",
            average="auto",
        )

    def setParams(self, **arguments: Any) -> Self:
        """Set Params by the constructor's keyword names.

        Parameters
        ----------
        **arguments
            The new values.

        Returns
        -------
        self
            This object.
        """
        for name, value in arguments.items():
            if name in REFUSED:
                if value is not None and value not in REFUSED[name].harmless:
                    raise ValueError(f"{name} is not supported: {REFUSED[name].reason}.")
            elif name == "features_col":
                is_vector = isinstance(value, str)
                self._set(features_cols=None if is_vector else list(value))
                self._set(featuresCol=value if is_vector else "features")
            elif name in SPARK_NAMES and value is None:
                self.clear(self.getParam(SPARK_NAMES[name]))
            elif self.hasParam(SPARK_NAMES.get(name, name)):
                self._set(**{SPARK_NAMES.get(name, name): value})
            elif name not in WITHOUT_EFFECT:
                self._set(other_params={**(self.value("other_params") or {}), name: value})
        return self

    def value(self, name: str) -> Any:
        """A Param's value, or None if it has none."""
        return self.getOrDefault(name) if self.isDefined(name) else None


for _name in BOOSTER_PARAMS:
    setattr(SNGBMParams, _name, _param(_name, f"The backend's parameter {_name}."))
