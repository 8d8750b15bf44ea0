"""The scikit-learn estimator."""

import inspect
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, Raw
from .._backends import BACKENDS, backend_of
from .._backends.xgboost.matrices import unpack
from .._data.frames import encode
from .._data.targets import check_targets, read_offsets, read_targets
from .._distributions.predictive import Predictive
from .._model.file import read_model, write_model
from .._model.model import Model
from .._risk.dependence import Dependence
from .._training.resume import Earlier
from .._training.settings import AUTOMATIC, Settings, read_settings
from ..families import Family
from .fit_arguments import one_name_each, read_groups
from .frozen import frozen_config, frozen_parts, refuse_steps, through_steps
from .local_fit import fit_local
from .mixin import DistributionMixin
from .recalibration import recalibrated, refuse_seen_rows


class SNGBMRegressor(DistributionMixin, RegressorMixin, BaseEstimator):
    """A predictive distribution from the XGBoost or LightGBM config that you already have.

    One native booster learns the mean mu, and another the log of the spread, psi = log sigma, from
    errors on rows that the mean has not seen. The same errors then calibrate the distribution.

    Parameters
    ----------
    estimator : XGBRegressor, LGBMRegressor, FrozenEstimator or None, default None
        The config of the booster for the mean, which is never changed. A
        `FrozenEstimator` around a fitted model, a Pipeline that ends in one, or a bare booster
        keeps that model as the mean.
        None is an XGBoost config that picks its own number of rounds.
    distribution : str or Family, default "normal"
        "normal", "lognormal", "zero_inflated_lognormal", "student_t", "laplace", "gamma",
        "negative_binomial", "poisson", or an instance from `families`.
    booster_params : dict, optional
        Overrides for one booster, such as ``{"psi": {"max_depth": 3}}``.
    cv : "auto", "off", int, float, splitter or list of index pairs, default "auto"
        Where unseen errors come from: folds, a share held out, or your own splits. "off"
        is the published algorithm, which is overconfident unless an eval set calibrates
        it.
    calibration : "auto", "monotone", "shape", "scale" or None, default "auto"
        What is fitted on unseen rows. "scale" corrects the spread. "shape" adds one error shape
        for all rows. "auto" adds bounds, point masses and a shape that varies by row, where the
        data calls for them. Under "monotone", every quantile follows mu's monotone constraints.
    bounds : "auto", pair or None, default "auto"
        The lowest and highest possible outcomes, with None for an open side. "auto"
        learns them from y under ``calibration="auto"``.
    average : "auto" or bool, default "auto"
        Whether the folds' boosters are averaged into the mean, which is a little more
        accurate and several times as large. "auto" averages only when `estimator` is
        None.
    random_state : int, optional
        None takes the estimator's seed, else 0.
    verbose : "auto" or bool, default "auto"
        "auto" shows a progress bar on a long fit in a terminal or notebook.

    Attributes
    ----------
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    categories_ : dict of lists
        Each categorical column's values, in the order of the exported boosters' codes.
    feature_importances_ : ndarray
        Each feature's share of mu's total gain.
    family_ : Family
        The fitted family.
    error_shape_ : distribution
        The distribution of (y - mu) / sigma, where one describes the whole model.
    best_iteration : int
        The last round in the model, counting from 0.
    best_score : float or None
        The watched score at that round, with early stopping.
    evals_result_ : dict
        Each round's scores, by eval set and metric.

    Examples
    --------
    >>> import numpy as np
    >>> from xgboost import XGBRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2_000, 2))
    >>> y = rng.normal(X[:, 0], 0.1 + X[:, 1])
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=20, max_depth=2)).fit(X, y)
    >>> calm, noisy = model.predict_dist([[0.5, 0.1], [0.5, 0.9]]).std()
    >>> bool(noisy > 2 * calm)
    True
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
        exposure: Any = None,
        eval_X: Any = None,
        eval_y: Any = None,
        **fit_args: Any,
    ) -> Self:
        """Train the boosters, then calibrate. A fit that fails leaves an earlier model whole.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        y : array-like of shape (n,)
            The outcomes.
        sample_weight : array-like of shape (n,), optional
            The rows' weights. A row of weight 0 is left out.
        groups : array-like of shape (n,), optional
            Each row's entity, such as its firm. Rows of one entity stay on one side of every
            split.
        eval_set : list of (X, y), optional
            Rows that are scored each round. The last set decides early stopping.
        base_margin : array-like of shape (n,) or dict, optional
            The offset of mu, or offsets by parameter, on the scale of the boosters' outputs.
        censoring : array-like of shape (n,), optional
            -1, 0 or 1 where the true outcome is at most, exactly or at least y.
        exposure : array-like of shape (n,), optional
            What each row's mean is proportional to, such as the years that a policy ran. Eval sets
            take theirs as `exposure_eval_set`.
        eval_X, eval_y : array-like, optional
            One eval set, in the form that a `Pipeline` can route and transform.
        **fit_args
            The wrapped estimator's other fit arguments, such as `xgb_model` or `callbacks`.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings = self._settings(fit_args)
        fit_args |= {
            "sample_weight": sample_weight,
            "groups": groups,
            "eval_set": eval_set,
            "base_margin": base_margin,
            "censoring": censoring,
            "exposure": exposure,
            "eval_X": eval_X,
            "eval_y": eval_y,
        }
        fit_args = one_name_each(fit_args)
        if "xgb_model" in fit_args:
            fit_args["xgb_model"] = _as_earlier(fit_args["xgb_model"])
        # The one assignment, so a fit that fails leaves an earlier model whole.
        self.model_ = fit_local(X, y, self.estimator, settings, fit_args)
        return self

    def _settings(self, fit_args: dict[str, Any]) -> Settings:
        if self.estimator is None:
            config = AUTOMATIC
        elif isinstance(self.estimator, FrozenEstimator):
            config = frozen_config(frozen_parts(self.estimator)[1])
        else:
            config = backend_of(self.estimator).read_estimator(self.estimator, fit_args)
        return read_settings(config, **self._arguments())

    def _arguments(self) -> dict[str, Any]:
        """All but the estimator. A subclass may have more of its own."""
        names = list(inspect.signature(SNGBMRegressor).parameters)[1:]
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
        exposure: Any = None,
        period: Any = None,
        dependence: Dependence | None = None,
    ) -> Self:
        """Update the level, spread and shape on newer rows. The trees stay as they are.

        The earlier fit is the prior, so a few rows change little, and many correct a real drift.
        The rows of one period share a shock, which looks like a drift too. With `period` or
        `dependence`, the model remembers each period, and moves only once a shift has lasted.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        y : array-like of shape (n,)
            The outcomes.
        sample_weight : array-like of shape (n,), optional
            The rows' weights. A row of weight 0 is left out.
        groups : array-like of shape (n,), optional
            Each row's entity, such as its firm. Rows of one entity stay on one side of every
            split.
        base_margin : array-like of shape (n,) or dict, optional
            The offsets, which a model that was fitted with them needs. 0 means none.
        exposure : array-like of shape (n,), optional
            Each row's exposure, which a model that was fitted with one needs.
        censoring : array-like of shape (n,), optional
            -1, 0 or 1 where the true outcome is at most, exactly or at least y.
        period : array-like of shape (n,), optional
            Each row's period. Those that an earlier call took in are passed over. With a
            `dependence` alone, all rows are of one new period.
        dependence : Dependence, optional
            From `portfolio.fit_dependence`: how large an ordinary shock is. Without it, six or more
            periods must show that.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If the mean was trained on some of these rows.
        """
        settings = self._settings({})
        model, matrix = self._model, self._encode(X)
        targets = read_targets(
            y, model.family, matrix.shape[0], sample_weight, base_margin, censoring, exposure
        )
        check_targets(targets, model.family)
        model.check_offsets(targets.offsets)
        refuse_seen_rows(model, matrix, targets)
        self.model_ = recalibrated(
            model, settings, matrix, targets, read_groups(groups, len(targets)), period, dependence
        )
        return self

    def unfamiliar(self, X: Any) -> pd.DataFrame:
        """Find the values that training did not prepare the model for.

        They are a blank in a column that had few or none, a new category, and a number that lies
        over a tenth of its column's range outside it. Such a row's distribution is wider, by as
        much as those columns could change it.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.

        Returns
        -------
        pandas.DataFrame of bool, of shape (n, features)
            ``.any(axis=1)`` gives the rows to review.
        """
        if (familiar := self._model.familiar) is None:
            raise ValueError(
                "This model has no record of its columns, as it was fitted on a sparse or native "
                "matrix, or before release 0.3.0. Fit it on a frame or an array."
            )
        cells = familiar.cells(self._model.dense(self._encode(X)))
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(cells, index, self._model.schema.names)

    def predict_dist(self, X: Any, *, base_margin: Any = None, exposure: Any = None) -> Predictive:
        """Predict each row's distribution.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        base_margin : array-like of shape (n,) or dict, optional
            The offsets, which a model that was fitted with them needs. 0 means none.
        exposure : array-like of shape (n,), optional
            Each row's exposure, which a model that was fitted with one needs.

        Returns
        -------
        Predictive
            One object for all rows, in the units of y.
        """
        return self._model.distribution(*self._inputs(X, base_margin, exposure))

    def _forecast(self, X: Any, base_margin: Any, exposure: Any) -> Array:
        return self._model.forecast(*self._inputs(X, base_margin, exposure))

    def set_params(self, **params: Any) -> Self:
        """Set the constructor's arguments, or the wrapped estimator's as ``estimator__name``.

        Parameters
        ----------
        **params
            The new values.

        Returns
        -------
        self
            This estimator.
        """
        nested = [name for name in params if name.startswith("estimator__")]
        if nested and params.get("estimator", self.estimator) is None:
            raise ValueError(
                f"{nested[0]} needs an estimator to set it on, but estimator=None picks its own "
                "config. Pass one to tune, as in SNGBMRegressor(XGBRegressor())."
            )
        return super().set_params(**params)

    def _inputs(self, X: Any, base_margin: Any, exposure: Any) -> tuple[Any, Raw]:
        if isinstance(X, xgb.DMatrix):
            X, own_margin = unpack(X, self._model.schema)
            base_margin = own_margin if base_margin is None else base_margin
        matrix = self._encode(X)
        return matrix, read_offsets(base_margin, self._model.family, matrix.shape[0], exposure)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        base_margin: Any = None,
        exposure: Any = None,
    ) -> float:
        """Score `predict`. To judge the whole distribution, use `metrics.nll_scorer`.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        y : array-like of shape (n,)
            The outcomes.
        sample_weight : array-like of shape (n,), optional
            The rows' weights. A row of weight 0 is left out.
        base_margin : array-like of shape (n,) or dict, optional
            The offsets, which a model that was fitted with them needs. 0 means none.
        exposure : array-like of shape (n,), optional
            Each row's exposure, which a model that was fitted with one needs.

        Returns
        -------
        float
            R^2, as in scikit-learn.
        """
        mean = self.predict(X, base_margin=base_margin, exposure=exposure)
        return float(r2_score(y, mean, sample_weight=sample_weight))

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
        return self._model.export(name)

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
        return self._model.importance(parameter, kind)

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `load_model` reads, in this and every later release.

        Parameters
        ----------
        path : str or path-like
            The file. An earlier one is replaced only by a whole new one.
        """
        refuse_steps(self.estimator)
        write_model(path, self._model, {"estimator": self.estimator, **self._arguments()})

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _encode(self, X: Any) -> Any:
        return encode(through_steps(self.estimator, X), self._model.schema, type(self).__name__)

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        steps = frozen_parts(self.estimator)[0]
        return getattr(steps, "n_features_in_", len(self._model.schema.columns))

    @property
    def feature_names_in_(self) -> Array:
        """The features' names, if X had any."""
        if (steps := frozen_parts(self.estimator)[0]) is not None:
            return steps.feature_names_in_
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
        if self._model.exposure:
            raise AttributeError("With an exposure, no one error shape describes the model.")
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


def _as_earlier(earlier: Any) -> Earlier:
    """Read the argument `xgb_model`."""
    if isinstance(earlier, str | os.PathLike):
        model, arguments = read_model(earlier)
        return Earlier(model, SNGBMRegressor(**arguments)._settings({}).config)
    if isinstance(earlier, SNGBMRegressor):
        return Earlier(earlier._model, earlier._settings({}).config)
    raise TypeError(
        "xgb_model and init_model take a fitted SNGBMRegressor or its file. A plain booster has "
        "seen its rows, so errors on them would make the intervals too narrow; on new rows, pass "
        "its predictions as base_margin."
    )
