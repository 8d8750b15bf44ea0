"""Totals, the monitor, recalibration and unfamiliar rows. Name some of PARTS to run only those."""

import copy
import dataclasses
import sys
from itertools import product

import data
import numpy as np
from lightgbm import LGBMRegressor
from scipy import stats
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor, families, metrics, portfolio, validation
from sngbm_plugins.datasets import make_forecast_task
from sngbm_plugins.forecast import PanelForecaster

CONFIG = XGBRegressor(n_estimators=60, learning_rate=0.15, max_depth=5)
LEVELS = np.linspace(0.05, 0.95, 10)


def book(kind, rng, rows=500):
    raw = {"mu": rng.normal(8, 0.7, rows), "psi": np.full(rows, -0.5)}
    if kind == "counts":
        return families.Poisson().distribution({"mu": rng.normal(-1.5, 0.7, rows)})
    if kind == "rare losses":
        return families.ZeroInflatedLogNormal().distribution(
            raw | {"zero": rng.normal(4, 0.5, rows)}
        )
    return families.LogNormal().distribution(raw)


def outcomes(dist, share, periods, rng):
    shock, own = rng.normal(size=(periods, 1)), rng.normal(size=(periods, len(dist)))
    return dist.ppf(stats.norm.cdf(np.sqrt(share) * shock + np.sqrt(1 - share) * own))


def generated_books():
    """Dependence is learnt from bare PITs, over ten seeds."""
    for kind, share in product(("continuous", "counts", "rare losses"), (0, 0.02, 0.1, 0.3)):
        dist, found = book(kind, rng := np.random.default_rng(0)), []
        truth = outcomes(dist, share, 10_000, rng).sum(axis=1)
        for seed in range(10):
            pit = dist.pit(outcomes(dist, share, 200, rng), seed).ravel()
            period, weight = np.repeat(np.arange(200), len(dist)), np.tile(dist.mean(), 200)
            total = portfolio.total(dist, portfolio.fit_dependence(pit, period, weight))
            place = total.pit(truth[:, None])
            found.append(
                (np.mean(abs(place - 0.5) < 0.45), total.ppf(0.99)[0] / np.quantile(truth, 0.99))
            )
        (covered, loss), shown = np.transpose(found), "{0:.3f} ({1:.3f} to {2:.3f})".format
        print(
            f"{kind}, shock {share}: covers",
            shown(covered.mean(), covered.min(), covered.max()),
            "99% loss over the truth",
            shown(loss.mean(), loss.min(), loss.max()),
        )


def as_task(panel):
    """A plain model of next month, on the paper's features."""
    task = make_forecast_task(panel, keep_zeros=True, horizon=1).known()
    model = SNGBMRegressor(CONFIG, distribution="zero_inflated_lognormal", verbose=False)
    return model, task.X, task.y, task.origin, task.entity, np.ones(len(task.y))


def texas_book():
    """Each month by a model and a dependence from the months before it."""
    panel = data.panel("texas_venues_monthly")
    model, X, y, origin, entity, _ = as_task(panel)
    cv = validation.PeriodSplit(origin, 22, test_size=1)
    rows = validation.backtest(model, X, y, cv=cv, groups=entity, verbose=False)
    report_book("a plain model", rows.assign(origin=origin[rows.index], horizon=1))
    report_book("the forecaster", PanelForecaster(horizon=1).backtest(panel, origins=22, refits=22))


def report_book(name, rows):
    held, widths = [], []
    for month in np.unique(rows.origin)[4:]:
        now = rows[rows.origin == month]
        total = portfolio.total(now, portfolio.fit_dependence(rows[rows.origin < month]))
        held.append(metrics.coverage([now.y.sum()], total))
        widths.append(np.ptp(total.interval(0.9)) / 2 / total.mean()[0])
    errors = (rows.groupby("origin").y.sum() / rows.groupby("origin")["mean"].sum() - 1)[4:]
    print(f"Texas's book by {name}: {sum(held):.0f} of {len(held)} hold, at ±{np.mean(widths):.1%}")
    print(f"Its errors have a root mean square of {np.sqrt(np.mean(errors**2)):.1%}")


def replay():
    """A model and a dependence from the earlier months, and the last ten one by one."""
    for name in ("texas_venues_monthly", "texas_sample", "home_sales", "tourism"):
        model, X, y, origin, entity, _ = as_task(data.panel(name))
        months = np.unique(origin)[-10:]
        old = origin < months[0]
        cv = validation.PeriodSplit(origin[old], 3)
        rows = validation.backtest(model, X[old], y[old], cv=cv, groups=entity[old], verbose=False)
        dependence = portfolio.fit_dependence(rows, origin[old][rows.index])
        model.fit(X[old], y[old], groups=entity[old])
        X, y, origin = X[~old], y[~old], origin[~old]
        dist = model.predict_dist(X)
        flags = [
            metrics.coverage_by(y, dist, origin, dependence=d).flag for d in (dependence, None)
        ]
        print(
            f"{name}, {dependence}: flagged {flags[0].mean():.0%}, "
            f"or {flags[1].mean():.0%} without it"
        )

        def monthly(y, X=X, origin=origin, model=model, months=months, dependence=dependence):
            model, found = copy.copy(model), []
            for month in months:
                dist = model.predict_dist(X[now := origin == month])
                found.append((metrics.pinball(y[now], dist, LEVELS).mean(), dist.mean().sum()))
                model.calibrate(X[now], y[now], period=origin[now], dependence=dependence)
            return np.transpose(found)

        fixed = [metrics.pinball(y[origin == m], dist[origin == m], LEVELS).mean() for m in months]
        print(f"  loss with monthly calibrate over none: {monthly(y)[0].sum() / sum(fixed):.3f}")
        for start in (1, 3, 5, 7) if name.startswith("texas") else ():
            fallen = y * np.where(origin >= months[start], 0.85, 1)
            flag = metrics.coverage_by(fallen, dist, origin, dependence=dependence).flag[start:]
            third = origin == months[start + 2]
            # The second knows the size of the fall from its first day.
            totals = monthly(fallen)[1][start + 2], 0.85 * dist[third].mean().sum()
            ours, oracle = totals / fallen[third].sum()
            print(
                f"  a fall of 15% from month {start + 1}: flagged in month {flag.argmax() + 1}. "
                f"In its third, the total is {ours:.3f} of the actual one, and {oracle:.3f} for "
                "a model that is told of the fall"
            )


def tables():
    """Each table's splits and family. The small ones need several for a share to mean much."""
    train, test = make_forecast_task(data.panel("texas_sample"), keep_zeros=True).split()
    yield "Texas", [(train.X, train.y, test.X, test.y)], "zero_inflated_lognormal", train.entity
    for name, count in ("diamonds", 1), ("ames", 3), ("concrete", 10), ("bike_hourly", 1):
        yield name, list(data.splits(name, count)), "normal", None
    for name in ("weekly_wage", "house_price", "hours_worked", "loan_amount", "delivery_time"):
        yield name, [data.everyday(name)], "normal", None


def blanked(model, columns, new, outcome):
    """By column the shares past each 5% limit, then the share flagged and the change in loss."""
    breaches = []
    for column in columns:
        broken = new.assign(**{column: new[column].where(outcome != outcome)})
        pit = model.predict_dist(broken).pit(outcome)
        breaches.append([np.mean(pit < 0.05), np.mean(pit > 0.95)])
    flagged = model.unfamiliar(new).any(axis=1).mean()
    loss = metrics.pinball(outcome, model.predict_dist(new), LEVELS).mean()
    model.model_ = dataclasses.replace(model.model_, familiar=None)
    return (
        breaches,
        flagged,
        loss / metrics.pinball(outcome, model.predict_dist(new), LEVELS).mean(),
    )


def blanked_columns():
    """Each column that training never missed is blanked in turn."""
    configs = LGBMRegressor(verbose=-1), XGBRegressor(enable_categorical=True)
    for (name, splits, family, groups), config in product(tables(), configs):
        model, found = SNGBMRegressor(config, distribution=family, verbose=False), []
        columns = splits[0][0].dropna(axis=1).columns
        for X, y, new, outcome in splits:
            model.fit(X, y, groups=groups)
            found.append(blanked(model, columns, new[:4_000], outcome[:4_000]))
        breaches, flagged, loss = (np.mean(part, axis=0) for part in zip(*found, strict=True))
        print(
            f"{name}, {type(config).__name__}: at worst {breaches.max():.1%} pass a limit "
            f"({columns[breaches.max(axis=1).argmax()]}). Of ordinary rows {flagged:.1%} are "
            f"flagged, and the loss is {loss:.4f}"
        )


def equal_models():
    """Two models with errors of one size, in forecasts that share errors by period or not."""
    rng = np.random.default_rng(0)
    for periods, shared in (12, 0.0), (12, 0.3), (50, 0.3):
        period, found = np.repeat(np.arange(periods), 50), []
        for _ in range(1_000):
            y = rng.lognormal(size=len(period))
            errors = shared * rng.normal(size=(2, periods))[:, period] + rng.normal(
                0, 0.3, (2, len(y))
            )
            dists = (families.LogNormal().distribution({"mu": mu, "psi": 0 * mu}) for mu in errors)
            found.append(metrics.compare(y, *dists, period if shared else None, score=0.9).p_value)
        print(f"{periods} periods, shared error {shared}: {np.mean(np.less(found, 0.05)):.1%}")


PARTS = {
    part.__name__: part
    for part in (generated_books, texas_book, replay, blanked_columns, equal_models)
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
