"""Score a model's distributions inside scikit-learn's wrappers and searches."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest


def unwrapped(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The model inside scikit-learn's wrappers, and the features as they reach it."""
    if isinstance(estimator, FrozenEstimator):
        return unwrapped(estimator.estimator, X)
    if isinstance(estimator, Pipeline):
        return unwrapped(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    if hasattr(estimator, "best_estimator_"):
        return unwrapped(estimator.best_estimator_, X)
    if isinstance(estimator, RFE):
        return unwrapped(estimator.estimator_, estimator.transform(X))
    if not hasattr(estimator, "predict_dist"):
        raise TypeError(
            f"{type(estimator).__name__} gives no distribution. One can come through a Pipeline, a "
            'fitted search, RFE or FrozenEstimator. For a log target, use distribution="lognormal".'
        )
    return estimator, X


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
    ) -> float:
        model, X = unwrapped(estimator, X)
        if censoring is None and getattr(getattr(model, "model_", None), "is_censored", False):
            raise ValueError(
                "The model was fitted with censoring, so the scorer needs it too: turn on "
                "scikit-learn's metadata routing, or pass censoring=0 for exact outcomes."
            )
        dist = model.predict_dist(X, base_margin=base_margin)
        if censoring is None or not np.any(censoring):
            return -self.score(y, dist, sample_weight)
        if not self.takes_censoring:
            raise ValueError(f"{self!r} cannot score rows with censoring. Use nll_scorer.")
        return -self.score(y, dist, sample_weight, censoring=censoring)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        for name in ("sample_weight", "base_margin", "censoring"):
            request.score.add_request(param=name, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """A search asks this of each of several scorers, and has no public way to."""
        return True
