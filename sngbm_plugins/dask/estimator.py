"""The Dask estimator: SNGBMRegressor for Dask arrays and frames."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from distributed import Client, default_client
from numpy.typing import ArrayLike

from .._arrays import Array
from .._backends import BACKENDS
from .._cluster.worker import Job, refuse_given_mean
from .._estimators.fit_arguments import PER_EVAL_SET, eval_sets, one_name_each
from .._estimators.fitted import from_model
from .._estimators.mixin import as_levels
from .._estimators.regressor import SNGBMRegressor
from .._model.file import from_bytes
from ..families import Family
from .launch import launch
from .parts import blocks, read_schema, to_parts


class DaskSNGBMRegressor(SNGBMRegressor):
    """`SNGBMRegressor` for Dask collections. It trains on every worker that gets a partition.

    Parameters
    ----------
    estimator, distribution, booster_params, calibration, bounds, average, random_state, verbose
        As for `SNGBMRegressor`. A frozen model, or one with its own objective, is
        refused.
    cv : "auto", "off", int or float, default "auto"
        Folds or a share, as for `SNGBMRegressor`.
    client : distributed.Client, optional
        By default, the current one.

    Examples
    --------
    With a running `client`:

    >>> import dask.array as da
    >>> from xgboost import XGBRegressor
    >>> X = da.random.default_rng(0).uniform(size=(2_000, 2), chunks=(1_000, 2))
    >>> model = DaskSNGBMRegressor(XGBRegressor(n_estimators=5), client=client)
    >>> model.fit(X, X[:, 0] * X[:, 1]).predict_interval(X).compute().shape
    (2000, 2)
    """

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
        client: Client | None = None,
    ) -> None:
        super().__init__(
            estimator,
            distribution=distribution,
            booster_params=booster_params,
            cv=cv,
            calibration=calibration,
            bounds=bounds,
            average=average,
            random_state=random_state,
            verbose=verbose,
        )
        self.client = client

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
        """Train across the workers.

        Parameters
        ----------
        X, y : Dask array, frame or series
            The features and outcomes. Other data is fitted in this process.
        sample_weight, groups, eval_set, base_margin, censoring, exposure, eval_X, eval_y
            As for `SNGBMRegressor.fit`, and partitioned like their features.
        **fit_args
            The wrapped estimator's other fit arguments.

        Returns
        -------
        self
            The fitted estimator.
        """
        fit_args |= {"groups": groups, "eval_set": eval_set, "base_margin": base_margin}
        fit_args |= {
            "censoring": censoring,
            "exposure": exposure,
            "eval_X": eval_X,
            "eval_y": eval_y,
        }
        if not dask.is_dask_collection(X):
            return super().fit(X, y, sample_weight, **fit_args)
        settings = self._settings(fit_args)
        refuse_given_mean(settings)
        arguments = one_name_each({**fit_args, "sample_weight": sample_weight})
        if refused := arguments.keys() & {"xgb_model", "feature_name"}:
            raise ValueError(f"{sorted(refused)} need SNGBMRegressor.fit, on one machine.")
        client = self.client or default_client()
        per_row = [arguments.get(n.removesuffix("_eval_set")) for n in PER_EVAL_SET]
        train = client.compute(to_parts(X, y, *per_row, arguments.get("groups")))
        named = eval_sets(arguments, BACKENDS[settings.config.backend].EVAL_PREFIX)
        evals = [client.compute(to_parts(*collections)) for collections in named.values()]
        schema = read_schema(client, train, settings.config)
        local_arguments = {"estimator": self.estimator, **self._arguments()}
        workers = min(len(train), len(client.nthreads()))
        outcome = launch(
            client, Job(schema, settings, local_arguments, list(named), workers), train, evals
        )
        outcome.announce()
        self.model_ = from_bytes(outcome.model)[0]
        return self

    def to_local(self) -> SNGBMRegressor:
        """The same model as a fitted SNGBMRegressor, which needs no Dask.

        Returns
        -------
        SNGBMRegressor
            The fitted model.
        """
        return from_model(self._model, {"estimator": self.estimator, **self._arguments()})

    def predict(
        self, X: Any, return_std: bool = False, *, base_margin: Any = None, exposure: Any = None
    ) -> Any:
        """Predict the mean, partition by partition.

        Parameters
        ----------
        X, return_std, base_margin, exposure
            As for `SNGBMRegressor.predict`.

        Returns
        -------
        array of shape (n,), or a pair of them
            A lazy Dask array for Dask input.
        """
        if not return_std:
            return self._by_block(SNGBMRegressor.predict, X, base_margin, exposure, ())
        return tuple(
            self._by_block(_mean_and_std, X, base_margin, exposure, (2,)).T[i] for i in (0, 1)
        )

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, base_margin: Any = None, exposure: Any = None
    ) -> Any:
        """Predict a central interval, partition by partition.

        Parameters
        ----------
        X, coverage, base_margin, exposure
            As for `SNGBMRegressor.predict_interval`.

        Returns
        -------
        array of shape (n, 2)
            A lazy Dask array for Dask input.
        """
        method = partial(SNGBMRegressor.predict_interval, coverage=coverage)
        return self._by_block(method, X, base_margin, exposure, (2,))

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike, *, base_margin: Any = None, exposure: Any = None
    ) -> Any:
        """Predict quantiles, partition by partition.

        Parameters
        ----------
        X, quantiles, base_margin, exposure
            As for `SNGBMRegressor.predict_quantiles`.

        Returns
        -------
        array of shape (n, k)
            A lazy Dask array for Dask input.
        """
        method = partial(SNGBMRegressor.predict_quantiles, quantiles=quantiles)
        return self._by_block(method, X, base_margin, exposure, as_levels(quantiles).shape)

    def _encode(self, X: Any) -> Any:
        """`predict_dist` and `calibrate` work in memory, so they gather Dask input."""
        return super()._encode(X.compute() if dask.is_dask_collection(X) else X)

    def _by_block(
        self,
        method: Callable[..., Any],
        X: Any,
        base_margin: Any,
        exposure: Any,
        tail: tuple[int, ...],
    ) -> Any:
        if not dask.is_dask_collection(X):
            return method(self.to_local(), X, base_margin=base_margin, exposure=exposure)
        local, features = dask.delayed(self.to_local()), blocks(X)
        sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(features)
        margins = blocks(base_margin, len(features))
        exposures = (
            [exposure] * len(features) if np.isscalar(exposure) else blocks(exposure, len(features))
        )
        results = [
            da.from_delayed(
                dask.delayed(_on_block)(method, local, block, margin, own, tail),
                (size, *tail),
                float,
            )
            for block, margin, own, size in zip(features, margins, exposures, sizes, strict=True)
        ]
        return da.concatenate(results, allow_unknown_chunksizes=True)

    def __sklearn_clone__(self) -> Self:
        # A copy has no client, which could not be cloned.
        cloned: Self = SNGBMRegressor.__sklearn_clone__(copy.copy(self))
        cloned.client = self.client
        return cloned

    def __getstate__(self) -> dict[str, Any]:
        # A client is a live connection, and cannot be pickled.
        return {**super().__getstate__(), "client": None}


def _mean_and_std(model: SNGBMRegressor, X: Any, **arguments: Any) -> Array:
    return np.column_stack(model.predict(X, return_std=True, **arguments))


def _on_block(
    method: Callable[..., Array],
    model: SNGBMRegressor,
    X: Any,
    margin: Any,
    exposure: Any,
    tail: tuple[int, ...],
) -> Array:
    return (
        method(model, X, base_margin=margin, exposure=exposure) if len(X) else np.empty((0, *tail))
    )
