"""Generated data with a known distribution, and small helpers that many tests use."""

import doctest
import importlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

import data
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost as xgb
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

from sngbm_plugins import export

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
# What release 0.1.0 trained its saved models on, and what it predicted for the first five rows.
FORMAT_1_ROWS = pd.read_csv(FIXTURES / "format1" / "rows.csv", float_precision="round_trip")
FORMAT_1 = json.loads((FIXTURES / "format1" / "expected.json").read_text())
# Rows that release 0.2.0's saved models have not seen, and what it predicted for the first twelve.
FORMAT_2_ROWS = pd.read_csv(FIXTURES / "format2" / "rows.csv")
FORMAT_2 = json.loads((FIXTURES / "format2" / "expected.json").read_text())
# The same for release 0.3.0. The last three rows are unfamiliar.
FORMAT_3_ROWS = pd.read_csv(FIXTURES / "format3" / "rows.csv")
FORMAT_3 = json.loads((FIXTURES / "format3" / "expected.json").read_text())
needs_data = pytest.mark.skipif(
    not data.FOLDER.is_dir(), reason="the real data sets are absent; set SNGBM_DATA to their folder"
)


def run_page(page, marker="\n", **names):
    """Run the Python blocks of a docs page that follow `marker`, and return their names.

    By default those are the blocks after an empty line.
    """
    names["__name__"] = __name__
    for code in re.findall(rf"{marker}\n```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(code, names)
    return names


def run_examples(module, **names):
    failed, attempted = doctest.testmod(importlib.import_module(module), extraglobs=names)
    assert attempted and not failed


def estimator(backend, **params):
    params = {"n_estimators": 30, "learning_rate": 0.2, "max_depth": 3, **params}
    if backend == "xgboost":
        return XGBRegressor(**params)
    return LGBMRegressor(verbose=-1, **params)


def default_config(backend):
    """What the backends do by default, which overfits."""
    return (
        XGBRegressor(enable_categorical=True) if backend == "xgboost" else LGBMRegressor(verbose=-1)
    )


def native(booster, X, **options):
    """A native booster's ordinary prediction."""
    is_xgboost = isinstance(booster, xgb.Booster)
    return booster.predict(xgb.DMatrix(X, enable_categorical=True, **options) if is_xgboost else X)


def onnx_dtype(model):
    """For a model of float64 features."""
    return np.float64 if model.model_.backend == "lightgbm" else np.float32


def by_onnx(model, X, folder, levels, **inputs):
    """The mean and the quantiles of a frame's rows, by the docs' recipe."""
    export.to_onnx(model, folder / "model.onnx", levels)
    session, codes = onnxruntime.InferenceSession(folder / "model.onnx"), {}
    for name, listed in zip(
        X, json.loads(session.get_modelmeta().custom_metadata_map["columns"]), strict=True
    ):
        codes[name] = X[name]
        if listed["categories"] is not None:
            places = pd.Index(listed["categories"]).get_indexer(X[name].astype(object))
            codes[name] = np.where(X[name].isna(), np.nan, places)
    dtype = np.float64 if "double" in session.get_inputs()[0].type else np.float32
    return session.run(None, {"X": pd.DataFrame(codes).astype(dtype).to_numpy(), **inputs})


@dataclass
class Sample:
    X: np.ndarray
    y: np.ndarray
    mu: np.ndarray
    sigma: np.ndarray


def sample(rows, seed=0):
    """Features 0 and 1 drive the mean, feature 2 the spread alone, and 3 and 4 nothing."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 5))
    mu, sigma = 3 * X[:, 0] + np.sin(3 * X[:, 1]), 0.5 * np.exp(X[:, 2])
    return Sample(X, mu + sigma * rng.standard_normal(rows), mu, sigma)


TRAIN, TEST = sample(2_500), sample(5_000, seed=1)
for shared in (TRAIN.X, TRAIN.y, TEST.X, TEST.y):
    shared.flags.writeable = False


def covered(dist, y, level=0.9):
    low, high = dist.interval(level)
    return np.mean((low <= y) & (y <= high))


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def assert_same(one, other, tolerance=0):
    assert one.params.keys() == other.params.keys()
    for name in one.params:
        np.testing.assert_allclose(one.params[name], other.params[name], rtol=0, atol=tolerance)
    np.testing.assert_allclose(
        one.ppf(0.9), other.ppf(0.9), rtol=10 * tolerance, atol=10 * tolerance
    )


def readable(value):
    """A test's id, without the addresses of functions, which differ from run to run."""
    return re.sub(r" at 0x\w+", "", str(value))


def chance(*counts, share=0.9):
    """3.3 standard errors of a share that rests on samples of these sizes: once in 1,000 tries."""
    return 3.3 * np.sqrt(share * (1 - share) * sum(1 / count for count in counts))


def covered_by_pit(dist, y):
    """The share in the central 90%, where point masses cannot flatter it."""
    return np.mean(np.abs(dist.pit(y) - 0.5) <= 0.45)
