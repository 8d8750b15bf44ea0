"""The two papers' experiments: SN-GBM's on the Texas task, and the pinball comparison."""

import data
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.neighbors import KNeighborsRegressor
from xgboost import XGBRegressor

from sngbm_plugins import DistributionEstimator, SNGBMRegressor, explain, metrics, plot

CONFIG = {"learning_rate": 0.3, "max_depth": 6}


def show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def save(name):
    plt.savefig(data.IMAGES / f"{name}.png", dpi=90)
    plt.close()


def by_month(test, columns):
    """`columns` maps a name to a function of one month's row mask."""
    months = {str(m)[:7]: test.origin == m for m in np.unique(test.origin)}
    return pd.DataFrame({n: {m: f(rows) for m, rows in months.items()} for n, f in columns.items()})


def point_scores(test, forecasts):
    return {
        (name, score.__name__): lambda rows, s=score, f=forecast: s(test.y[rows], f[rows])
        for name, forecast in forecasts.items()
        for score in (metrics.mape, metrics.accuracy)
    }


def texas():
    train, test = data.texas()
    log_y, config = np.log(train.y), XGBRegressor(n_estimators=300, **CONFIG)

    def sngbm(columns):
        model = SNGBMRegressor(config, distribution="lognormal")
        return model.fit(train.X[columns], train.y, groups=train.entity)

    model, without = sngbm(list(train.X)), sngbm([c for c in train.X if not c.startswith("std")])
    dist = model.predict_dist(test.X)
    gbdt = HistGradientBoostingRegressor(
        max_iter=300, max_leaf_nodes=None, early_stopping=False, **CONFIG
    )
    forecasts = {
        "GBDT": np.exp(gbdt.fit(train.X, log_y).predict(test.X)),
        "XGBoost": np.exp(config.fit(train.X, log_y).predict(test.X)),
        "SN-GBM": dist.median(),
    }
    show("Table 1", by_month(test, point_scores(test, forecasts)))
    show("Figure 2", metrics.accuracy_by_uncertainty(test.y, dist))
    plot.accuracy_by_uncertainty(test.y, dist)
    save("accuracy_by_uncertainty")
    show("Figure 3", explain.importance(model))
    plot.importance(model)
    save("importance")

    dists = {"15 features": without.predict_dist(test.X), "18 features": dist}
    columns = point_scores(test, {name: one.median() for name, one in dists.items()})
    for name, one in dists.items():
        columns[name, "nll"] = lambda rows, d=one: (
            metrics.nll(test.y[rows], d[rows]) - np.log(test.y[rows]).mean()
        )
    table = by_month(test, columns)
    show("Figures 4 and 5", table)
    _, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for ax, score, label in zip(
        axes, ("accuracy", "nll"), ("share within 30%", "NLL of ln y"), strict=True
    ):
        table.xs(score, axis=1, level=1).plot(ax=ax, style="o-", ylabel=label, xlabel="test origin")
    save("variance_features")

    _, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    rows = np.random.default_rng(0).choice(np.flatnonzero(abs(dist.median() - 2e5) < 1e5), 120)
    plot.interval_band(dist[rows], y=test.y[rows], ax=left)
    left.set(xlabel="120 Texas venues, by forecast", ylabel="next six months' receipts ($)")
    published = SNGBMRegressor(config, distribution="lognormal", cv="off", calibration=None)
    uncalibrated = published.fit(train.X, train.y).predict_dist(test.X)
    plot.calibration_curve(
        test.y, {"defaults": dist, "Algorithm 1 as published": uncalibrated}, ax=right
    )
    save("overview")


def pinball():
    """x sin x, with uniform noise whose width grows with x."""
    rng = np.random.default_rng(0)
    X, X_test = rng.uniform(0, 10, (2, 50_000, 1))
    y, y_test = (
        x * np.sin(x) + (0.5 + 0.3 * x) * rng.uniform(-1, 1, len(x))
        for x in (X[:, 0], X_test[:, 0])
    )
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    boosting, neighbours = GradientBoostingRegressor(), KNeighborsRegressor(100)
    published = {"cv": 0.5, "calibration": None}
    models = {
        "constant sigma": DistributionEstimator(boosting, **published),
        "boosting for both": DistributionEstimator(boosting, boosting, **published),
        "neighbours for both": DistributionEstimator(neighbours, neighbours, **published),
        "SN-GBM": SNGBMRegressor(),
    }
    losses = {"quantile boosting": []}
    for level in levels:
        quantile = GradientBoostingRegressor(loss="quantile", alpha=level).fit(X, y).predict(X_test)
        losses["quantile boosting"].append(mean_pinball_loss(y_test, quantile, alpha=level))
    for name, model in models.items():
        losses[name] = metrics.pinball(y_test, model.fit(X, y).predict_dist(X_test), levels)
    losses["the truth"] = 2 * levels * (1 - levels)
    show("Pinball loss", pd.DataFrame(losses, index=levels).T.assign(mean=lambda t: t.mean(axis=1)))


if __name__ == "__main__":
    texas()
    pinball()
