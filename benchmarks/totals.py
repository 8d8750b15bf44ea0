"""Predicted over actual totals on new rows, with the backends' default configs and with none."""

import warnings

import data
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor

CONFIGS = {"XGBoost": XGBRegressor(), "LightGBM": LGBMRegressor(verbose=-1), "none": None}
ZEROS = "zero_inflated_lognormal"


def tasks():
    """By name: the family, the training rows, the test rows and the groups."""
    for family in ("lognormal", ZEROS):
        for rows in (8_000, 200_000):
            yield (
                f"Texas next month, {rows:,}, {family}",
                family,
                *data.texas_lags(rows, family == ZEROS),
                None,
            )
        train, test = data.texas(keep_zeros=family == ZEROS)
        fifth = train[pd.factorize(train.entity)[0] % 5 == 0]
        for name, part in (("all", train), ("a fifth", fifth)):
            yield (
                f"Texas six months, {name}, {family}",
                family,
                part.X,
                part.y,
                test.X,
                test.y,
                part.entity,
            )
    X, y, X_test, y_test = next(data.splits("fremtpl2", 1))
    for family in ("normal", "poisson"):
        yield (
            f"fremtpl2 claim flag, {family}",
            family,
            X,
            1.0 * (y > 0),
            X_test,
            1.0 * (y_test > 0),
            None,
        )
    yield f"medical_spend, {ZEROS}", ZEROS, *data.everyday("medical_spend"), None


def measure(config, family, X, y, X_test, y_test, groups):
    with warnings.catch_warnings(action="ignore"):
        model = SNGBMRegressor(config, distribution=family, verbose=False).fit(X, y, groups=groups)
    mean, std = model.predict(X_test, return_std=True)
    error = np.sqrt(np.sum((mean - y_test) ** 2)) / y_test.sum()
    return (
        f"{mean.sum() / y_test.sum():.3f} ± {error:.3f} (std up to {std.max() / y.max():.1f} max y)"
    )


def by_exposure(config, family, rows, seed=0):
    """fremtpl2's claims in each fifth by exposure: the gaps, in standard errors of both samples."""
    X, y = data.load("fremtpl2")
    years, order = X.pop("exposure").to_numpy(), np.random.default_rng(seed).permutation(len(y))
    old, new = order[:rows], order[rows : 2 * rows]
    model = SNGBMRegressor(config, distribution=family, verbose=False)
    dist = model.fit(X.iloc[old], y[old], exposure=years[old]).predict_dist(
        X.iloc[new], exposure=years[new]
    )
    # A quarter of the policies run for just one year, so ties are parted at random.
    fifth = np.empty(len(y), int)
    fifth[order[np.argsort(years[order], kind="stable")]] = np.arange(len(y)) * 5 // len(y)
    table = {}
    for name, predicted, actual in ("chance", dist.sf(0), y > 0), ("mean", dist.mean(), y):
        gaps = pd.Series(predicted - actual[new]).groupby(fifth[new])
        deviation = pd.Series(actual).groupby(fifth).std()
        # The model pools the fifths, so one huge claim in any of them moves them all.
        pooled = pd.Series(actual).groupby(fifth).mean() * actual.std() / actual.mean()
        variance = 2 * deviation**2 / gaps.size() + pooled**2 / rows
        table[f"{name} z"] = gaps.mean() / np.sqrt(variance)
    return pd.DataFrame(table)


if __name__ == "__main__":
    for name, *task in tasks():
        results = Parallel(-1)(delayed(measure)(config, *task) for config in CONFIGS.values())
        print(name, *map(": ".join, zip(CONFIGS, results, strict=True)), sep="\n  ", flush=True)
    warnings.simplefilter("ignore")
    small = {"n_estimators": 60, "num_leaves": 15, "verbose": -1}
    for objective, family in ("l2", "normal"), ("tweedie", "normal"), ("l2", ZEROS):
        config = LGBMRegressor(objective=objective, **small)
        tables = pd.concat([by_exposure(config, family, 140_000, seed) for seed in range(3)])
        print(
            f"fremtpl2 by exposure, {objective}, {family}:", tables.abs().max().round(1).to_dict()
        )
