"""Set credit limits from a six-month revenue forecast, and back-test each rule.

A limit is the revenue that the lender counts on. It falls short when the real revenue is lower.
"""

import argparse

import numpy as np
import pandas as pd
from revenue_forecast import add_panel_arguments, load_panel

from sngbm_plugins import SNGBMRegressor, metrics
from sngbm_plugins.datasets import make_forecast_task

DEMANDED_ACCURACY = 0.9
# A forecast that is within 30% is at most 1.3 times the revenue.
TRUSTED_SHARE = 1 / 1.3
DISCOUNT = 0.5


def limits(dist, threshold):
    trusted = dist.relative_std() <= threshold
    return {
        "the median for everyone": dist.median(),
        "trust the confident, halve the rest": (
            dist.median() * TRUSTED_SHARE * np.where(trusted, 1, DISCOUNT)
        ),
        "10% quantile": dist.ppf(0.10),
        "5% quantile": dist.ppf(0.05),
        "1% quantile": dist.ppf(0.01),
    }


def back_test(revenue, limit):
    return {
        "falls short": np.mean(revenue < limit),
        "lent / revenue": limit.sum() / revenue.sum(),
        "shortfall / lent": np.maximum(limit - revenue, 0).sum() / (limit.sum() or 1),
    }


def load_task(arguments):
    """The forecasting task, and the family that suits it."""
    panel, whole = load_panel(arguments), not arguments.paper
    task = make_forecast_task(
        panel, keep_zeros=whole, horizon=arguments.horizon, short_histories=whole
    )
    return task, "zero_inflated_lognormal" if whole else "lognormal"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add_panel_arguments(parser)
    task, distribution = load_task(parser.parse_args(argv))
    train, test = task.split()
    # The threshold is a choice too, so it is made on entities that the model has not seen.
    aside = pd.factorize(train.entity)[0] % 5 == 0
    fitting, choosing = train[~aside], train[aside]
    model = SNGBMRegressor(distribution=distribution)
    model.fit(fitting.X, fitting.y, groups=fitting.entity)
    # The last bucket that is accurate enough by itself, not merely on average with the others.
    buckets = metrics.accuracy_by_uncertainty(choosing.y, model.predict_dist(choosing.X))
    confident = buckets[(buckets["accuracy"] >= DEMANDED_ACCURACY).cummin()]
    threshold = max(confident["max_uncertainty"], default=0.0)
    print(f"Trusting {len(confident)} of 10 buckets: a relative deviation up to {threshold:.3f}.")
    rules = limits(model.predict_dist(test.X), threshold)
    table = pd.DataFrame({rule: back_test(test.y, limit) for rule, limit in rules.items()}).T
    print(table.to_string(float_format="{:.1%}".format))
    return table


if __name__ == "__main__":
    main()
