"""`train`, the twin of `xgboost.train` and `lightgbm.train`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import lightgbm as lgb
import numpy as np
import xgboost as xgb

from .._arrays import Array
from .._backends import BACKENDS, lightgbm, xgboost
from .._backends.config import Config, Stopping, as_list
from .._backends.lightgbm.config import with_callbacks
from .._backends.scores import Forecast, Score
from .._backends.xgboost.matrices import label_bounds
from .._calibration.calibration import works_on_logs
from .._data.targets import Targets, read_targets, with_label_bounds
from .._model.given_mean import ForecastScale
from .._training.data import DataSet, TrainingData
from .._training.fit import fit_model
from .._training.given import Given
from .._training.settings import read_settings
from .._training.user_splits import read_cv
from ..families import Family
from .autolog import without_autolog
from .fit_arguments import eval_names, read_groups
from .fitted import from_model
from .regressor import SNGBMRegressor

_CONTINUE = (
    "a matrix cannot show which rows the earlier model saw; continue with SNGBMRegressor.fit"
)
REFUSED = {
    "xgb_model": _CONTINUE,
    "init_model": _CONTINUE,
}


@without_autolog()
def train(
    params: Mapping[str, Any],
    dtrain: Any = None,
    num_boost_round: int | None = None,
    evals: Sequence[Any] | None = None,
    *,
    early_stopping_rounds: int | None = None,
    evals_result: dict[str, Any] | None = None,
    callbacks: Sequence[Any] | None = None,
    obj: Callable[..., Any] | None = None,
    custom_metric: Callable[..., Any] | None = None,
    maximize: bool | None = None,
    verbose_eval: bool | int | None = False,
    train_set: Any = None,
    valid_sets: Any = None,
    valid_names: Sequence[str] | None = None,
    feval: Any = None,
    keep_training_booster: bool = False,
    distribution: str | Family = "normal",
    booster_params: Mapping[str, Mapping[str, Any]] | None = None,
    cv: Any = "auto",
    calibration: str | None = "auto",
    bounds: Any = "auto",
    average: str | bool = "auto",
    groups: Any = None,
    random_state: Any = None,
    verbose: str | bool = "auto",
    **refused: Any,
) -> SNGBMRegressor:
    """Fit on a native matrix, with the keywords of `xgboost.train` or `lightgbm.train`.

    Parameters
    ----------
    params : dict
        The backend's parameters.
    dtrain, train_set : xgboost.DMatrix of any kind, or lightgbm.Dataset
        The training rows, with their labels, weights, offsets and label bounds. It is
        left as it was.
    num_boost_round : int, optional
        The number of rounds, with the backend's default.
    evals, early_stopping_rounds, evals_result, callbacks
        As in `xgboost.train`.
    obj, custom_metric, maximize, verbose_eval
        As in `xgboost.train`.
    valid_sets, valid_names, feval
        As in `lightgbm.train`.
    keep_training_booster : bool
        Has no effect.
    distribution, booster_params, cv, calibration, bounds, average, random_state, verbose
        As for `SNGBMRegressor`.
    groups : array-like of shape (n,), optional
        Each row's entity, such as its firm. Rows of one entity stay on one side of every
        split.
    **refused
        `xgb_model` and `init_model`, which must be None. Continue with
        `SNGBMRegressor.fit`.

    Returns
    -------
    SNGBMRegressor
        The fitted model.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = train({"max_depth": 2}, xgb.DMatrix(X, y), 20)
    >>> model.predict_interval(X, coverage=0.9).shape
    (2000, 2)
    """
    for name, value in refused.items():
        if name not in REFUSED:
            raise TypeError(f"train() got an unexpected keyword argument {name!r}.")
        if value is not None:
            raise ValueError(f"{name} is not supported: {REFUSED[name]}.")
    dtrain = train_set if dtrain is None else dtrain
    params = _as_mapping(params)
    config = _config(
        params, dtrain, num_boost_round, early_stopping_rounds, as_list(callbacks), verbose_eval
    )
    if obj is not None:
        if config.backend == "lightgbm":
            raise TypeError('LightGBM takes a callable objective as params["objective"].')
        config = replace(config, by_backend="a callable objective")
    if config.stopping is not None and maximize:
        config = replace(config, stopping=replace(config.stopping, maximize=True))
    backend = BACKENDS[config.backend]
    listed = as_list(evals) + as_list(valid_sets)
    matrices = [entry[0] if isinstance(entry, tuple | list) else entry for entry in listed]
    given_names = [entry[1] for entry in listed if isinstance(entry, tuple | list)]
    names = eval_names(given_names or as_list(valid_names), len(matrices), backend.EVAL_PREFIX)
    if config.backend == "lightgbm" and not (given_names or valid_names):
        names = ["training" if m is dtrain else n for m, n in zip(matrices, names, strict=True)]
    arguments: dict[str, Any] = {
        "distribution": distribution,
        "booster_params": booster_params,
        "cv": cv,
        "calibration": calibration,
        "bounds": bounds,
        "average": average,
        "random_state": random_state,
        "verbose": verbose,
    }
    settings = read_settings(config, **arguments)
    trainer: Any = None
    if settings.config.by_backend and config.backend == "xgboost":
        trainer = xgboost.MatrixTrainer(
            params,
            dtrain,
            config.rounds,
            evals=list(zip(matrices, names, strict=True)),
            obj=obj,
            early_stopping_rounds=early_stopping_rounds,
            callbacks=callbacks,
            maximize=maximize,
            custom_metric=custom_metric,
            verbose_eval=verbose_eval,
        )
    elif settings.config.by_backend:
        stop = (
            [lgb.early_stopping(early_stopping_rounds, verbose=False)]
            if early_stopping_rounds
            else []
        )
        log = [lgb.log_evaluation(int(verbose_eval))] if verbose_eval else []
        trainer = lightgbm.MatrixTrainer(
            params,
            dtrain,
            config.rounds,
            valid_sets=matrices,
            valid_names=names,
            feval=feval,
            callbacks=[*as_list(callbacks), *stop, *log],
        )
    with backend.open_matrices([dtrain, *matrices], config) as opened:
        targets, *held = [
            _targets(matrix, settings.family, *labels)
            for matrix, labels in zip([dtrain, *matrices], opened.labels, strict=True)
        ]
        groups = read_groups(groups, len(targets))
        cv = read_cv(cv, np.zeros((len(targets), 1)), targets.y, groups)
        functions = as_list(custom_metric) + as_list(feval)
        metrics = config.metrics + tuple(_MatrixMetric(f, opened.matrices[1:]) for f in functions)
        eval_sets = {name: DataSet(None, t) for name, t in zip(names, held, strict=True)}
        data = TrainingData(opened.schema, DataSet(None, targets), groups, eval_sets, opened.binned)
        given = trainer and Given(
            trainer.served(),
            ForecastScale.of(settings.family, targets.y[targets.weight > 0]),
            trainer,
        )
        settings = replace(settings, cv=cv, config=replace(settings.config, metrics=metrics))
        model = fit_model(data, settings, given=given)
    if evals_result is not None:
        evals_result.update(model.history)
    return from_model(model, {"estimator": backend.make_estimator(config), **arguments})


def _as_mapping(params: Any) -> Mapping[str, Any]:
    """XGBoost also takes a list of pairs, in which eval_metric may repeat."""
    if isinstance(params, Mapping):
        return params
    metrics = [value for name, value in params if name == "eval_metric"]
    return dict(params) | ({"eval_metric": metrics} if metrics else {})


def _targets(matrix: Any, family: Family, y: Array, weight: Any, margin: Any) -> Targets:
    targets = read_targets(y, family, len(y), weight, margin)
    if not isinstance(matrix, xgb.DMatrix) or (bounds := label_bounds(matrix)) is None:
        return targets
    return with_label_bounds(targets, *bounds, least=0.0 if works_on_logs(family) else -np.inf)


def _config(
    params: Mapping[str, Any],
    dtrain: Any,
    rounds: int | None,
    patience: int | None,
    callbacks: list[Any],
    verbose_eval: bool | int | None,
) -> Config:
    if isinstance(dtrain, xgb.DMatrix):
        callbacks += (
            [xgb.callback.EvaluationMonitor(period=int(verbose_eval))] if verbose_eval else []
        )
        # xgboost.train ignores n_estimators, so it counts only where no rounds are given.
        own = {"callbacks": callbacks or None} | (
            {} if rounds is None else {"n_estimators": rounds}
        )
        config = BACKENDS["xgboost"].read_params({**params, **own}, 10)
    elif isinstance(dtrain, lgb.Dataset):
        callbacks += [lgb.log_evaluation(int(verbose_eval))] if verbose_eval else []
        config = BACKENDS["lightgbm"].read_params(params, 100 if rounds is None else rounds)
        config = config if config.by_backend else with_callbacks(config, callbacks)
    else:
        raise TypeError(
            f"dtrain must be an xgboost.DMatrix or a lightgbm.Dataset, not {type(dtrain)}. "
            "SNGBMRegressor.fit takes arrays and frames."
        )
    if not patience:
        return config
    return replace(config, stopping=Stopping(patience, watch_all=config.backend == "lightgbm"))


@dataclass(frozen=True)
class _MatrixMetric:
    """A metric of the native APIs, which gets the predictions and their matrix."""

    function: Callable[..., Any]
    matrices: Sequence[Any]

    def __call__(self, forecast: Forecast) -> list[Score]:
        result = self.function(forecast.mean, self.matrices[forecast.position])
        results = result if isinstance(result, list) else [result]
        return [(name, float(value), any(higher)) for name, value, *higher in results]
