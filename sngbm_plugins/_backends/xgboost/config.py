"""What each XGBoost parameter means for a lockstep fit."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xgboost as xgb

from ..._data.schema import Schema
from ..config import (
    Config,
    Refusal,
    Rules,
    Stopping,
    as_list,
    by_scope,
    parameters_of,
    plain_values,
)
from ..scores import Forecast, MeanLoss, Score, named_metric
from .internals import min_delta

ALIASES = {
    "eta": "learning_rate",
    "min_split_loss": "gamma",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "nthread": "n_jobs",
    "seed": "random_state",
}
RULES = Rules(
    "XGBoost",
    by_scope(
        TREES="""max_depth max_leaves grow_policy min_child_weight reg_lambda subsample
            sampling_method colsample_bytree colsample_bylevel colsample_bynode
            num_parallel_tree""",
        FIRST="monotone_constraints gamma reg_alpha max_delta_step",
        ALL="""learning_rate interaction_constraints max_cat_to_onehot max_cat_threshold device
            verbosity max_cached_hist_node sparse_threshold fail_on_invalid_gpu_id
            debug_synchronize""",
        BINS="max_bin",
        LOOP="""n_estimators objective base_score n_jobs random_state missing eval_metric
            early_stopping_rounds callbacks feature_types feature_weights boost_from_average""",
        INERT="""enable_categorical importance_type validate_parameters seed_per_iteration
            disable_default_eval_metric refresh_leaf use_label_encoder
            extmem_single_page sketch_ratio cache_opt multi_projection_ratio
            tweedie_variance_power quantile_alpha expectile_alpha huber_slope aft_loss_distribution
            aft_loss_distribution_scale""",
    ),
    {
        "booster": Refusal("gblinear grows no trees", ("gbtree", "dart")),
        "process_type": Refusal("there are no earlier trees to update", ("default",)),
        "multi_strategy": Refusal("each parameter has its own booster", ("one_output_per_tree",)),
        "num_class": Refusal("the target is one number", (0, 1)),
        "num_target": Refusal("the target is one number", (1,)),
    },
    {
        "booster": ("gbtree",),
        "tree_method": ("hist", "auto"),
        "updater": ("grow_quantile_histmaker",),
        "scale_pos_weight": (1,),
        **dict.fromkeys(("rate_drop", "skip_drop", "one_drop"), (0,)),
        "sample_type": ("uniform",),
        "normalize_type": ("tree",),
    },
    {"gamma": 2, "reg_alpha": 1, "max_delta_step": 1},
    {"min_child_weight": 1.0, "reg_lambda": 1.0, "gamma": 0.0, "reg_alpha": 0.0},
)
# How the objectives start whose output is no forecast of y.
NO_FORECAST = ("rank:", "multi:", "survival:cox", "binary:hinge", "binary:logitraw")
OBJECTIVES = {
    "reg:squarederror": "squared_error",
    "reg:linear": "squared_error",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
}
METRICS = {
    metric.name: metric
    for metric in (
        MeanLoss("rmse", "squared", root=True),
        MeanLoss("rmsle", "squared_log", root=True),
        MeanLoss("mae", "absolute"),
        MeanLoss("mape", "relative"),
        MeanLoss("poisson-nloglik", "poisson"),
        MeanLoss("gamma-nloglik", "gamma"),
        MeanLoss("gamma-deviance", "gamma_deviance"),
    )
}
DEFAULT_METRIC = METRICS["rmse"]


@dataclass(frozen=True)
class _UserMetric:
    function: Callable[..., float]

    def __call__(self, forecast: Forecast) -> list[Score]:
        y, mean, weight = forecast.gathered()
        value = self.function(y, mean, **{} if np.all(weight == 1) else {"sample_weight": weight})
        return [(getattr(self.function, "__name__", "metric"), float(value), False)]


def main_names(params: Mapping[str, Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in plain_values(params).items():
        main = ALIASES.get(name, name)
        if main in named and named[main] != value:
            raise ValueError(f"{main} is set twice, to {named[main]!r} and {value!r}.")
        named[main] = value
    return named


def read_estimator(estimator: Any, fit_args: dict[str, Any]) -> Config:
    """The estimator's config. The fit arguments that belong to it are taken out of `fit_args`."""
    params = parameters_of(estimator)
    own = {k: fit_args[k] for k in ("feature_weights", "verbose") if fit_args.get(k) is not None}
    if (weights := fit_args.pop("feature_weights", None)) is not None:
        params["feature_weights"] = weights
    if period := int(fit_args.pop("verbose", 0) or 0):
        monitor = xgb.callback.EvaluationMonitor(period=period)
        params["callbacks"] = [*as_list(params.get("callbacks")), monitor]
    config = read_params(params)
    is_forest = isinstance(estimator, xgb.XGBRFRegressor)
    return replace(
        config, by_backend="a random forest" if is_forest else config.by_backend, fit_arguments=own
    )


def read_params(params: Mapping[str, Any], rounds: int = 100) -> Config:
    params = main_names(params)
    objective = params.get("objective", "reg:squarederror")
    RULES.check(params)
    if str(objective).startswith(NO_FORECAST) or len(as_list(params.get("quantile_alpha"))) > 1:
        raise ValueError(f"The objective {objective!r} gives no single forecast of y for a row.")
    by_backend = RULES.needs_backend(params) or (
        None if objective in OBJECTIVES else f"objective={objective!r}"
    )
    patience = params.get("early_stopping_rounds")
    from_average = str(params.get("boost_from_average", 1)).lower() not in ("0", "false")
    base_score = as_list(params.get("base_score", None if from_average else 0.5))
    config = Config(
        "xgboost",
        params,
        rounds=int(params.get("n_estimators", rounds)),
        learning_rate=float(params.get("learning_rate", 0.3)),
        objective=OBJECTIVES.get(objective, str(objective)),
        threads=params.get("n_jobs"),
        seed=params.get("random_state"),
        base_score=float(base_score[0]) if base_score else None,
        missing=float(params.get("missing", np.nan)),
        code_columns=tuple(
            i for i, kind in enumerate(params.get("feature_types", ())) if kind == "c"
        ),
        feature_weights=params.get("feature_weights"),
        by_backend=by_backend,
    )
    if by_backend:
        return config
    metrics = as_list(params.get("eval_metric"))
    config = replace(
        config,
        metrics=tuple(_UserMetric(m) if callable(m) else named_metric(m, METRICS) for m in metrics),
        stopping=Stopping(int(patience)) if patience else None,
    )
    for callback in as_list(params.get("callbacks")):
        config = _with_callback(config, callback)
    return config


def _with_callback(config: Config, callback: Any) -> Config:
    if isinstance(callback, xgb.callback.TrainingCheckPoint):
        raise ValueError("TrainingCheckPoint is not supported: the model exists only at the end.")
    if not isinstance(callback, xgb.callback.EarlyStopping):
        return replace(config, callbacks=(*config.callbacks, callback))
    # The loop stops by itself, as it must keep the best round's state for calibration.
    stopping = Stopping(
        callback.rounds,
        min_delta=min_delta(callback),
        metric=callback.metric_name,
        eval_name=callback.data,
        maximize=callback.maximize,
    )
    return replace(config, stopping=stopping)


def make_estimator(config: Config) -> xgb.XGBRegressor:
    params = {**config.params, "n_estimators": config.rounds, "missing": config.missing}
    return xgb.XGBRegressor(**params)


def small_trees(
    depth: int, leaf_size: int, ridge: int, columns: float, gain: float
) -> dict[str, Any]:
    return {
        "max_depth": depth,
        "min_child_weight": leaf_size,
        "reg_lambda": ridge,
        "gamma": gain,
        "colsample_bynode": columns,
    }


def native_params(
    params: Mapping[str, Any], schema: Schema, seed: int | None, threads: int
) -> dict[str, Any]:
    native = dict(params)
    if isinstance(signs := native.get("monotone_constraints"), Mapping):
        by_position = {schema.position(f, "monotone_constraints"): s for f, s in signs.items()}
        signs = [by_position.get(i, 0) for i in range(len(schema.columns))]
    if signs is not None:
        text = signs if isinstance(signs, str) else f"({','.join(str(int(s)) for s in signs)})"
        native["monotone_constraints"] = text
    if not isinstance(groups := native.get("interaction_constraints", ""), str):
        positions = [[schema.position(f, "interaction_constraints") for f in g] for g in groups]
        native["interaction_constraints"] = json.dumps(positions)
    # Boosters on one thread share a random state, unless each round seeds it afresh.
    return native | {
        "tree_method": "hist",
        "base_score": 0.0,
        "seed": native.get("seed", 0) if seed is None else seed,
        "seed_per_iteration": True,
        "nthread": threads,
    }
