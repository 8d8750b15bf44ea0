"""Everything that a fit is told, apart from its data."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backends import BACKENDS
from .._backends.config import Config, Scope, Stopping
from .._calibration.calibration import has_error_shape, works_on_logs
from .._calibration.fit import Request
from .._calibration.support import Support, check_bounds, learn_support
from .._collective import Collective
from .._data.schema import Schema
from .._data.targets import Targets
from ..families import Family, LogNormal, Normal, as_family
from .user_splits import is_off, is_simple

AUTOMATIC = Config("xgboost", {}, rounds=3_000, learning_rate=0.1, automatic=True)
AUTOMATIC_STOPPING = Stopping(patience=12, min_delta=0.0008)
# Beside squared error, the objective under which each family's mu is trained in lockstep.
OWN_OBJECTIVES = {"poisson": "poisson", "negative_binomial": "poisson", "gamma": "gamma"}


@dataclass(frozen=True)
class Settings:
    config: Config
    family: Family
    cv: Any
    calibration: str | None
    bounds: Any
    average: bool
    seed: int
    verbose: Any

    @property
    def cv_is_automatic(self) -> bool:
        return self.cv is None or (isinstance(self.cv, str) and self.cv == "auto")

    @property
    def monotone(self) -> frozenset[str]:
        """The parameters whose boosters have a monotone constraint."""
        # A given mean is served as it is, whatever the shape.
        trained = self.family.parameters[bool(self.config.by_backend) :]
        return frozenset(name for name in trained if self._constrained(name))

    def _constrained(self, name: str) -> list[Any]:
        signs = _signs(self.config.constraints(name, self.family.parameters[0]))
        return [feature for feature, sign in signs.items() if sign]

    def ordered_columns(self, schema: Schema) -> list[int]:
        """The constrained columns, if more than mu is to keep their order."""
        predicts_mu = isinstance(self.family, Normal) or self.config.by_backend
        if predicts_mu and self.calibration != "monotone" and self.monotone <= {"mu"}:
            return []
        features = {f for name in self.family.parameters for f in self._constrained(name)}
        return [schema.position(feature, "monotone_constraints") for feature in features]


def _signs(constraints: Any) -> dict[Any, int]:
    """By the feature's name or position."""
    if isinstance(constraints, Mapping):
        return dict(constraints)
    listed = re.findall(r"-?\d", constraints) if isinstance(constraints, str) else constraints
    return dict(enumerate(map(int, () if listed is None else listed)))


def read_settings(
    config: Config,
    *,
    distribution: str | Family,
    booster_params: Mapping[str, Mapping[str, Any]] | None,
    cv: Any,
    calibration: str | None,
    bounds: Any,
    average: str | bool,
    random_state: Any,
    verbose: Any,
) -> Settings:
    """Check the arguments against each other, before any data is touched."""
    family = as_family(distribution)
    is_simple(cv)
    check_calibration(calibration, bounds, family)
    if not isinstance(average, bool | np.bool_) and average != "auto":
        raise ValueError(f"average must be 'auto', True or False, not {average!r}.")
    if verbose not in ("auto", True, False, None) and not isinstance(verbose, int):
        raise ValueError(f"verbose must be 'auto', True or False, not {verbose!r}.")
    if config.rounds < 1 or not config.learning_rate > 0:
        raise ValueError(
            f"The config needs at least 1 round and a positive learning rate, but has "
            f"{config.rounds} and {config.learning_rate}."
        )
    if config.objective not in ("squared_error", OWN_OBJECTIVES.get(family.name)):
        config = replace(config, by_backend=config.by_backend or f"objective={config.objective!r}")
    if config.by_backend:
        _check_given_mean(config.by_backend, cv, average, booster_params or {}, family)
    if config.objective == "survival:aft" and family == Normal():
        # That objective is a model of ln y.
        family = LogNormal()
    config = replace(config, overrides=_read_overrides(booster_params or {}, config, family))
    if "zero" in family.parameters:
        config = _with_constrained_zeros(config, calibration == "monotone")
    seed = as_seed(config.seed if random_state is None else random_state)
    averaged = config.automatic if average == "auto" else bool(average)
    return Settings(config, family, cv, calibration, bounds, averaged, seed, verbose)


def _check_given_mean(
    reason: str, cv: Any, average: Any, booster_params: Mapping[str, Any], family: Family
) -> None:
    conflicts = {
        'cv="off"': is_off(cv),
        "average=True": average != "auto" and average,
        "booster_params for mu": family.parameters[0] in booster_params,
    }
    for setting, is_set in conflicts.items():
        if is_set:
            raise ValueError(
                f"{setting} needs a mean that is trained in lockstep, unlike that of {reason}."
            )


def check_calibration(calibration: Any, bounds: Any, family: Family) -> None:
    if calibration not in ("auto", "monotone", "shape", "scale", None):
        raise ValueError(
            f"calibration must be 'auto', 'monotone', 'shape', 'scale' or None: {calibration!r}."
        )
    if calibration == "monotone" and not has_error_shape(family):
        raise ValueError(f"calibration='monotone' cannot reshape the {family.name} family.")
    if (given := check_bounds(bounds)) is None:
        return
    if calibration is None:
        raise ValueError("Calibration applies the bounds, so calibration=None cannot have any.")
    if not has_error_shape(family) and (given[0] > 0 or given[1] < np.inf):
        raise ValueError(f'The {family.name} family has its own range. Set bounds under "normal".')


def as_seed(random_state: Any) -> int:
    """A seed from an int, a generator or None. A generator is left as it was."""
    if isinstance(random_state, np.random.RandomState):
        return int(copy.deepcopy(random_state).randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(copy.deepcopy(random_state).integers(2**31 - 1))
    return int(random_state or 0) % 2**32


def _read_overrides(
    booster_params: Mapping[str, Any], config: Config, family: Family
) -> dict[str, dict[str, Any]]:
    backend, overrides = BACKENDS[config.backend], {}
    for name, params in booster_params.items():
        if name not in family.parameters or not isinstance(params, Mapping):
            raise ValueError(
                f"booster_params has {name!r}: {params!r}, but takes a dict of parameters for any "
                f"of {family.parameters}."
            )
        params = backend.main_names(params)
        backend.RULES.check(params)
        own = backend.RULES.select(params, Scope.TREES, Scope.FIRST, Scope.ALL)
        if shared := sorted(
            params.keys() - own.keys() | params.keys() & {"device", "tree_learner"}
        ):
            raise ValueError(f"{shared} cannot differ between boosters. Set it on the estimator.")
        if (
            str(own.get("boosting", "gbdt")) not in ("gbdt", "goss")
            or own.get("learning_rate", 1) <= 0
        ):
            raise ValueError(f"booster_params for {name} must add a tree each round: {own}.")
        overrides[name] = own
    return overrides


def _with_constrained_zeros(config: Config, for_all_quantiles: bool) -> Config:
    """A quantile falls as the chance of zero rises, so that follows psi, and opposes mu."""
    own, signs = config.overrides.get("zero", {}), config.constraints("mu")
    if for_all_quantiles and signs:
        negated = {feature: -sign for feature, sign in _signs(signs).items()}
        signs = negated if isinstance(signs, Mapping) else tuple(negated.values())
    elif not (signs := config.constraints("zero") or config.constraints("psi")):
        return config
    zero = {**own, "monotone_constraints": signs}
    return replace(config, overrides={**config.overrides, "zero": zero})


def sized_config(config: Config, rows: int, in_sample: bool, has_evals: bool) -> Config:
    """Fill in the automatic config, which depends on the number of rows alone."""
    if not config.automatic:
        return config
    params = {
        "grow_policy": "lossguide",
        "max_depth": 0,
        "max_leaves": int(np.clip(2.5 * np.cbrt(rows), 16, 128)),
        "min_child_weight": float(np.clip(rows / 2_500, 2, 50)),
        "reg_lambda": 3.0,
        "subsample": 0.8,
        "colsample_bynode": 0.6,
        "max_bin": 512,
    }
    config = replace(config, params=params)
    if not in_sample:
        return config
    if has_evals:
        return replace(config, stopping=AUTOMATIC_STOPPING)
    return replace(config, rounds=100)


def calibration_request(
    targets: Targets, family: Family, mode: str | None, bounds: Any, workers: Collective
) -> Request:
    support = learn_support(targets, bounds, mode, works_on_logs(family), workers)
    return Request(family, mode or "auto", support if has_error_shape(family) else Support())
