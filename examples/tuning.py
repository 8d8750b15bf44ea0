"""Tune for the whole distribution, by its NLL: with GridSearchCV, then with Optuna's pruning."""

import optuna
import sklearn
from optuna_integration import XGBoostPruningCallback
from sklearn.model_selection import GridSearchCV, GroupKFold
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor, metrics
from sngbm_plugins.datasets import make_sme_revenue

FEATURES = ["sector", "employees", "concentration", "month", "last_revenue"]


def grid_search(X, y, firm):
    model = SNGBMRegressor(XGBRegressor(n_estimators=40), distribution="lognormal", cv=3)
    # Without routing, the groups would reach the search's folds but not the model's own.
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            model.set_fit_request(groups=True),
            {"estimator__max_depth": [4, 12]},
            scoring=metrics.nll_scorer,
            cv=GroupKFold(3),
        )
        return search.fit(X, y, groups=firm)


def optuna_search(X, y, firm):
    held_out = firm % 4 == 0

    def objective(trial):
        estimator = XGBRegressor(
            n_estimators=60,
            max_depth=trial.suggest_int("max_depth", 2, 8),
            learning_rate=trial.suggest_float("learning_rate", 0.01, 0.5, log=True),
            callbacks=[XGBoostPruningCallback(trial, "validation_0-nll")],
        )
        model = SNGBMRegressor(estimator, distribution="lognormal", cv=3)
        eval_set = [(X[held_out], y[held_out])]
        model.fit(X[~held_out], y[~held_out], groups=firm[~held_out], eval_set=eval_set)
        return metrics.nll(y[held_out], model.predict_dist(X[held_out]))

    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=15),
    )
    study.optimize(objective, n_trials=8)
    return study


def main():
    panel = make_sme_revenue(300, 12)
    rows = panel[FEATURES], panel["target"], panel["entity"]
    search, study = grid_search(*rows), optuna_search(*rows)
    print(f"GridSearchCV: {search.best_params_}, NLL {-search.best_score_:.3f}")
    print(f"Optuna: {study.best_params}, NLL {study.best_value:.3f}")
    return search, study


if __name__ == "__main__":
    main()
