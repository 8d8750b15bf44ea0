"""An adapter for skpro, and so for sktime's forecasters. It needs the ``skpro`` extra."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from skpro.distributions.base import BaseDistribution
from skpro.regression.base import BaseProbaRegressor
from xgboost import XGBRegressor

from . import metrics
from ._arrays import Array
from ._distributions.predictive import Predictive
from ._estimators.regressor import SNGBMRegressor

__all__ = ["SkproRegressor"]


class SkproRegressor(BaseProbaRegressor):
    """One of our models as an skpro regressor.

    Parameters
    ----------
    estimator : SNGBMRegressor, DistributionEstimator, or a wrapper of one, optional
        It is cloned. The default is ``SNGBMRegressor()``.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> from sngbm_plugins.skpro import SkproRegressor
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 200)})
    >>> y = pd.DataFrame({"sales": np.random.default_rng(0).normal(X.x)})
    >>> model = SkproRegressor(SNGBMRegressor(XGBRegressor(n_estimators=5))).fit(X, y)
    >>> model.predict_quantiles(X, [0.05, 0.95]).columns.tolist()
    [('sales', 0.05), ('sales', 0.95)]
    """

    _tags: ClassVar[dict[str, Any]] = {"capability:missing": True}

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator
        super().__init__()

    def _fit(self, X: pd.DataFrame, y: pd.DataFrame, C: Any = None) -> Self:
        if y.shape[1] != 1:
            raise ValueError(f"y must be one column, but has {y.shape[1]}.")
        model = SNGBMRegressor() if self.estimator is None else clone(self.estimator)
        self.estimator_, self._columns = model.fit(X, y.iloc[:, 0]), y.columns
        return self

    def _predict(self, X: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.estimator_.predict(X), X.index, self._columns)

    def _predict_proba(self, X: pd.DataFrame) -> BaseDistribution:
        return _Distribution(metrics.predict_dist(self.estimator_, X), X.index, self._columns)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """List the arguments with which skpro's checks build this class.

        Parameters
        ----------
        parameter_set : str, default "default"
            Ignored.

        Returns
        -------
        list of dict
        """
        config = XGBRegressor(n_estimators=3, max_depth=2)
        return [{"estimator": SNGBMRegressor(config, cv=2, calibration=c)} for c in ("auto", None)]


class _Distribution(BaseDistribution):
    """A Predictive with skpro's methods, which take and give one column."""

    _tags: ClassVar[dict[str, Any]] = {
        "capabilities:exact": ["mean", "var", "energy", "pdf", "log_pdf", "pmf", "cdf", "ppf"],
        "capabilities:approx": ["pdfnorm"],
    }

    def __init__(self, dist: Predictive, index: Any = None, columns: Any = None) -> None:
        self.dist = dist
        super().__init__(index=index, columns=columns)

    def _iloc(self, rowidx: Any = None, colidx: Any = None) -> "_Distribution":
        if np.isscalar(rowidx) and np.isscalar(colidx):
            return self._iat(rowidx, colidx)
        rows = slice(None) if rowidx is None else np.atleast_1d(rowidx)
        return _Distribution(self.dist[rows], self.index[rows], self.columns)

    def _iat(self, rowidx: Any = None, colidx: Any = None) -> "_Distribution":
        return _Distribution(self.dist[rowidx])

    def _at_each(self, method: Any, x: Any) -> Array:
        return method(np.ravel(x)).reshape(np.shape(x))

    def _mean(self) -> Array:
        return self.dist.mean().reshape(self.shape)

    def _var(self) -> Array:
        return self.dist.var().reshape(self.shape)

    def _pdf(self, x: Any) -> Array:
        return self._at_each(self.dist.pdf, x)

    def _log_pdf(self, x: Any) -> Array:
        return self._at_each(self.dist.logpdf, x)

    def _pmf(self, x: Any) -> Array:
        return self._at_each(self.dist.mass, x)

    def _cdf(self, x: Any) -> Array:
        return self._at_each(self.dist.cdf, x)

    def _ppf(self, p: Any) -> Array:
        return self._at_each(self.dist.ppf, p)

    def _energy_x(self, x: Any) -> Array:
        return self._at_each(self.dist._distance, x)

    def _energy_self(self) -> Array:
        """E|Y - Y'|, from the CRPS of any outcome."""
        median = self.dist.median()
        return 2 * (self.dist._distance(median) - self.dist.crps(median)).reshape(self.shape)
