"""Score a model's distributions inside scikit-learn's wrappers and searches."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from .._arrays import Array
from .._calibration.calibration import works_on_logs
from .._calibration.knots import BEYOND
from .._distributions.predictive import Predictive
from .._distributions.transformed import TransformedPredictive


def unwrapped(estimator: Any, X: Any) -> tuple[Any, Any, list[Any]]:
    """The model inside scikit-learn's wrappers, its features, and the target's transformers."""
    if isinstance(estimator, FrozenEstimator):
        return unwrapped(estimator.estimator, X)
    if isinstance(estimator, Pipeline):
        return unwrapped(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    if hasattr(estimator, "best_estimator_"):
        return unwrapped(estimator.best_estimator_, X)
    if isinstance(estimator, RFE):
        return unwrapped(estimator.estimator_, estimator.transform(X))
    if isinstance(estimator, TransformedTargetRegressor):
        model, X, transformers = unwrapped(estimator.regressor_, X)
        return model, X, [*transformers, estimator.transformer_]
    if not hasattr(estimator, "predict_dist"):
        raise TypeError(
            f"{type(estimator).__name__} gives no distribution. One can come through a Pipeline, a "
            "fitted search, RFE, FrozenEstimator or TransformedTargetRegressor."
        )
    return estimator, X, []


def in_units_of_y(model: Any, X: Any, transformers: list[Any], **arguments: Any) -> Predictive:
    """The model's distribution, taken back through the target's transformers."""
    dist: Predictive = model.predict_dist(X, **arguments)
    if not transformers:
        return dist
    forward = partial(_through, [transformer.transform for transformer in transformers[::-1]])
    inverse = partial(_through, [transformer.inverse_transform for transformer in transformers])
    outcomes = inverse(np.sort(dist[:100].ppf([[0.05], [0.5], [0.95]]), axis=None))
    if not (np.diff(outcomes) >= 0).all():
        raise ValueError("The target's transform must rise with y, as log1p and sqrt do.")
    fitted = model.model_.calibration if hasattr(model, "model_") else model.calibration_
    # b's first knot past the outcomes that it has seen.
    b = fitted.transformation and fitted.transformation.b
    is_open = b and fitted.support.high == np.inf and not works_on_logs(fitted.family)
    has_offset = any(value is not None for value in arguments.values())
    ceiling = b.knots[-BEYOND.shape[1]] if is_open and not has_offset else np.inf
    return TransformedPredictive(dist, forward, inverse, ceiling)


def _through(functions: list[Callable[[Array], Array]], values: Array) -> Array:
    """Transformers take one column of finite numbers."""
    column = np.nan_to_num(values, posinf=1e300, neginf=-1e300).reshape(-1, 1)
    for function in functions:
        with np.errstate(over="ignore"):
            column = np.asarray(function(column), dtype=float)
    return np.where(np.isnan(values), np.nan, column.reshape(np.shape(values)))


class DistributionScorer:
    """A scikit-learn scorer. It returns the negated score, so that higher is better."""

    def __init__(self, score: Callable[..., float], takes_censoring: bool = False) -> None:
        self.score, self.takes_censoring = score, takes_censoring

    def __repr__(self) -> str:
        return f"{self.score.__name__}_scorer"

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        base_margin: Any = None,
        censoring: Any = None,
        exposure: Any = None,
    ) -> float:
        model, X, transformers = unwrapped(estimator, X)
        if censoring is None and getattr(getattr(model, "model_", None), "is_censored", False):
            raise ValueError(
                "The model was fitted with censoring, so the scorer needs it too: turn on "
                "scikit-learn's metadata routing, or pass censoring=0 for exact outcomes."
            )
        dist = in_units_of_y(model, X, transformers, base_margin=base_margin, exposure=exposure)
        if censoring is None or not np.any(censoring):
            return -self.score(y, dist, sample_weight)
        if not self.takes_censoring:
            raise ValueError(f"{self!r} cannot score rows with censoring. Use nll_scorer.")
        return -self.score(y, dist, sample_weight, censoring=censoring)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        for name in ("sample_weight", "base_margin", "censoring", "exposure"):
            request.score.add_request(param=name, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """A search asks this of each of several scorers, and has no public way to."""
        return True
