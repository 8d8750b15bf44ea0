"""Is it a drop-in for any config? Seeded random configs on both backends, against the plain fit."""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor, metrics

TRAIN_ROWS, TEST_ROWS, FEATURES = 3_000, 5_000, 8


def draw_config(rng, backend):
    def sometimes(value, otherwise):
        return value if rng.random() < 0.4 else otherwise

    shared = {
        "n_estimators": int(rng.integers(20, 200)),
        "learning_rate": 10 ** rng.uniform(-1.7, -0.3),
        "max_depth": int(rng.integers(2, 9)),
        "subsample": sometimes(rng.uniform(0.5, 1), 1.0),
        "colsample_bytree": sometimes(rng.uniform(0.4, 1), 1.0),
        "reg_lambda": 10 ** rng.uniform(-2, 2),
        "reg_alpha": sometimes(10 ** rng.uniform(-1, 2), 0.0),
        "max_delta_step": sometimes(rng.uniform(2, 20), 0.0),
        "max_bin": int(rng.choice([32, 255])),
        "monotone_constraints": sometimes((1,) + (0,) * (FEATURES - 1), None),
        "n_jobs": 1,
    }
    groups = sometimes([[0, 1, 2, 3], [2, 3, 4, 5, 6, 7]], None)
    gain, leaves, leaf_size = (
        sometimes(10 ** rng.uniform(0, 3), 0.0),
        rng.integers(4, 64),
        rng.integers(1, 60),
    )
    if backend == "xgboost":
        return XGBRegressor(
            **shared,
            interaction_constraints=groups and str(groups),
            gamma=gain,
            min_child_weight=leaf_size,
            num_parallel_tree=sometimes(2, 1),
            **sometimes({"grow_policy": "lossguide", "max_leaves": leaves}, {}),
        )
    goss = {"data_sample_strategy": "goss", "subsample": 1.0}
    return LGBMRegressor(
        **shared | sometimes(goss, {"subsample_freq": 1}),
        interaction_constraints=groups,
        min_split_gain=gain,
        min_child_samples=leaf_size,
        num_leaves=leaves,
        extra_trees=sometimes(True, False),
        verbose=-1,
    )


def trial(seed):
    rng, backend = np.random.default_rng(seed), ("xgboost", "lightgbm")[seed % 2]
    config = draw_config(rng, backend)
    X = rng.uniform(0, 1, (TRAIN_ROWS + TEST_ROWS, FEATURES))
    offset = 20 * rng.standard_normal(len(X)) if rng.random() < 0.3 else None
    weight = rng.lognormal(0, 0.7, TRAIN_ROWS) if rng.random() < 0.4 else None
    noise = rng.standard_t(5, len(X)) if rng.random() < 0.5 else rng.standard_normal(len(X))
    y = 10 * X[:, 0] + 10 * np.sin(np.pi * X[:, 1] * X[:, 2]) + 20 * (X[:, 3] - 0.5) ** 2
    y = y - 12 + np.exp(1.5 * X[:, 4]) * noise + (0 if offset is None else offset)
    train, test = slice(TRAIN_ROWS), slice(TRAIN_ROWS, None)
    margin, test_margin = (None, None) if offset is None else (offset[train], offset[test])

    model = SNGBMRegressor(config).fit(X[train], y[train], weight, base_margin=margin)
    dist = model.predict_dist(X[test], base_margin=test_margin)
    mean = model.predict(X[test], base_margin=test_margin)
    higher = model.predict(X[test] + 0.1 * np.eye(FEATURES)[0], base_margin=test_margin)
    if backend == "xgboost":
        config.fit(X[train], y[train], sample_weight=weight, base_margin=margin)
        plain = config.predict(X[test], base_margin=test_margin)
    else:
        config.fit(X[train], y[train], sample_weight=weight, init_score=margin)
        plain = config.predict(X[test]) + (0 if offset is None else test_margin)
    return {
        "backend": backend,
        "finite": bool(np.isfinite(dist.interval(0.99)).all()),
        "monotone": not config.monotone_constraints or bool((higher >= mean - 1e-5).all()),
        "coverage": metrics.coverage(y[test], dist),
        "rmse_ratio": np.sqrt(np.mean((mean - y[test]) ** 2) / np.mean((plain - y[test]) ** 2)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configs", type=int, default=200)
    seeds = range(parser.parse_args().configs)
    table = pd.DataFrame(Parallel(-1)(delayed(trial)(seed) for seed in seeds))
    print(
        table.groupby("backend")[["coverage", "rmse_ratio"]].agg(["min", "median", "max"]).round(3)
    )
    holds = (
        table.finite
        & table.monotone
        & table.coverage.between(0.86, 0.94)
        & (table.rmse_ratio <= 1.03)
    )
    print(f"{holds.sum()} of {len(table)} meet every condition.")
    if not holds.all():
        print(table[~holds])


if __name__ == "__main__":
    main()
