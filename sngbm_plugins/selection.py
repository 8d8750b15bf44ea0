"""Feature selection that counts a feature's effect on the variance too."""

import numbers
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ._arrays import Array, thin
from ._data.frames import take_rows
from ._estimators.regressor import SNGBMRegressor

__all__ = ["UncertaintySelector"]

# A parameter that varies less than this between rows (about 25%, for sigma) counts for less.
FULL_VARIATION = 0.25


class UncertaintySelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Keep the features that matter most to any parameter of the distribution.

    A feature's score, in `scores_`, is its largest share of any booster's total gain. Shares in
    a booster that hardly varies are scaled down, since they would be shares of noise.

    Parameters
    ----------
    model : SNGBMRegressor or None
        A copy is fitted, and kept as `model_`. None is ``SNGBMRegressor()``.
    n_features : int, float or None
        How many features to keep, or what share of them. None keeps half.

    Attributes
    ----------
    model_ : SNGBMRegressor
        The fitted copy.
    scores_ : ndarray
        Each feature's score.
    support_ : ndarray of bool
        Which features are kept.

    Examples
    --------
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=20, max_depth=2)).fit(X, y)
    >>> with_noise = np.c_[X, np.random.default_rng(2).uniform(size=2_000)]
    >>> UncertaintySelector(model, n_features=2).fit(with_noise, y).get_support().tolist()
    [True, True, False]
    """

    support_: Array

    def __init__(self, model: Any = None, n_features: float | None = None) -> None:
        self.model = model
        self.n_features = n_features

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **fit_args: Any
    ) -> Self:
        """Fit a copy of the model with these arguments, and rank the features.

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
        **fit_args
            Passed to the model's `fit`.

        Returns
        -------
        self
            The fitted estimator.
        """
        wanted = 0.5 if self.n_features is None else self.n_features
        is_count = isinstance(wanted, numbers.Integral)
        if not isinstance(wanted, numbers.Real) or wanted <= 0 or (not is_count and wanted > 1):
            raise ValueError(f"n_features must be a positive count or a share, not {wanted!r}.")
        model = SNGBMRegressor() if self.model is None else clone(self.model)
        model.fit(X, y, sample_weight, groups=groups, **fit_args)
        width = model.n_features_in_
        if is_count and wanted > width:
            raise ValueError(f"n_features={wanted}, but X has only {width} feature(s).")
        scores = _scores(model, take_rows(X, thin(np.arange(len(np.asarray(y))), 10_000)))
        kept = np.argsort(-scores, kind="stable")[
            : int(wanted if is_count else np.ceil(wanted * width))
        ]
        validate_data(self, X, skip_check_array=True)
        self.model_, self.scores_, self.support_ = model, scores, np.isin(np.arange(width), kept)
        return self

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. A frame stays a frame, so that its categories survive.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, features)
            The features. A frame's columns are matched by name.

        Returns
        -------
        frame or array
            The kept columns.
        """
        check_is_fitted(self)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame) or not hasattr(self, "feature_names_in_"):
            return super().transform(X)
        names = list(self.get_feature_names_out())
        if absent := [name for name in names if name not in frame.columns]:
            raise ValueError(f"X lacks the selected column(s) {absent}.")
        return frame.select(names).to_native()

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def _scores(model: SNGBMRegressor, X: Any) -> Array:
    no_offsets = dict.fromkeys(model.family_.parameters, 0.0)
    params = model.predict_dist(X, base_margin=no_offsets).params
    shares = []
    for position, (name, values) in enumerate(params.items()):
        gains = model.feature_importance(name, "total_gain")
        counts_for = min(values.std() / FULL_VARIATION, 1) ** 2 if position else 1
        shares.append(counts_for * gains / (gains.sum() or 1))
    return np.max(shares, axis=0)
