"""Other probabilistic boosting libraries, each as fit(X, y, ...) -> (X_new -> mean, sigma).

Without a fixed config, a peer stops early on a fifth of the rows.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from xgboost import XGBRegressor

from sngbm_plugins.families import Normal

PATIENCE, MOST_ROUNDS = 50, 3_000


def as_numbers(X):
    """Category codes, and -999 for a gap, for peers that take neither."""
    if not isinstance(X, pd.DataFrame):
        return X
    coded = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    return coded.astype(float).fillna(-999).to_numpy()


def _split(X, y):
    return train_test_split(X, y, test_size=0.2, random_state=0)


def constant_sigma(X, y):
    X, X_stop, y, y_stop = _split(X, y)
    model = XGBRegressor(
        n_estimators=MOST_ROUNDS,
        learning_rate=0.05,
        subsample=0.8,
        early_stopping_rounds=PATIENCE,
        enable_categorical=True,
    ).fit(X, y, eval_set=[(X_stop, y_stop)], verbose=False)
    sigma = np.sqrt(np.mean((model.predict(X_stop) - y_stop) ** 2))
    return lambda new: (model.predict(new), np.full(len(new), sigma))


def ngboost(X, y):
    from ngboost import NGBRegressor

    X, X_stop, y, y_stop = _split(as_numbers(X), y)
    model = NGBRegressor(n_estimators=MOST_ROUNDS, verbose=False, random_state=0)
    model.fit(X, y, X_val=X_stop, Y_val=y_stop, early_stopping_rounds=PATIENCE)

    def predict(new):
        dist = model.pred_dist(as_numbers(new), max_iter=model.best_val_loss_itr + 1)
        return dist.params["loc"], dist.params["scale"]

    return predict


def catboost(X, y, **fixed):
    from catboost import CatBoostRegressor

    options = {"loss_function": "RMSEWithUncertainty", "verbose": 0, "allow_writing_files": False}
    if fixed:
        model = CatBoostRegressor(**options, **fixed).fit(X, y)
    else:
        X, X_stop, y, y_stop = _split(as_numbers(X), y)
        model = CatBoostRegressor(**options, n_estimators=MOST_ROUNDS, learning_rate=0.05)
        model.fit(X, y, eval_set=(X_stop, y_stop), early_stopping_rounds=PATIENCE)

    def predict(new):
        mean, variance = model.predict(as_numbers(new)).T
        return mean, np.sqrt(variance)

    return predict


def xgboost_distribution(X, y, **fixed):
    from xgboost_distribution import XGBDistribution

    if fixed:
        model = XGBDistribution(**fixed).fit(X, y)
    else:
        X, X_stop, y, y_stop = _split(as_numbers(X), y)
        model = XGBDistribution(
            n_estimators=MOST_ROUNDS,
            learning_rate=0.05,
            max_depth=4,
            early_stopping_rounds=PATIENCE,
        ).fit(X, y, eval_set=[(X_stop, y_stop)], verbose=False)
    return lambda new: tuple(model.predict(as_numbers(new)))


def hessboost(X, y, **fixed):
    from hessboost.sklearn import HessboostDistributionRegressor as Regressor

    if fixed:
        model = Regressor(**fixed).fit(X, y)
    else:
        X, X_stop, y, y_stop = _split(as_numbers(X), y)
        model = Regressor(
            n_estimators=MOST_ROUNDS,
            learning_rate=0.05,
            max_depth=4,
            early_stopping_rounds=PATIENCE,
        ).fit(X, y, eval_set=[(X_stop, y_stop)], verbose=False)

    def predict(new):
        dist = model.predict_distribution(as_numbers(new))
        return dist.mean(), dist.std()

    return predict


def as_distribution(mean, sigma):
    return Normal().distribution({"mu": mean, "psi": np.log(sigma)})
