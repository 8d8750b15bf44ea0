"""Read a LightGBM config as LightGBM reads it."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import lightgbm as lgb

from ..._data.schema import Schema
from ..config import Config, Stopping, as_list, plain_values
from ..scores import Forecast, MeanLoss, Metric, Score, named_metric
from .aliases import ALIASES
from .internals import early_stopping_settings
from .parameters import RULES

_SQUARED = ("l2", "mse", "mean_squared_error", "regression", "regression_l2")
_ROOT_SQUARED = ("rmse", "l2_root", "root_mean_squared_error")
OBJECTIVES = dict.fromkeys(_SQUARED + _ROOT_SQUARED, "squared_error")
OBJECTIVES |= {"poisson": "poisson", "gamma": "gamma"}
# How the objectives start whose output is no forecast of y.
NO_FORECAST = ("lambdarank", "rank_", "xendcg", "xe_ndcg", "multiclass", "softmax", "ova", "ovr")
METRICS = {
    **dict.fromkeys(_SQUARED, MeanLoss("l2", "squared")),
    **dict.fromkeys(_ROOT_SQUARED, MeanLoss("rmse", "squared", root=True)),
    **dict.fromkeys(
        ("l1", "mae", "mean_absolute_error", "regression_l1"), MeanLoss("l1", "absolute")
    ),
    **dict.fromkeys(
        ("mape", "mean_absolute_percentage_error"), MeanLoss("mape", "relative_to_at_least_1")
    ),
    "poisson": MeanLoss("poisson", "poisson_kernel"),
    "gamma": MeanLoss("gamma", "gamma"),
}
NO_METRIC = ("", "none", "na", "null", "custom")
DEFAULT_METRIC = METRICS["l2"]
_DEFAULTS = lgb.LGBMRegressor().get_params()


@dataclass(frozen=True)
class _UserMetric:
    function: Callable[..., Any]

    def __call__(self, forecast: Forecast) -> list[Score]:
        count = len(inspect.signature(self.function).parameters)
        result = self.function(*(*forecast.gathered(), None)[:count])
        return result if isinstance(result, list) else [result]


def main_names(params: Mapping[str, Any]) -> dict[str, Any]:
    """Of several names for one parameter, the main one wins, then the shortest."""
    params = plain_values(params)
    winners: dict[str, str] = {}
    for name in sorted(params, key=lambda name: (name in ALIASES, len(name), name)):
        winner = winners.setdefault(ALIASES.get(name, name), name)
        if name != winner and params[name] not in (params[winner], _DEFAULTS.get(name)):
            warnings.warn(
                f"{name}={params[name]!r} is ignored, as in LightGBM, because "
                f"{winner}={params[winner]!r} is set too.",
                stacklevel=2,
            )
    return {main: params[name] for main, name in winners.items()}


def read_estimator(estimator: Any, fit_args: dict[str, Any]) -> Config:
    """The estimator's config. The fit arguments that belong to it are taken out of `fit_args`."""
    params = estimator.get_params()
    rounds = params.pop("n_estimators")
    if any(ALIASES.get(name) == "objective" for name in params):
        del params["objective"]
    config = read_params(params, rounds)
    if not isinstance(declared := fit_args.pop("categorical_feature", "auto"), str):
        config = replace(config, code_columns=tuple(as_list(declared)), only_code_columns=True)
    own = {name: fit_args.pop(name, None) for name in ("eval_metric", "callbacks")}
    config = replace(config, fit_arguments=own)
    if config.by_backend:
        return config
    if own["eval_metric"] is not None:
        # The objective's own metric stays, unless the config names another.
        kept = (
            config.metrics
            if "metric" in config.params
            else (METRICS.get(config.objective, DEFAULT_METRIC),)
        )
        config = replace(config, metrics=_metrics(own["eval_metric"]) + kept)
    return with_callbacks(config, own["callbacks"])


def read_params(params: Mapping[str, Any], rounds: int = 100) -> Config:
    params = main_names(params)
    RULES.check(params)
    objective = params.get("objective", "regression")
    objective = objective.lower() if isinstance(objective, str) else str(objective)
    if objective.startswith(NO_FORECAST):
        raise ValueError(f"The objective {objective!r} gives no single forecast of y for a row.")
    by_backend = RULES.needs_backend(params) or (
        None if objective in OBJECTIVES else f"objective={objective!r}"
    )
    patience = int(params.get("early_stopping_round", 0))
    stopping = Stopping(
        patience,
        min_delta=float(params.get("early_stopping_min_delta", 0)),
        watch_all=True,
        first_metric_only=_flag(params.get("first_metric_only", False)),
    )
    return Config(
        "lightgbm",
        params,
        rounds=int(params.get("num_iterations", rounds)),
        learning_rate=float(params.get("learning_rate", 0.1)),
        objective=OBJECTIVES.get(objective, objective),
        threads=params.get("num_threads"),
        seed=params.get("seed"),
        base_margin=None if _flag(params.get("boost_from_average", True)) else 0.0,
        code_columns=_code_columns(params.get("categorical_feature")),
        metrics=() if by_backend else _metrics(params.get("metric")),
        by_backend=by_backend,
        stopping=stopping if patience > 0 else None,
    )


def with_callbacks(config: Config, callbacks: Any) -> Config:
    for callback in as_list(callbacks):
        if (settings := early_stopping_settings(callback)) is None:
            config = replace(config, callbacks=(*config.callbacks, callback))
            continue
        rounds, min_delta, first_metric_only = settings
        if rounds > 0:
            # The loop stops by itself, as it must keep the best round's state for calibration.
            if len(deltas := set(as_list(min_delta))) > 1:
                raise ValueError(
                    "early_stopping takes one min_delta here, not one for each metric."
                )
            stopping = Stopping(
                rounds,
                min_delta=max(deltas, default=0.0),
                watch_all=True,
                first_metric_only=first_metric_only,
            )
            config = replace(config, stopping=stopping)
    return config


def _flag(value: Any) -> bool:
    return str(value).lower() not in ("false", "0", "-")


def _code_columns(declared: Any) -> tuple[str | int, ...]:
    if not isinstance(declared, str):
        return tuple(as_list(declared))
    if declared.startswith("name:"):
        return tuple(declared.removeprefix("name:").split(","))
    return () if declared in ("", "auto") else tuple(int(i) for i in declared.split(","))


def _metrics(metrics: Any) -> tuple[Metric, ...]:
    listed = metrics.split(",") if isinstance(metrics, str) else as_list(metrics)
    return tuple(
        _UserMetric(metric) if callable(metric) else named_metric(metric.strip().lower(), METRICS)
        for metric in listed
        if callable(metric) or metric.strip().lower() not in NO_METRIC
    )


def make_estimator(config: Config) -> lgb.LGBMRegressor:
    """Under the constructor's names, whose defaults would otherwise win over some aliases."""
    own_name = {ALIASES.get(name, name): name for name in _DEFAULTS}
    params = {**config.params, "num_iterations": config.rounds}
    return lgb.LGBMRegressor(**{own_name.get(name, name): value for name, value in params.items()})


def small_trees(
    depth: int, leaf_size: int, ridge: int, columns: float, gain: float
) -> dict[str, Any]:
    return {
        "max_depth": depth,
        "num_leaves": 2**depth,
        "min_data_in_leaf": leaf_size,
        "lambda_l2": ridge,
        "min_gain_to_split": gain,
        "feature_fraction_bynode": columns,
    }


def native_params(
    params: Mapping[str, Any], schema: Schema, seed: int | None, threads: int
) -> dict[str, Any]:
    native = {"verbosity": -1, **params}
    signs = native.get("monotone_constraints", ())
    for column, sign in zip(
        schema.columns, signs.split(",") if isinstance(signs, str) else signs, strict=False
    ):
        if int(sign) and column.is_categorical:
            raise ValueError(
                f"Column {column.name!r} is an unordered category, so it cannot be monotone. "
                "Give it an ordered categorical dtype."
            )
    if seed is not None:
        native["seed"] = seed
        # A seed for one kind of sampling would give every booster the same sample.
        for name in native.keys() & {"bagging_seed", "feature_fraction_seed", "extra_seed"}:
            native[name] = (int(native[name]) + seed) % 2**31
    return native | {"objective": "none", "metric": "None", "num_threads": threads}
