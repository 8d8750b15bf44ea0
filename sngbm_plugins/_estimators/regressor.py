"""The scikit-learn estimator."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import xgboost as xgb
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, Raw
from .._backends import BACKENDS, backend_of
from .._backends.xgboost.matrices import unpack
from .._calibration.fit import Request, calibrate_on
from .._calibration.support import learn_support
from .._collective import ALONE
from .._data.fingerprint import seen_rows_message
from .._data.frames import encode
from .._data.targets import check_targets, read_offsets, read_targets
from .._distributions.predictive import Predictive
from .._model.file import read_model, write_model
from .._model.model import Model
from .._training.given import frozen_forecast
from .._training.resume import Earlier
from .._training.settings import AUTOMATIC, Settings, read_settings
from ..families import Family
from .fit_arguments import one_name_each, read_groups
from .frozen import frozen_config
from .local_fit import fit_local
from .mixin import DistributionMixin


class SNGBMRegressor(DistributionMixin, RegressorMixin, BaseEstimator):
    """A predictive distribution from the XGBoost or LightGBM config that you already have.

    Parameters
    ----------
    estimator : XGBRegressor, LGBMRegressor or None
        Read as a config and never changed. It configures the booster for mu. None is an XGBoost
        config that picks its own number of rounds.
    distribution : str or Family
        "normal", "lognormal" (fits ln y, answers in the units of y), or another family.
    booster_params : dict, optional
        Overrides for one booster, such as ``{"psi": {"max_depth": 3}}``.
    cv : "auto", "off", int, float, splitter or list of index pairs
        Where unseen errors come from: folds, a share held out, or your own splits. "off" is the
        published algorithm, which is overconfident unless an eval set calibrates it.
    calibration : "shape", "scale" or None
        Fit the scale and the shape of the errors, the scale alone, or neither.
    random_state : int, optional
        None takes the estimator's seed, else 0.
    verbose : "auto" or bool
        "auto" shows a progress bar on a long fit in a terminal or notebook.
    """

    model_: Model

    def __init__(
        self,
        estimator: Any = None,
        *,
        distribution: str | Family = "normal",
        booster_params: Mapping[str, Mapping[str, Any]] | None = None,
        cv: Any = "auto",
        calibration: str | None = "auto",
        bounds: Any = "auto",
        average: str | bool = "auto",
        random_state: Any = None,
        verbose: str | bool = "auto",
    ) -> None:
        self.estimator = estimator
        self.distribution = distribution
        self.booster_params = booster_params
        self.cv = cv
        self.calibration = calibration
        self.bounds = bounds
        self.average = average
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        eval_set: Any = None,
        base_margin: Any = None,
        censoring: Any = None,
        eval_X: Any = None,
        eval_y: Any = None,
        **fit_args: Any,
    ) -> Self:
        """Fit all boosters in lockstep, then calibrate.

        Rows that share a `groups` value stay on one side of every split. `base_margin` is mu's
        offset, or a dict of offsets by parameter. `censoring` is -1, 0 or 1 for "at most",
        "exactly" and "at least" y. `fit_args` are the wrapped estimator's other fit arguments.
        """
        settings = self._settings(fit_args)
        fit_args |= {
            "sample_weight": sample_weight,
            "groups": groups,
            "eval_set": eval_set,
            "base_margin": base_margin,
            "censoring": censoring,
            "eval_X": eval_X,
            "eval_y": eval_y,
        }
        fit_args = one_name_each(fit_args)
        if "xgb_model" in fit_args:
            fit_args["xgb_model"] = _as_earlier(fit_args["xgb_model"], settings)
        # The one assignment, so a fit that fails leaves an earlier model whole.
        self.model_ = fit_local(X, y, self.estimator, settings, fit_args)
        return self

    def _settings(self, fit_args: dict[str, Any]) -> Settings:
        if self.estimator is None:
            config = AUTOMATIC
        elif isinstance(self.estimator, FrozenEstimator):
            config = frozen_config(self.estimator.estimator)
        else:
            config = backend_of(self.estimator).read_estimator(self.estimator, fit_args)
        return read_settings(config, **self._arguments())

    def _arguments(self) -> dict[str, Any]:
        names = (
            "distribution",
            "booster_params",
            "cv",
            "calibration",
            "bounds",
            "average",
            "random_state",
            "verbose",
        )
        return {name: getattr(self, name) for name in names}

    def calibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        base_margin: Any = None,
        censoring: Any = None,
    ) -> Self:
        """Refit the calibration on newer rows, which the model must not have been trained on."""
        settings = self._settings({})
        model, matrix = self._model, self._encode(X)
        targets = read_targets(
            y, model.family, matrix.shape[0], sample_weight, base_margin, censoring
        )
        check_targets(targets, model.family)
        model.check_offsets(targets.offsets)
        counted = targets.weight > 0
        if seen := max((f.seen(matrix, targets.y, counted) for f in model.fingerprints), default=0):
            raise ValueError(seen_rows_message(seen, int(counted.sum())))
        if model.given:
            frozen_forecast(model.forecaster, matrix[counted], targets.take(counted))
        mode = self.calibration or "auto"
        support = learn_support(targets, self.bounds, mode, ALONE)
        calibration = calibrate_on(
            lambda rows: model.outputs(matrix[rows], targets.take(rows).offsets)[0],
            targets.without_offset("mu") if model.given else targets,
            read_groups(groups, len(targets)),
            Request(model.family, mode, support, settings.monotone),
        )
        parameters = {name: model.parameters[name] for name in calibration.boosters}
        self.model_ = replace(model, calibration=calibration, parameters=parameters)
        return self

    def predict_dist(self, X: Any, *, base_margin: Any = None) -> Predictive:
        """The predictive distribution of each row."""
        return self._model.distribution(*self._inputs(X, base_margin))

    def _forecast(self, X: Any, base_margin: Any) -> Array | None:
        return self._model.forecast(*self._inputs(X, base_margin)) if self._model.given else None

    def set_params(self, **params: Any) -> Self:
        """Set the constructor's arguments, or the wrapped estimator's as ``estimator__name``."""
        nested = [name for name in params if name.startswith("estimator__")]
        if nested and params.get("estimator", self.estimator) is None:
            raise ValueError(
                f"{nested[0]} needs an estimator to set it on, but estimator=None picks its own "
                "config. Pass one to tune, as in SNGBMRegressor(XGBRegressor())."
            )
        return super().set_params(**params)

    def _inputs(self, X: Any, base_margin: Any) -> tuple[Any, Raw]:
        if isinstance(X, xgb.DMatrix):
            X, own_margin = unpack(X, self._model.schema)
            base_margin = own_margin if base_margin is None else base_margin
        matrix = self._encode(X)
        return matrix, read_offsets(base_margin, self._model.family, matrix.shape[0])

    def score(self, X: Any, y: Any, sample_weight: Any = None, base_margin: Any = None) -> float:
        """R^2 of the mean. `metrics.nll_scorer` judges the whole distribution."""
        mean = self.predict(X, base_margin=base_margin)
        return float(r2_score(y, mean, sample_weight=sample_weight))

    def get_booster(self, name: str = "mu") -> Any:
        """A new native booster whose ordinary `predict` gives this parameter."""
        return self._model.export(name)

    def feature_importance(self, parameter: str = "mu", kind: str = "gain") -> Array:
        """By feature: its splits' average "gain", their number ("weight") or "total_gain"."""
        return self._model.importance(parameter, kind)

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, that `load_model` reads."""
        write_model(path, self._model, {"estimator": self.estimator, **self._arguments()})

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _encode(self, X: Any) -> Any:
        return encode(X, self._model.schema, type(self).__name__)

    @property
    def n_features_in_(self) -> int:
        return len(self._model.schema.columns)

    @property
    def feature_names_in_(self) -> Array:
        if not self._model.schema.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self._model.schema.names, dtype=object)

    @property
    def categories_(self) -> dict[str, list[Any]]:
        """The categories seen in training, by column, in the order of their codes."""
        return BACKENDS[self._model.backend].served_categories(self._model.schema)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the first parameter's total gain."""
        gains = self.feature_importance(self._model.family.parameters[0], "total_gain")
        return gains / (gains.sum() or 1)

    @property
    def family_(self) -> Family:
        """The family, with whatever calibration fitted in it."""
        return self._model.family

    @property
    def error_shape_(self) -> Any:
        """The fitted distribution of (y - mu) / sigma, with mean 0 and variance 1."""
        if self._model.given:
            raise AttributeError(
                "Calibration corrects a given mean outside its booster, so no error shape "
                "describes this model. Serve it with export.to_onnx or export.to_folder."
            )
        return self._model.calibration.error_shape

    @property
    def best_iteration(self) -> int:
        """The last round in the model, counting from 0."""
        return self._model.rounds - 1

    @property
    def best_score(self) -> float | None:
        """The watched score at `best_iteration`, or None without early stopping."""
        return self._model.best_score

    @property
    def evals_result_(self) -> dict[str, dict[str, list[float]]]:
        """Each round's scores, by eval set and metric."""
        return self._model.history

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


def _as_earlier(earlier: Any, settings: Settings) -> Earlier:
    earlier = load_model(earlier) if isinstance(earlier, str | os.PathLike) else earlier
    if not isinstance(earlier, SNGBMRegressor):
        raise TypeError(
            "xgb_model and init_model take a fitted SNGBMRegressor or its file. A plain booster "
            "has seen its rows, so errors on them would make the intervals too narrow; on new "
            "rows, pass its predictions as base_margin."
        )
    model = earlier._model
    if model.given or settings.config.by_backend:
        raise ValueError(
            "xgb_model and init_model need a mean that is trained in lockstep, both times."
        )
    was, now = (model.backend, model.family.name), (settings.config.backend, settings.family.name)
    if was != now:
        raise ValueError(f"A model of {was} cannot be continued as {now}.")
    return Earlier(model, earlier._settings({}).config)


def as_local(model: Any) -> SNGBMRegressor:
    """A fitted SNGBMRegressor, from one or from its Spark or Dask twin."""
    local = model.to_local() if hasattr(model, "to_local") else model
    if not isinstance(local, SNGBMRegressor):
        raise TypeError(f"Expected a fitted SN-GBM model, not {type(model).__name__}.")
    check_is_fitted(local)
    return local


def from_model(model: Model, arguments: Mapping[str, Any]) -> SNGBMRegressor:
    """A fitted estimator around a model that was trained or stored elsewhere."""
    regressor = SNGBMRegressor(**arguments)
    regressor.model_ = model
    return regressor


def load_model(path: str | os.PathLike[str]) -> SNGBMRegressor:
    """Open a file that `save_model` wrote. It holds no pickle, and nothing in it is run."""
    return from_model(*read_model(path))
