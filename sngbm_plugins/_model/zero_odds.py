"""How the log-odds that an outcome is 0 depend on the row's exposure."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from .._arrays import Array
from .._calibration.corrections import beyond_chance

# The log-odds of 0 may bend at these quantiles of the exposure.
BENDS = np.linspace(0.1, 0.9, 9)
# Past these log-odds an event is as good as certain.
SUREST_ODDS = 10.0
# Some logs of exposures, and a value for each.
Table = tuple[tuple[float, ...], ...]


def read_odds(table: Table, logs: Array) -> Array:
    return np.interp(logs, np.array(table[0]), np.array(table[1]))


def fit_odds(logs: Array, is_zero: Array, others: Array) -> Table:
    """A Poisson event's log-odds or a flat line, with any departure that is beyond chance.

    The departure comes from a logistic regression beside the `others`.
    """
    bends = np.unique(np.quantile(logs, BENDS))
    rate = -np.log(is_zero.mean()) / np.exp(logs).mean()

    def terms(x: Array) -> Array:
        events = rate * np.exp(x)
        poisson = np.minimum(events + np.log(-np.expm1(-events)), SUREST_ODDS)
        hats = np.transpose([np.interp(x, bends, row) for row in np.eye(len(bends))])
        # The factors are the priors' deviations.
        return np.c_[10 * poisson, x, 0.1 * hats]

    own = terms(logs)
    fitted = LogisticRegression(solver="newton-cholesky").fit(np.c_[others, own], is_zero)
    found = fitted.coef_[0, others.shape[1] :]
    information = fitted.predict_proba(np.c_[others, own]).prod(axis=1)
    centred = own - np.average(own, axis=0, weights=information)

    def standard_errors(simple: Array) -> float:
        return float(np.sqrt(information @ (centred @ (found - simple)) ** 2))

    simple = min(-np.eye(len(found))[0] / 10, 0 * found, key=standard_errors)
    kept = simple + (found - simple) * beyond_chance(standard_errors(simple), 1.0)
    knots = np.union1d(bends, np.arange(logs.min() - 9, logs.max() + 9, 0.25))
    return tuple(knots.tolist()), tuple(((terms(knots) - own.mean(axis=0)) @ kept).tolist())
