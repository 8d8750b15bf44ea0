"""`export.to_onnx` and `export.to_folder`, served in a process without this package."""

import importlib.util
import json
import os
import pickle
import subprocess
import sys

import lightgbm as lgb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TimeSeriesSplit
from support import FIXTURES, FORMAT_1_ROWS, estimator, sample

from sngbm_plugins import SNGBMRegressor, export, families, load_model

LEVELS = [0.01, 0.3, 0.5, 0.95]
SERVE = """
import importlib.util, pathlib, pickle, sys
sys.modules["sngbm_plugins"] = None
import onnxruntime
onnxruntime.disable_telemetry_events()
for folder in pathlib.Path(sys.argv[1]).iterdir():
    X, codes, offsets = pickle.loads((folder / "rows").read_bytes())
    spec = importlib.util.spec_from_file_location("predict", folder / "predict.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    inputs = {"X": codes, **{f"base_margin_{name}": values for name, values in offsets.items()}}
    by_onnx = onnxruntime.InferenceSession(folder / "model.onnx").run(["mean", "quantiles"], inputs)
    (folder / "served").write_bytes(pickle.dumps([script.predict(X, offsets), by_onnx]))
"""


def table(rows, seed):
    drawn, rng = sample(rows, seed), np.random.default_rng(seed + 10)
    X = pd.DataFrame(drawn.X[:, :3].astype(np.float32), columns=["a", "b", "c c"])
    code = rng.integers(40, size=rows)
    X["town"] = pd.Categorical.from_codes(code, [f"t{i}" for i in range(45)][::-1])
    X["band"] = pd.cut(drawn.X[:, 3], np.linspace(-1, 1, 6))
    X.loc[::13, ["a", "town"]] = np.nan
    raw = {
        "mu": 2 + drawn.mu / 3 + code % 3 / 3 + (drawn.X[:, 3] > 0.2),
        "psi": np.log(drawn.sigma),
    }
    return X, raw | {"zero": 2 * drawn.X[:, 1]}


(X, RAW), (X_NEW, _) = table(2_500, 0), table(400, 1)
X_NEW.loc[::7, "b"] = np.nan
X_NEW.loc[::11, "town"] = "t0"
OFFSET = np.linspace(-1, 1, len(X))


def draw(name):
    return families.as_family(name).distribution(RAW).rvs(random_state=5)


def cases(backend):
    """By name: a fitted model, and its target."""

    def fit(y, config=None, fit_arguments=None, **arguments):
        model = SNGBMRegressor(estimator(backend, **config or {}), **arguments)
        return model.fit(X, y, **fit_arguments or {}), y

    names = [n for n, f in families._base.FAMILIES.items() if f.__module__.startswith("sngbm")]
    yield from ((name, fit(draw(name), distribution=name)) for name in names)
    spending, rounded = draw("zero_inflated_lognormal"), np.round(draw("lognormal"))
    yield "masses and ranks", fit(spending)
    yield "masses on logs", fit(rounded * (spending > 0), distribution="zero_inflated_lognormal")
    yield "given bounds", fit(np.clip(draw("normal"), 1, 4), bounds=(1, 4))
    yield "monotone", fit(spending, {"monotone_constraints": (1, 0, 0, 0, 0)})
    rising = {"monotone_constraints": (1, 0, 0, 0, 0)}
    yield "monotone within two bounds", fit(np.clip(draw("normal"), 1, 4), rising)
    yield "monotone with no bound", fit((draw("normal") - 3) * (spending > 0), rising)
    falling = {"psi": {"monotone_constraints": (-1, 0, 0, 0, 0)}}
    yield "monotone quantiles", fit(spending, rising, calibration="monotone")
    yield "rare losses", fit(spending * (OFFSET > 0.8))
    yield "offsets and masses", fit(spending, None, {"base_margin": OFFSET})
    yield "one shape in bounds", fit(draw("gamma"), bounds=(0, None), calibration="shape")
    yield "a floor", fit(spending, rising, booster_params=falling)
    growing = np.minimum(draw("lognormal") * np.exp(2 * OFFSET), 150)
    yield "a trend on logs", fit(growing, distribution="lognormal", cv=TimeSeriesSplit(3))
    yield "far from 0", fit(draw("normal") + 1e4)
    yield "large counts", fit(np.round(draw("gamma") * 1e3), distribution="negative_binomial")
    yield (
        "offsets",
        fit(
            draw("lognormal"),
            None,
            {"base_margin": {"mu": OFFSET, "psi": OFFSET / 9}},
            distribution="lognormal",
        ),
    )
    tweedie = {"objective": "reg:tweedie" if backend == "xgboost" else "tweedie"}
    yield "tweedie", fit(spending, tweedie, {"base_margin": OFFSET})
    yield (
        "dart",
        fit(
            draw("normal"),
            {"booster" if backend == "xgboost" else "boosting": "dart", "rate_drop": 0.2},
        ),
    )
    plain = estimator(
        backend, **tweedie, **{"enable_categorical": True} if backend == "xgboost" else {}
    )
    plain.fit(X[:1_000].assign(band=X.band.cat.rename_categories(str)[:1_000]), spending[:1_000])
    frozen = SNGBMRegressor(FrozenEstimator(plain), distribution="zero_inflated_lognormal")
    yield "frozen", (frozen.fit(X[1_000:], spending[1_000:]), spending)


def as_codes(model, X):
    codes = X.copy()
    for name, categories in model.categories_.items():
        position = pd.Index(categories).get_indexer(X[name].astype(object).map(str))
        codes[name] = np.where(X[name].isna(), np.nan, position)
    return codes.to_numpy(np.float32)


@pytest.mark.filterwarnings("ignore")
def test_both_exports_reproduce_every_kind_of_model(backend, tmp_path):
    expected, used = {}, set()
    for name, (model, y) in cases(backend):
        offsets = {n: np.linspace(-2, 2, len(X_NEW)) for n in model.model_.offset_names}
        export.to_folder(model, tmp_path / name, LEVELS)
        export.to_onnx(model, tmp_path / name / "model.onnx", LEVELS)
        (tmp_path / name / "rows").write_bytes(
            pickle.dumps([X_NEW, as_codes(model, X_NEW), offsets])
        )
        given = {"base_margin": offsets}
        tie = 1e-6 * (model.family_.name in ("poisson", "negative_binomial"))
        expected[name] = (
            model.predict(X_NEW, **given),
            # A count's quantile jumps where float32's rounding takes its cdf past the level.
            *(model.predict_quantiles(X_NEW, np.add(LEVELS, d), **given) for d in (-tie, tie)),
            y.std(),
        )
        used |= {
            part for part, value in vars(model.model_.calibration).items() if value is not None
        }
    assert used >= {"shape", "transformation"}
    subprocess.run([sys.executable, "-c", SERVE, tmp_path], check=True)
    for name, (wanted, low, high, spread) in expected.items():
        for mean, quantiles in pickle.loads((tmp_path / name / "served").read_bytes()):
            np.testing.assert_allclose(mean, wanted, rtol=0, atol=1e-3 * spread, err_msg=name)
            nearest = quantiles.clip(low, high)
            np.testing.assert_allclose(quantiles, nearest, rtol=0, atol=1e-3 * spread, err_msg=name)


def script_in(folder):
    spec = importlib.util.spec_from_file_location("predict", folder / "predict.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    return script


@pytest.mark.parametrize("family", ["lognormal", "zero_inflated_lognormal", "student_t"])
def test_a_model_of_format_1_is_exported(family, tmp_path):
    model = load_model(FIXTURES / "format1" / f"{family}.sngbm")
    export.to_folder(model, tmp_path, LEVELS)
    mean, quantiles = script_in(tmp_path).predict(FORMAT_1_ROWS)
    np.testing.assert_allclose(mean, model.predict(FORMAT_1_ROWS), rtol=1e-4)
    np.testing.assert_allclose(quantiles, model.predict_quantiles(FORMAT_1_ROWS, LEVELS), atol=1e-3)


def test_names_and_categories_stay_data(backend, tmp_path):
    hostile = '"""); raise SystemExit #\n'
    frame = pd.DataFrame({hostile: np.where(X.b > 0, hostile, "07000"), "x": X.a})
    model = SNGBMRegressor(estimator(backend)).fit(frame, draw("normal") + 9 * (X.b > 0))
    export.to_folder(model, tmp_path)
    export.to_onnx(model, tmp_path / "model.onnx")
    assert "SystemExit" not in (tmp_path / "predict.py").read_text()
    rows = {hostile: [hostile, 7000, "new", None], "x": [0.1, None, 0.2, 0.3]}
    same = pd.DataFrame(rows | {hostile: [hostile, "07000", None, None]})
    np.testing.assert_allclose(script_in(tmp_path).predict(rows)[0], model.predict(same), atol=1e-4)
    metadata = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_modelmeta()
    assert json.loads(metadata.custom_metadata_map["columns"])[0]["name"] == hostile
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)


def test_a_failed_export_leaves_the_earlier_one_and_other_files(fitted, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    export.to_folder(fitted, tmp_path, [0.1])
    export.to_onnx(fitted, tmp_path / "model.onnx", [0.1])
    before, calls = {path.name: path.read_bytes() for path in tmp_path.iterdir()}, []

    def disk_fills(_):
        calls.append(1)
        if len(calls) > 2:
            raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_fills)
    for write, path in ((export.to_folder, tmp_path), (export.to_onnx, tmp_path / "model.onnx")):
        with pytest.raises(OSError, match="No space"):
            write(fitted, path, [0.2])
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_refusals(fitted, tmp_path):
    (tmp_path / "predict.py").write_text("mine")
    with pytest.raises(FileExistsError, match=r"predict\.py"):
        export.to_folder(fitted, tmp_path)
    with pytest.raises(ValueError, match="between 0 and 1"):
        export.to_onnx(fitted, tmp_path / "model.onnx", [0, 0.5])
    linear = SNGBMRegressor(lgb.LGBMRegressor(n_estimators=5, linear_tree=True)).fit(
        X, draw("normal")
    )
    with pytest.raises(ValueError, match="linear_tree"):
        export.to_onnx(linear, tmp_path / "model.onnx")
    export.to_folder(linear, tmp_path / "linear")
    np.testing.assert_allclose(
        script_in(tmp_path / "linear").predict(X_NEW)[0], linear.predict(X_NEW)
    )
