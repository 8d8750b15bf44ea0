"""The prediction methods that every estimator shares, all read off one distribution."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator

from .._arrays import Array
from .._distributions.predictive import Predictive


class DistributionMixin(ABC):
    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A FrozenEstimator would forward this to its booster, and come back as a bare one."""
        twin = copy.copy(self)
        for name, value in vars(twin).items():
            is_frozen = isinstance(value, FrozenEstimator)
            copied = copy.deepcopy(value.estimator if is_frozen else value, memo)
            vars(twin)[name] = FrozenEstimator(copied) if is_frozen else copied
        return twin

    @abstractmethod
    def predict_dist(self, X: Any, *, base_margin: Any = None, exposure: Any = None) -> Predictive:
        """The predictive distribution of each row."""

    def predict(
        self, X: Any, return_std: bool = False, *, base_margin: Any = None, exposure: Any = None
    ) -> Any:
        """Predict the wrapped model's own forecast, or else the distribution's mean.

        Under the normal family this is mu, which the config was tuned for. Around a frozen model,
        or one with its own objective, it is that model's forecast. Under the other families it is
        ``predict_dist(X).mean()``, which is the distribution's mean in every case.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        return_std : bool, default False
            Whether to return the standard deviation too.
        base_margin : array-like of shape (n,) or dict, optional
            The offsets, which a model that was fitted with them needs. 0 means none.
        exposure : array-like of shape (n,), optional
            Each row's exposure, which a model that was fitted with one needs.

        Returns
        -------
        ndarray of shape (n,), or a pair of them
            The forecast, and with `return_std` the deviation.
        """
        forecast = self._forecast(X, base_margin, exposure)
        if not return_std:
            return forecast
        return forecast, self.predict_dist(X, base_margin=base_margin, exposure=exposure).std()

    @abstractmethod
    def _forecast(self, X: Any, base_margin: Any, exposure: Any) -> Array:
        """The point prediction."""

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, base_margin: Any = None, exposure: Any = None
    ) -> Array:
        """Predict a central interval.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        coverage : float, default 0.9
            The probability inside the central interval.
        base_margin : array-like of shape (n,) or dict, optional
            The offsets, which a model that was fitted with them needs. 0 means none.
        exposure : array-like of shape (n,), optional
            Each row's exposure, which a model that was fitted with one needs.

        Returns
        -------
        ndarray of shape (n, 2)
            The lower and upper ends.
        """
        return np.column_stack(
            self.predict_dist(X, base_margin=base_margin, exposure=exposure).interval(coverage)
        )

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike, *, base_margin: Any = None, exposure: Any = None
    ) -> Array:
        """Predict quantiles.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        quantiles : array-like of shape (k,)
            The levels, between 0 and 1.
        base_margin : array-like of shape (n,) or dict, optional
            The offsets, which a model that was fitted with them needs. 0 means none.
        exposure : array-like of shape (n,), optional
            Each row's exposure, which a model that was fitted with one needs.

        Returns
        -------
        ndarray of shape (n, k)
            A column for each level. Quantiles never cross.
        """
        return (
            self.predict_dist(X, base_margin=base_margin, exposure=exposure)
            .ppf(as_levels(quantiles)[:, None])
            .T
        )


def as_levels(quantiles: ArrayLike) -> Array:
    levels = np.atleast_1d(np.asarray(quantiles, dtype=float))
    if levels.ndim != 1 or not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError(f"Quantiles must be a list of levels between 0 and 1: {quantiles!r}.")
    return levels
