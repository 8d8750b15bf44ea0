"""Other libraries for distributions and quantiles.

One that predicts a Normal is fit(X, y, ...) -> (X_new -> mean, sigma), and one for quantiles is
fit(X, y, levels) -> (X_new -> quantiles). Without a fixed config, each stops early on a fifth of
the rows.
"""

from itertools import islice

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from sngbm_plugins.families import Normal

PATIENCE = 50
ROUNDS = {"n_estimators": 3_000, "learning_rate": 0.05}
# With its defaults, NGBoost takes hours on more rows than this.
NGBOOST_ROWS = 10_000


def as_numbers(X):
    """Category codes, and -999 for a gap, for peers that take neither."""
    if not isinstance(X, pd.DataFrame):
        return X
    coded = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    return coded.astype(float).fillna(-999).to_numpy()


def split(*arrays):
    return train_test_split(*arrays, test_size=0.2, random_state=0)


def constant_sigma(X, y):
    X, X_stop, y, y_stop = split(X, y)
    model = XGBRegressor(
        **ROUNDS, subsample=0.8, early_stopping_rounds=PATIENCE, enable_categorical=True
    ).fit(X, y, eval_set=[(X_stop, y_stop)], verbose=False)
    sigma = np.sqrt(np.mean((model.predict(X_stop) - y_stop) ** 2))
    return lambda new: (model.predict(new), np.full(len(new), sigma))


def fit_ngboost(X, y, **options):
    """Returns X_new -> NGBoost's distribution at the best round."""
    from ngboost import NGBRegressor

    X, X_stop, y, y_stop = split(as_numbers(X), y)
    if len(y) > NGBOOST_ROWS:
        options = {"minibatch_frac": NGBOOST_ROWS / len(y), **ROUNDS, **options}
    model = NGBRegressor(**{"n_estimators": 3_000, **options}, verbose=False, random_state=0)
    model.fit(X, y, X_val=X_stop, Y_val=y_stop, early_stopping_rounds=PATIENCE)
    return lambda new: model.pred_dist(as_numbers(new), max_iter=model.best_val_loss_itr + 1)


def ngboost(X, y, **fixed):
    from ngboost import NGBRegressor

    if fixed:
        tree = DecisionTreeRegressor(max_depth=fixed.pop("max_depth"))
        predict = NGBRegressor(Base=tree, **fixed, verbose=False).fit(X, y).pred_dist
    else:
        predict = fit_ngboost(X, y)
    return lambda new: ((dist := predict(new)).loc, dist.scale)


def ngboost_lightning(X, y, **fixed):
    from ngboost_lightning import LightningBoostRegressor

    model = LightningBoostRegressor(**(fixed or ROUNDS), verbose=False, random_state=0)
    if fixed:
        model.fit(X, y)
        return lambda new: ((dist := model.pred_dist(new)).mean(), dist.scale)
    X, X_stop, y, y_stop = split(as_numbers(X), y)
    model.fit(X, y, X_val=X_stop, y_val=y_stop, early_stopping_rounds=PATIENCE)

    def predict(new):
        stages = model.staged_pred_dist(as_numbers(new))
        dist = next(islice(stages, model.best_val_loss_itr_, None))
        return dist.mean(), dist.scale

    return predict


def catboost(X, y, **fixed):
    from catboost import CatBoostRegressor

    options = {"loss_function": "RMSEWithUncertainty", "verbose": 0, "allow_writing_files": False}
    model = CatBoostRegressor(**options, **(fixed or ROUNDS))
    if fixed:
        model.fit(X, y)
    else:
        X, X_stop, y, y_stop = split(as_numbers(X), y)
        model.fit(X, y, eval_set=(X_stop, y_stop), early_stopping_rounds=PATIENCE)

    def predict(new):
        mean, variance = model.predict(as_numbers(new)).T
        return mean, np.sqrt(variance)

    return predict


def _fit_like_xgboost(regressor, X, y, fixed):
    if fixed:
        return regressor(**fixed).fit(X, y)
    X, X_stop, y, y_stop = split(as_numbers(X), y)
    model = regressor(**ROUNDS, max_depth=4, early_stopping_rounds=PATIENCE)
    return model.fit(X, y, eval_set=[(X_stop, y_stop)], verbose=False)


def xgboost_distribution(X, y, **fixed):
    from xgboost_distribution import XGBDistribution

    model = _fit_like_xgboost(XGBDistribution, X, y, fixed)
    return lambda new: tuple(model.predict(as_numbers(new)))


def hessboost(X, y, **fixed):
    from hessboost.sklearn import HessboostDistributionRegressor

    model = _fit_like_xgboost(HessboostDistributionRegressor, X, y, fixed)
    return lambda new: ((dist := model.predict_distribution(as_numbers(new))).mean(), dist.std())


def fit_xgboostlss(distribution, X, y):
    """Returns X_new -> a table of the distribution's parameters at the best round."""
    from xgboost import DMatrix
    from xgboostlss.model import XGBoostLSS

    X, X_stop, y, y_stop = split(as_numbers(X), y)
    model, train = XGBoostLSS(distribution), DMatrix(X, y)
    model.train(
        {"learning_rate": ROUNDS["learning_rate"], "max_depth": 4},
        train,
        ROUNDS["n_estimators"],
        evals=[(train, "train"), (DMatrix(X_stop, y_stop), "stop")],
        early_stopping_rounds=PATIENCE,
        verbose_eval=False,
    )
    model.booster = model.booster[: model.booster.best_iteration + 1]
    return lambda new: model.predict(DMatrix(as_numbers(new))).astype(float)


def xgboostlss(X, y):
    from xgboostlss.distributions.Gaussian import Gaussian

    # Its search for start values begins near 1.
    centre, unit = y.mean(), y.std()
    predict = fit_xgboostlss(Gaussian(initialize=True), X, (y - centre) / unit)
    return lambda new: tuple((predict(new).to_numpy() * unit + [centre, 0]).T)


def quantile_forest(X, y, levels):
    from quantile_forest import RandomForestQuantileRegressor

    options = {"min_samples_leaf": 5, "max_features": 0.5, "max_samples_leaf": None}
    forest = RandomForestQuantileRegressor(200, **options, random_state=0).fit(as_numbers(X), y)
    return lambda new: forest.predict(as_numbers(new), list(levels))


def _numbered(X):
    return X.set_axis(range(X.shape[1]), axis=1)


def lightgbm_quantiles(X, y, levels):
    """A model for each level, refitted on all rows with the rounds that a fifth of them chose."""
    X_fit, X_stop, y_fit, y_stop = split(X := _numbered(X), y)
    models = []
    for level in levels:
        params = {"objective": "quantile", "alpha": level, "learning_rate": 0.05, "num_leaves": 15}
        params |= {"verbose": -1, "num_threads": 1}
        stopping, stop = params | {"early_stopping_round": PATIENCE}, lgb.Dataset(X_stop, y_stop)
        trial = lgb.train(stopping, lgb.Dataset(X_fit, y_fit), 2_000, valid_sets=[stop])
        models.append(lgb.train(params, lgb.Dataset(X, y), trial.best_iteration))
    return lambda new: np.sort(np.transpose([model.predict(_numbered(new)) for model in models]))


def xgboost_quantiles(X, y, levels):
    """One model for all levels, refitted like LightGBM's."""
    options = {"objective": "reg:quantileerror", "quantile_alpha": levels, "learning_rate": 0.1}
    options |= {"max_depth": 4, "enable_categorical": True}
    X_fit, X_stop, y_fit, y_stop = split(X, y)
    trial = XGBRegressor(n_estimators=1_000, early_stopping_rounds=PATIENCE // 2, **options)
    trial.fit(X_fit, y_fit, eval_set=[(X_stop, y_stop)], verbose=False)
    model = XGBRegressor(n_estimators=trial.best_iteration + 1, **options).fit(X, y)
    return lambda new: np.sort(model.predict(new))


def catboost_quantiles(X, y, levels):
    from catboost import CatBoostRegressor

    loss = "MultiQuantile:alpha=" + ",".join(f"{level:.2f}" for level in levels)
    options = {"loss_function": loss, "learning_rate": 0.1, "border_count": 64, "thread_count": 1}
    options |= {"verbose": 0, "allow_writing_files": False}
    X_fit, X_stop, y_fit, y_stop = split(as_numbers(X), y)
    trial = CatBoostRegressor(600, **options)
    trial.fit(X_fit, y_fit, eval_set=(X_stop, y_stop), early_stopping_rounds=PATIENCE)
    model = CatBoostRegressor(trial.best_iteration_ + 1, **options).fit(as_numbers(X), y)
    return lambda new: np.sort(model.predict(as_numbers(new)))


def as_distribution(mean, sigma):
    return Normal().distribution({"mu": mean, "psi": np.log(sigma)})
