"""What a lender does with a model: add up a book, watch for drift, and wrap an approved model."""

from itertools import product

import data
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy import stats
from sklearn.frozen import FrozenEstimator
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor, families, metrics, portfolio, validation
from sngbm_plugins.datasets import make_forecast_task

ZEROS = "zero_inflated_lognormal"
CONFIG = XGBRegressor(n_estimators=60, learning_rate=0.15, max_depth=5)


def holds(totals, actual):
    low, high = totals.interval(0.9)
    return (low <= actual) & (actual <= high), (high - low) / 2 / totals.mean()


def generated_totals(share, past, seed, firms=300, future=200):
    """How often a book's 90% interval holds, and its width over the true one's."""
    rng = np.random.default_rng(seed)
    mu, psi = rng.normal(10, 1, firms), rng.normal(-1.2, 0.3, firms)

    def scores(periods):
        shock, own = rng.normal(size=(periods, 1)), rng.normal(size=(periods, firms))
        return np.sqrt(share) * shock + np.sqrt(1 - share) * own

    pit, period = stats.norm.cdf(scores(past)).ravel(), np.repeat(np.arange(past), firms)
    dist = families.LogNormal().distribution({"mu": mu, "psi": psi})
    dependence = portfolio.fit_dependence(pit, period, np.tile(dist.mean(), past))
    totals = portfolio.total(dist, dependence)
    actual = np.exp(mu + np.exp(psi) * scores(20_000)).sum(axis=1)
    true_width = np.ptp(np.quantile(actual, [0.05, 0.95]))
    return holds(totals, actual[:future])[0].mean(), np.ptp(totals.interval(0.9)) / true_width


def rolling(task, months):
    """The last months' rows, each with its distribution from a model of the months before."""
    for train, test in validation.PeriodSplit(task.origin, months, test_size=1).split():
        past, now = task[train], task[test]
        model = SNGBMRegressor(CONFIG, distribution=ZEROS, verbose=False)
        dist = model.fit(past.X, past.y, groups=past.entity).predict_dist(now.X)
        size = pd.qcut(dist.mean(), 5, labels=False)
        columns = {"period": now.origin, "entity": now.entity, "y": now.y, "segment": size}
        yield pd.DataFrame(columns).assign(pit=dist.pit(now.y), mean=dist.mean()), dist


def texas_totals(months, first=4):
    """Segments are fifths by predicted size. Dependence comes from earlier months alone."""
    books, segments = [], []
    for position, (now, dist) in list(enumerate(months))[first:]:
        past = pd.concat(rows for rows, _ in months[:position])
        known = past.pit, past.period, past["mean"]
        books.append(holds(portfolio.total(dist, portfolio.fit_dependence(*known)), now.y.sum()))
        dependence = portfolio.fit_dependence(*known, segment=past.segment)
        totals = portfolio.total(dist, dependence, now.segment, segment=now.segment)
        segments.append(holds(totals, now.groupby("segment").y.sum().to_numpy()))
    for name, results in (("the book", books), ("segments", segments)):
        held, width = np.concatenate(results, axis=1)
        print(f"Texas, {name}: {held.sum():.0f} of {len(held)} hold, ±{width.mean():.1%} wide")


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
    return model, later


def drift(model, later):
    """Revenue is made to fall by 15% from the third month on."""
    month = np.unique(later.origin, return_inverse=True)[1]
    y, fell, following = later.y * np.where(month >= 2, 0.85, 1), month == 2, month == 3
    print(metrics.coverage_by(y, model.predict_dist(later.X), month).iloc[:, [1, 4, 7, 8]])
    model.calibrate(later.X[fell], y[fell])
    ratio = model.predict(later.X[following]).sum() / y[following].sum()
    print(f"After calibrate, the next month's predicted over actual total is {ratio:.3f}")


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
    for past, share in product((200, 12), (0, 0.02, 0.2)):
        covered, width = np.array([generated_totals(share, past, seed) for seed in range(20)]).T
        print(
            f"Shock {share:.0%}, {past} periods: {covered.mean():.1%} hold ({covered.min():.1%} to "
            f"{covered.max():.1%}), {width.mean():.2f} times as wide (up to {width.max():.2f})"
        )
    panel = pd.read_parquet(data.FOLDER / "texas_venues_monthly.parquet")
    monthly = make_forecast_task(panel, keep_zeros=True, horizon=1).known()
    texas_totals(list(rolling(monthly, 22)))
    drift(*venue_sums(monthly))
    frozen()
    tweedie()
