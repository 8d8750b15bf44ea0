"""A distribution from any regressor, by learning its errors on rows that it has not seen."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import ALL_ROWS, Array, Raw, Rows, take
from .._backends import ESTIMATORS, backend_of
from .._calibration.calibration import Calibration
from .._calibration.fit import Request
from .._calibration.unseen import Unseen
from .._calibration.update import Step
from .._collective import ALONE
from .._data.fingerprint import Fingerprint, refuse_seen
from .._data.frames import as_numbers, encode, row_count, take_rows
from .._data.repeats import copy_keys
from .._data.targets import EXPOSURE, Targets, check_targets, read_offsets, read_targets
from .._distributions.predictive import Predictive
from .._losses import make_loss
from .._losses.location_scale import MIN_SIGMA
from .._losses.outliers import winsorise
from .._model.exposure import Exposure, as_rates, check_exposure
from .._model.given_mean import ForecastScale, refuse_forecast_of_logs
from .._model.served import Served, calibrate, sizes
from .._risk.dependence import Dependence
from .._risk.news import News, follow
from .._training.settings import as_seed, calibration_request, check_calibration
from .._training.splits import Layout, Split, lay_out, out_of_fold
from .._training.user_splits import ONLY_COPIES, Pairs, is_off, read_cv
from ..families import Family, LogNormal, as_family
from ..families._location_scale import LocationScale
from .autolog import without_autolog
from .fit_arguments import read_groups
from .frozen import frozen_config, frozen_parts, frozen_schema, through_steps
from .mixin import DistributionMixin
from .own_rows import frozen_forecast

# An error model's prediction under this share of the mean squared error is not believed.
CREDIBLE_VARIANCE = 0.01


@dataclass(frozen=True)
class _Spread:
    """psi = level + the log of the error model's deviation. It sees errors of mean square 1."""

    model: Any
    floor: float
    level: float

    def relative(self, variance: Array) -> Array:
        return np.log(np.where(variance > CREDIBLE_VARIANCE, variance, self.floor)) / 2

    def psi(self, X: Any, rows: int) -> Array:
        if self.model is None:
            return np.full(rows, self.level)
        return self.level + self.relative(_predict(self.model, X))


class DistributionEstimator(DistributionMixin, RegressorMixin, MetaEstimatorMixin, BaseEstimator):
    """A predictive distribution around any scikit-learn regressor.

    Parameters
    ----------
    estimator : regressor
        Gives mu. Copies are fitted to get unseen errors, then one on all rows. A
        `FrozenEstimator` is used as it is; it must forecast y itself, and `fit` then
        takes rows that it has not seen.
    error_estimator : regressor, optional
        Learns the squared unseen errors, to give each row its own sigma. None gives one
        sigma.
    distribution : str or Family, default "normal"
        "normal", "lognormal", "student_t" or "laplace".
    cv, calibration, bounds, random_state
        As for `SNGBMRegressor`.

    Attributes
    ----------
    estimator_ : regressor
        The mean's model, fitted on all rows.
    error_estimator_ : regressor or None
        The fitted error model.
    error_shape_ : distribution
        The distribution of (y - mu) / sigma, where one describes the whole model.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = DistributionEstimator(LinearRegression(), LinearRegression()).fit(X, y)
    >>> calm, noisy = model.predict_dist([[0.5, 0.3], [0.5, 0.9]]).std()
    >>> bool(noisy > 1.5 * calm)
    True
    """

    def __init__(
        self,
        estimator: Any,
        error_estimator: Any = None,
        *,
        distribution: str | Family = "normal",
        cv: Any = "auto",
        calibration: str | None = "auto",
        bounds: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.error_estimator = error_estimator
        self.distribution = distribution
        self.cv = cv
        self.calibration = calibration
        self.bounds = bounds
        self.random_state = random_state

    @without_autolog()
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Fit the mean, learn the spread from its unseen errors, and calibrate.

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
        exposure : array-like of shape (n,), optional
            What each row's mean is proportional to, such as the years that a policy ran.

        Returns
        -------
        self
            The fitted estimator.
        """
        family = as_family(self.distribution)
        if not isinstance(family, LocationScale | LogNormal):
            raise ValueError(
                f"The {family.name} family is no mean with an error; use SNGBMRegressor."
            )
        if is_off(self.cv):
            raise ValueError("cv='off' leaves no unseen errors to learn from.")
        check_calibration(self.calibration, self.bounds, family)
        given = _read(family, X, y, sample_weight, exposure)
        exposed = None if exposure is None else Exposure.of(given, family, ALONE)
        read = exposed.for_boosting(given, family) if exposed else given
        loss, targets = make_loss(family, read, ALONE, robust=True)
        groups = read_groups(groups, len(targets))
        layout, fingerprint = self._split(X, given.y, targets, groups)
        targets = replace(targets, y=targets.y - targets.offsets.get("mu", 0.0))
        weight = None if sample_weight is None and (targets.weight == 1).all() else targets.weight
        scale = None
        if isinstance(self.estimator, FrozenEstimator):
            estimator, scale = self.estimator, ForecastScale.of(family, as_rates(given).y)
            mu = scale(_frozen_forecast(estimator, X, as_rates(given)))
        else:
            estimator = _fit(self.estimator, X, targets.y, weight, targets.weight > 0)
            mu = _cross_predict(self.estimator, X, targets.y, weight, layout.main)
        spread, psi = self._fit_spread(X, targets, weight, mu, layout, loss.unit)
        calibration = Calibration(family)
        if self.calibration is not None:
            request = self._request(given, family, exposed, scale)
            population = replace(read, weight=read.weight * layout.population)
            unseen = _unseen(population, layout.labels, mu, psi)
            calibration, exposed = calibrate(request, unseen, exposed)
        validate_data(self, X, skip_check_array=True)
        self.estimator_, self.calibration_, self.spread_ = estimator, calibration, spread
        self.forecast_scale_, self.exposure_, self.news_ = scale, exposed, News()
        # A frozen model has not learnt from these rows.
        self.fingerprints_ = (fingerprint,) if scale is None else ()
        return self

    def _split(self, X: Any, y: Array, targets: Targets, groups: Any) -> tuple[Layout, Fingerprint]:
        """The layout, and a record of the rows. y is as the user gave it."""
        cv, used, matrix = read_cv(self.cv, X, y, groups), targets.weight > 0, as_numbers(X)
        copies, seed = copy_keys(matrix, y, ALONE), as_seed(self.random_state)
        if isinstance(cv, Pairs) and copies is not None and cv.has_only_copies(copies):
            # No error, as scikit-learn's own checks of sample weights split their rows so.
            warnings.warn(f"{ONLY_COPIES} The intervals will be too narrow.", stacklevel=4)
            copies = None
        layout = lay_out(cv, targets, groups, copies, seed, int(used.sum()), ALONE, average=True)
        return layout, Fingerprint.of(matrix, y, used, copies, ALONE)

    def _request(
        self, targets: Targets, family: Family, exposure: Exposure | None, scale: Any
    ) -> Request:
        own = sizes(targets, exposure, family, self.bounds)
        request = calibration_request(own, family, self.calibration, self.bounds, ALONE)
        return replace(request, is_given=scale is not None)

    def _fit_spread(
        self, X: Any, targets: Targets, weight: Array | None, mu: Array, layout: Layout, unit: float
    ) -> tuple[_Spread, Array]:
        """The error model, and its psi on the rows that it has not seen."""
        unseen = np.isfinite(mu)
        squared = np.zeros(len(mu))
        squared[unseen] = winsorise((targets.y - mu)[unseen]) ** 2 + (MIN_SIGMA * unit) ** 2
        variance = np.average(squared[unseen], weights=targets.weight[unseen])
        level = float(np.log(variance) / 2)
        if self.error_estimator is None:
            return _Spread(None, 1.0, level), np.where(unseen, level, np.nan)
        squared /= variance
        predicted = _cross_predict(self.error_estimator, X, squared, weight, layout.spread)
        # Rows where it predicts next to nothing get the variance that such rows really had.
        doubted = predicted <= CREDIBLE_VARIANCE
        floor = (squared[doubted].sum() + CREDIBLE_VARIANCE) / (doubted.sum() + 1)
        spread = _Spread(_fit(self.error_estimator, X, squared, weight, unseen), floor, level)
        return spread, np.where(np.isnan(predicted), np.nan, level + spread.relative(predicted))

    def calibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        exposure: Any = None,
        period: Any = None,
        dependence: Dependence | None = None,
    ) -> Self:
        """Update the calibration on newer rows, which the model must not have been trained on.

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
        exposure : array-like of shape (n,), optional
            What each row's mean is proportional to, such as the years that a policy ran.
        period, dependence : optional
            As for `SNGBMRegressor.calibrate`: they tell an ordinary shock from a lasting shift.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If `fit` trained the mean on some of these rows.
        """
        check_is_fitted(self)
        family = self.calibration_.family
        targets = _read(family, X, y, sample_weight, exposure)
        outputs, groups = self._inputs(X, None, exposure)[0], read_groups(groups, len(targets))
        refuse_seen(self.fingerprints_, as_numbers(X), targets.y, targets.weight > 0)

        def distribution(rows: Rows) -> Predictive:
            served = Served(self.calibration_, self.exposure_)
            return served.in_blocks(take(outputs, rows), take(targets.offsets, rows))

        def update(rows: Rows, step: Step | None) -> Predictive:
            own = targets.take(rows)
            unseen = _unseen(own, None if groups is None else groups[rows], **take(outputs, rows))
            request = self._request(own, family, self.exposure_, self.forecast_scale_)
            self.calibration_ = Served(self.calibration_, self.exposure_).updated(
                request, unseen, step
            )
            return distribution(rows)

        if period is None and dependence is None:
            update(ALL_ROWS, None)
        else:
            self.news_ = follow(
                self.news_, distribution(ALL_ROWS), targets, period, dependence, update
            )
        return self

    def predict_dist(self, X: Any, *, base_margin: Any = None, exposure: Any = None) -> Predictive:
        """Predict each row's distribution.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        base_margin : None
            This estimator takes no offsets.
        exposure : array-like of shape (n,), optional
            Each row's exposure, which a model that was fitted with one needs.

        Returns
        -------
        Predictive
            One object for all rows, in the units of y.
        """
        inputs = self._inputs(X, base_margin, exposure)
        return Served(self.calibration_, self.exposure_).in_blocks(*inputs)

    def _inputs(self, X: Any, base_margin: Any, exposure: Any) -> tuple[Raw, Raw]:
        check_is_fitted(self)
        if base_margin is not None:
            raise ValueError("DistributionEstimator takes no base_margin.")
        forecast = _predict(self.estimator_, X)
        offsets = read_offsets(None, self.calibration_.family, len(forecast), exposure)
        check_exposure(offsets, self.exposure_ is not None)
        mu = forecast if self.forecast_scale_ is None else self.forecast_scale_(forecast)
        return {"mu": mu, "psi": self.spread_.psi(X, len(mu))}, offsets

    def _forecast(self, X: Any, base_margin: Any, exposure: Any) -> Array:
        outputs, offsets = self._inputs(X, base_margin, exposure)
        if self.forecast_scale_ is None:
            return Served(self.calibration_, self.exposure_).predict(outputs, offsets)
        forecast = self.estimator_.predict(X)
        return forecast * np.exp(offsets[EXPOSURE]) if offsets else forecast

    @property
    def error_estimator_(self) -> Any:
        """The fitted error model, or None."""
        check_is_fitted(self)
        return self.spread_.model

    @property
    def error_shape_(self) -> Any:
        """The fitted distribution of (y - mu) / sigma, with mean 0 and variance 1."""
        check_is_fitted(self)
        return self.calibration_.error_shape

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = [
            get_tags(e).input_tags for e in (self.estimator, self.error_estimator) if e is not None
        ]
        tags.input_tags.allow_nan = all(t.allow_nan for t in inner)
        tags.input_tags.sparse = all(t.sparse for t in inner)
        return tags


def _read(family: Family, X: Any, y: Any, weight: Any, exposure: Any) -> Targets:
    targets = read_targets(y, family, row_count(X), weight, exposure=exposure)
    check_targets(targets, family)
    return targets


def _unseen(targets: Targets, groups: Array | None, mu: Array, psi: Array) -> Unseen:
    """The rows on which psi is known."""
    outputs = {"mu": mu, "psi": psi}
    return Unseen.of(partial(take, outputs), targets, groups, np.isfinite(psi))


def _fit(estimator: Any, X: Any, y: Array, weight: Array | None, mask: Array) -> Any:
    rows = np.flatnonzero(mask)
    weighted = {} if weight is None else {"sample_weight": weight[rows]}
    return clone(estimator).fit(X if mask.all() else take_rows(X, rows), y[rows], **weighted)


def _predict(estimator: Any, X: Any) -> Array:
    return np.asarray(estimator.predict(X), dtype=float).ravel()


def _frozen_forecast(frozen: Any, X: Any, targets: Targets) -> Array:
    """The forecast, checked as far as the kind of model allows."""
    counted, model = targets.weight > 0, frozen_parts(frozen)[1]
    if isinstance(model, tuple(ESTIMATORS.values())):
        forecaster = backend_of(model).FORECASTER.of(model)
        rows = through_steps(frozen, X)
        matrix = encode(rows, frozen_schema(rows, forecaster, frozen_config(model)))
        frozen_forecast(forecaster, matrix[counted], targets.take(counted))
    forecast = _predict(frozen, X)
    refuse_forecast_of_logs(forecast[counted], targets.y[counted])
    return forecast


def _cross_predict(
    estimator: Any, X: Any, y: Array, weight: Array | None, splits: list[Split]
) -> Array:
    """Predictions from copies that are blind to the row, and NaN where there is none."""

    def predict(train: Array, rows: Array) -> Array:
        return _predict(_fit(estimator, X, y, weight, train), take_rows(X, np.flatnonzero(rows)))

    return out_of_fold(splits, predict)[0]
