"""The families for zeros and counts, on real data."""

import contextlib
import io

import data
import numpy as np
import pandas as pd
import peers
from scipy import stats

from sngbm_plugins import SNGBMRegressor, metrics

EXPOSURE_BANDS = [0, 0.1, 0.25, 0.5, 0.75, 0.99, 3]


def zeros_by(label, bands, chance, is_zero, entity=None):
    """Predicted and actual shares of zeros, and their gap in standard errors.

    An entity's rows close together, so its gaps are summed before they are squared.
    """
    rows = pd.DataFrame({label: np.asarray(bands), "predicted": chance, "actual": is_zero})
    table = rows.groupby(label, observed=True).mean()
    gap = rows.actual - rows.predicted
    variance = (rows.predicted * (1 - rows.predicted)).groupby(rows[label], observed=True).sum()
    if entity is not None:
        by_entity = gap.groupby([rows[label], entity], observed=True).sum()
        variance = np.maximum(variance, (by_entity**2).groupby(level=0).sum())
    return table.assign(z=gap.groupby(rows[label], observed=True).sum() / np.sqrt(variance))


def deciles(values):
    return np.argsort(np.argsort(values)) * 10 // len(values) + 1


def our_zeros(X, y, X_test, y_test, groups=None):
    """The chance of zero on the test rows, and their NLL."""

    def offset(rows):
        # Twice the exposure about halves the odds of no claim. It is a feature too.
        return {"zero": -np.log(rows.exposure)} if "exposure" in rows else None

    model = SNGBMRegressor(distribution="zero_inflated_lognormal")
    model.fit(X, y, groups=groups, base_margin=offset(X))
    dist = model.predict_dist(X_test, base_margin=offset(X_test))
    return dist.cdf(0), metrics.nll(y_test, dist)


def xgboostlss_zeros(X, y, X_test, y_test, groups=None):
    """It takes neither groups nor offsets, so exposure is a feature alone."""
    from xgboostlss.distributions.ZALN import ZALN

    # Its search for start values begins near 1.
    unit = np.median(y[y > 0])
    fitted = peers.fit_xgboostlss(ZALN(initialize=True), X, y / unit)(X_test)
    location, sigma, chance = fitted.to_numpy().T
    positive = stats.lognorm(sigma, scale=unit * np.exp(location)).logpdf(y_test)
    return chance, -np.where(y_test == 0, np.log(chance), np.log1p(-chance) + positive).mean()


def tasks_with_zeros():
    """By name: the arguments of a fit, and the test rows' entities."""
    train, test = data.texas(keep_zeros=True)
    aside = pd.factorize(train.entity)[0] % 4 == 0
    parts = {"later months": (train, test), "other venues": (train[~aside], train[aside])}
    for name, (seen, new) in parts.items():
        yield f"Texas, {name}", (seen.X, seen.y, new.X, new.y, seen.entity), new.entity
    yield "fremtpl2", next(data.splits("fremtpl2", 1)), None


def zero_tables(chance, X_test, y_test, entity=None):
    bands = {"decile": deciles(chance)}
    if "exposure" in X_test:
        bands["exposure"] = pd.cut(X_test.exposure, EXPOSURE_BANDS)
    return [zeros_by(label, band, chance, y_test == 0, entity) for label, band in bands.items()]


def our_counts(X, y, X_test, y_test):
    for name in ("poisson", "negative_binomial"):
        dist = SNGBMRegressor(distribution=name).fit(X, y).predict_dist(X_test)
        yield name, metrics.nll(y_test, dist)


def peers_counts(X, y, X_test, y_test):
    from ngboost import distns
    from xgboostlss.distributions.NegativeBinomial import NegativeBinomial
    from xgboostlss.distributions.Poisson import Poisson

    # Its negative binomial diverges on this table, even at a fifth of our usual rate.
    with contextlib.redirect_stdout(io.StringIO()):
        dist = peers.fit_ngboost(X, y.astype(int), Dist=distns.Poisson)(X_test)
    yield "NGBoost, Poisson", -dist.dist.logpmf(y_test).mean()
    rate = peers.fit_xgboostlss(Poisson(response_fn="exp", initialize=True), X, y)(X_test).rate
    yield "XGBoostLSS, Poisson", -stats.poisson(rate).logpmf(y_test).mean()
    family = NegativeBinomial(response_fn_total_count="exp", initialize=True)
    fitted = peers.fit_xgboostlss(family, X, y)(X_test)
    dist = stats.nbinom(fitted.total_count, 1 - fitted.probs)
    yield "XGBoostLSS, NegativeBinomial", -dist.logpmf(y_test).mean()


def main():
    for name, arguments, entity in tasks_with_zeros():
        X_test, y_test = arguments[2:4]
        for method in (our_zeros, xgboostlss_zeros):
            chance, nll = method(*arguments)
            log_loss = -stats.bernoulli(chance).logpmf(y_test == 0).mean()
            print(f"\n{name}, {method.__name__}: NLL {nll:.4f}, of zero or not {log_loss:.4f}")
            for table in zero_tables(chance, X_test, y_test, entity):
                print(table.T.round(4).to_string(), flush=True)
    bikes = next(data.splits("bike_hourly", 1))
    for method in (our_counts, peers_counts):
        for name, nll in method(*bikes):
            print(f"bike_hourly, {name}: NLL {nll:.3f}", flush=True)


if __name__ == "__main__":
    main()
