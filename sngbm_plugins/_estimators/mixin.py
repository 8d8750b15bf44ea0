"""The prediction methods that every estimator shares, all read off one distribution."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from .._distributions.predictive import Predictive


class DistributionMixin(ABC):
    @abstractmethod
    def predict_dist(self, X: Any, *, base_margin: Any = None) -> Predictive:
        """The predictive distribution of each row."""

    def predict(self, X: Any, return_std: bool = False, *, base_margin: Any = None) -> Any:
        """Predict the distribution's mean.

        Around a frozen model, or one with its own objective, this is that model's own forecast,
        and ``predict_dist(X).mean()`` is the mean.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        return_std : bool, default False
            Whether to return the standard deviation too.
        base_margin : array-like of shape (n,) or dict, optional
            The offsets, which a model that was fitted with them needs. 0 means none.

        Returns
        -------
        ndarray of shape (n,), or a pair of them
            The forecast, and with `return_std` the deviation.
        """
        if (forecast := self._forecast(X, base_margin)) is not None and not return_std:
            return forecast
        dist = self.predict_dist(X, base_margin=base_margin)
        forecast = dist.mean() if forecast is None else forecast
        return (forecast, dist.std()) if return_std else forecast

    @abstractmethod
    def _forecast(self, X: Any, base_margin: Any) -> Array | None:
        """The wrapped model's own forecast, where `predict` is to give that."""

    def predict_interval(self, X: Any, coverage: float = 0.9, *, base_margin: Any = None) -> Array:
        """Predict a central interval.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        coverage : float, default 0.9
            The probability inside the central interval.
        base_margin : array-like of shape (n,) or dict, optional
            The offsets, which a model that was fitted with them needs. 0 means none.

        Returns
        -------
        ndarray of shape (n, 2)
            The lower and upper ends.
        """
        return np.column_stack(self.predict_dist(X, base_margin=base_margin).interval(coverage))

    def predict_quantiles(self, X: Any, quantiles: ArrayLike, *, base_margin: Any = None) -> Array:
        """Predict quantiles.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.
        quantiles : array-like of shape (k,)
            The levels, between 0 and 1.
        base_margin : array-like of shape (n,) or dict, optional
            The offsets, which a model that was fitted with them needs. 0 means none.

        Returns
        -------
        ndarray of shape (n, k)
            A column for each level. Quantiles never cross.
        """
        return self.predict_dist(X, base_margin=base_margin).ppf(as_levels(quantiles)[:, None]).T


def as_levels(quantiles: ArrayLike) -> Array:
    levels = np.atleast_1d(np.asarray(quantiles, dtype=float))
    if levels.ndim != 1 or not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError(f"Quantiles must be a list of levels between 0 and 1: {quantiles!r}.")
    return levels
