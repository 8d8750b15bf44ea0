"""PanelForecaster beside zero-shot Chronos-2 and LightGBM's quantile models.

The task is the sum of the next 1 or 6 periods, from the last six origins with a known outcome.
Each model learns once, from the periods up to the first of those origins.
"""

import argparse
import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from data import FOLDER
from lightgbm import LGBMRegressor
from numpy.lib.stride_tricks import sliding_window_view

from sngbm_plugins.forecast import PanelForecaster

LEVELS = np.r_[0.05, np.arange(1, 10) / 10, 0.95]
ORIGINS, KNOWN, LAGS = 6, 12, 24


class Task:
    def __init__(self, panel, horizon):
        self.panel, self.horizon = panel, horizon
        self.wide = panel.pivot(index="date", columns="entity", values="target")
        self.first = len(self.wide) - horizon - ORIGINS
        self.size = self.wide.rolling(KNOWN).mean().to_numpy()
        self.is_origin = (self.size > 0) & (self.wide.to_numpy() > 0)
        outcomes = self.outcomes(len(self.wide))
        self.tested = self.is_origin & ~np.isnan(outcomes)
        self.tested[: self.first] = False
        self.y = outcomes[self.tested]

    def outcomes(self, periods):
        """As far as the first periods show them. Those after an entity's last row count as 0."""
        known = self.wide[:periods].mask(self.wide[:periods].bfill().isna(), 0)
        sums = known.rolling(self.horizon).sum().shift(-self.horizon)
        return sums.reindex(self.wide.index).to_numpy()

    def scores(self, quantiles):
        error = self.y[:, None] - quantiles
        loss = np.maximum(LEVELS * error, (LEVELS - 1) * error).mean(axis=1)
        return {
            "money": loss.sum() / self.y.sum(),
            "relative": np.minimum(loss / (self.horizon * self.size[self.tested]), 1).mean(),
            "90% covers": np.mean((error[:, 0] >= 0) & (error[:, -1] <= 0)),
        }


def ours(task, estimator=None):
    forecaster = PanelForecaster(estimator, horizon=task.horizon)
    rows = forecaster.backtest(task.panel, origins=ORIGINS, refits=1, quantiles=LEVELS)
    origin, entity = np.nonzero(task.tested)
    wanted = pd.MultiIndex.from_arrays([task.wide.index[origin], task.wide.columns[entity]])
    return rows.set_index(["origin", "entity"]).loc[wanted].filter(regex="^q").to_numpy()


def lightgbm_quantiles(task):
    """One model a level, on the outcome and 24 lags over the mean of the last 12 periods."""
    padded = np.pad(task.wide.to_numpy(), ((LAGS - 1, 0), (0, 0)), constant_values=np.nan)
    lags, outcomes = sliding_window_view(padded, LAGS, axis=0), task.outcomes(task.first + 1)
    train, unit = task.is_origin & ~np.isnan(outcomes), task.horizon * task.size
    X, X_test = (lags[rows] / task.size[rows, None] for rows in (train, task.tested))
    config = {"objective": "quantile", "n_estimators": 300, "learning_rate": 0.05, "verbose": -1}
    boosters = (
        LGBMRegressor(alpha=level, **config).fit(X, outcomes[train] / unit[train]).booster_
        for level in LEVELS
    )
    return np.sort([b.predict(X_test) for b in boosters], axis=0).T * unit[task.tested, None]


@cache
def chronos_pipeline():
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2")


def chronos(task):
    """It gives no sums, so it continues the series of running sums."""
    sums = task.wide.rolling(task.horizon).sum().to_numpy(np.float32)
    series = [sums[: origin + 1, entity] for origin, entity in np.argwhere(task.tested)]
    quantiles, _ = chronos_pipeline().predict_quantiles(
        series, prediction_length=task.horizon, quantile_levels=LEVELS.tolist()
    )
    return np.array([own[0, -1].numpy() for own in quantiles])


MODELS = {"ours": ours, "LightGBM": lightgbm_quantiles, "Chronos-2": chronos}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panels", nargs="*", type=Path, help="Parquet files; default: panels/")
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    arguments, results = parser.parse_args(), {}
    if "Chronos-2" in arguments.models:
        chronos_pipeline()
    for path in arguments.panels or sorted((FOLDER / "panels").glob("*.parquet")):
        for horizon in (1, 6):
            task = Task(pd.read_parquet(path), horizon)
            for name in arguments.models:
                start = time.perf_counter()
                quantiles = MODELS[name](task)
                seconds = time.perf_counter() - start
                results[name, path.stem, horizon] = task.scores(quantiles) | {"seconds": seconds}
    table = pd.DataFrame(results).T
    print(table.to_string(float_format="{:.4f}".format))
    for rival in arguments.models[1:]:
        ratios = (table.loc[arguments.models[0]] / table.loc[rival])[["money", "relative"]]
        summary = {"geometric mean": np.exp(np.log(ratios).mean()), "worst": ratios.max()}
        print(f"\nOver {rival}'s loss:\n{pd.DataFrame(summary).round(3)}")


if __name__ == "__main__":
    main()
