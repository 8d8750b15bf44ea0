"""What a lender does with a model: add up a firm's months, and wrap an approved model."""

import data
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.frozen import FrozenEstimator
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor, metrics, portfolio, validation
from sngbm_plugins.datasets import make_forecast_task

ZEROS = "zero_inflated_lognormal"
CONFIG = XGBRegressor(n_estimators=60, learning_rate=0.15, max_depth=5)


def holds(totals, actual):
    low, high = totals.interval(0.9)
    return (low <= actual) & (actual <= high), (high - low) / 2 / totals.mean()


def venue_sums(task, tested=6):
    """Six monthly forecasts for each venue, added up."""
    start = np.unique(task.origin)[-tested]
    past, later = task[task.origin < start], task[task.origin >= start]
    later = later[
        pd.Series(later.entity).groupby(later.entity).transform("size").to_numpy() == tested
    ]
    model = SNGBMRegressor(CONFIG, distribution=ZEROS, verbose=False)
    cv = validation.PeriodSplit(past.origin, 2, test_size=tested)
    rows = validation.backtest(model, past.X, past.y, cv=cv, groups=past.entity)
    known = past[rows.index.to_numpy()]
    dependence = portfolio.fit_dependence(rows.pit, known.origin, entity=known.entity)
    dist = model.fit(past.X, past.y, groups=past.entity).predict_dist(later.X)
    totals = portfolio.total(
        dist, dependence, later.entity, period=later.origin, entity=later.entity
    )
    actual = pd.Series(later.y).groupby(later.entity).sum().to_numpy()
    print(
        f"Texas, one venue's six months: {holds(totals, actual)[0].mean():.1%} hold, {dependence}"
    )


def frozen():
    """The model learns from the first half of the training rows, and its errors from the rest."""
    train, test = data.texas()
    early = train.origin < np.unique(train.origin)[5]
    tasks = {"Texas": (train.X, train.y, test.X, test.y, early, train.entity[~early], "lognormal")}
    for name in ("weekly_wage", "house_price", "delivery_time"):
        parts = data.everyday(name)
        tasks[name] = *parts, np.arange(len(parts[1])) % 2 == 0, None, "normal"
    for name, (X, y, X_test, y_test, old, groups, family) in tasks.items():
        for plain in (XGBRegressor(enable_categorical=True), LGBMRegressor(verbose=-1)):
            model = SNGBMRegressor(FrozenEstimator(plain.fit(X[old], y[old])), distribution=family)
            model.fit(X[~old], y[~old], groups=groups)
            same = np.array_equal(model.predict(X_test), plain.predict(X_test))
            covered = metrics.coverage(y_test, model.predict_dist(X_test))
            print(f"Frozen {type(plain).__name__}, {name}: 90% covers {covered:.1%}, same {same}")


def tweedie():
    X, y, X_test, y_test = next(data.splits("fremtpl2", 1))
    for plain in (
        XGBRegressor(objective="reg:tweedie", enable_categorical=True),
        LGBMRegressor(objective="tweedie", verbose=-1),
    ):
        chance = SNGBMRegressor(plain, verbose=False).fit(X, y).predict_dist(X_test).sf(0)
        table = pd.DataFrame({"chance": chance, "claim": y_test > 0, "var": chance * (1 - chance)})
        sums = table.groupby(pd.qcut(table.chance.rank(method="first"), 10, labels=False)).sum()
        z = (sums.claim - sums.chance) / np.sqrt(sums["var"])
        print(f"Tweedie {type(plain).__name__}, claims' z by decile:", z.round(1).tolist())


if __name__ == "__main__":
    panel = pd.read_parquet(data.FOLDER / "texas_venues_monthly.parquet")
    monthly = make_forecast_task(panel, keep_zeros=True, horizon=1).known()
    venue_sums(monthly)
    frozen()
    tweedie()
