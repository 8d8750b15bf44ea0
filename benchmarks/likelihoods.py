"""The families for zeros and counts, on real data."""

import contextlib
import io

import data
import numpy as np
import pandas as pd
import peers

from sngbm_plugins import SNGBMRegressor, metrics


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


def texas():
    """On the later months, then on other venues in the training months."""
    train, test = data.texas(keep_zeros=True)
    model = SNGBMRegressor(distribution="zero_inflated_lognormal")
    aside = pd.factorize(train.entity)[0] % 4 == 0
    for fitting, scored in ((train, test), (train[~aside], train[aside])):
        chance = (
            model.fit(fitting.X, fitting.y, groups=fitting.entity).predict_dist(scored.X).cdf(0)
        )
        yield zeros_by("decile", deciles(chance), chance, scored.y == 0, scored.entity)


def claims():
    X, y, X_test, y_test = next(data.splits("fremtpl2", 1))
    model = SNGBMRegressor(distribution="zero_inflated_lognormal")
    # Twice the exposure about halves the odds of no claim. It is a feature too, as that is rough.
    model.fit(X, y, base_margin={"zero": -np.log(X.exposure)})
    chance = model.predict_dist(X_test, base_margin={"zero": -np.log(X_test.exposure)}).cdf(0)
    bands = pd.cut(X_test.exposure, [0, 0.1, 0.25, 0.5, 0.75, 0.99, 3])
    return (
        zeros_by("decile", deciles(chance), chance, y_test == 0),
        zeros_by("exposure", bands, chance, y_test == 0),
    )


def bikes():
    X, y, X_test, y_test = next(data.splits("bike_hourly", 1))
    return {
        name: metrics.nll(y_test, SNGBMRegressor(distribution=name).fit(X, y).predict_dist(X_test))
        for name in ("poisson", "negative_binomial")
    }


def ngboost_bikes():
    from ngboost import NGBRegressor, distns

    X, y, X_test, y_test = next(data.splits("bike_hourly", 1))
    X, X_test, nll = peers.as_numbers(X), peers.as_numbers(X_test), {}
    for family in (distns.Poisson, distns.NegativeBinomial):
        model = NGBRegressor(
            family, n_estimators=1_000, learning_rate=0.1, early_stopping_rounds=50, random_state=0
        )
        with contextlib.redirect_stdout(io.StringIO()):
            model.fit(X, y.astype(int))
        nll[f"NGBoost's {family.__name__}"] = -model.score(X_test, y_test.astype(int))
    return nll


if __name__ == "__main__":
    for table in (*texas(), *claims()):
        print(table.round(4).to_string(), end="\n\n", flush=True)
    print("bike_hourly, test NLL:", bikes() | ngboost_bikes())
