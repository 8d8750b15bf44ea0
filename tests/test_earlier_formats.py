"""Files that earlier releases wrote. The fixtures are never written again."""

import runpy

import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, FORMAT_2, FORMAT_2_ROWS, FORMAT_3, FORMAT_3_ROWS, by_onnx, chance

from sngbm_plugins import export, load_model

SAVED, ROWS = {2: FORMAT_2, 3: FORMAT_3}, {2: FORMAT_2_ROWS[:12], 3: FORMAT_3_ROWS}
every_model = pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in SAVED for name in SAVED[version]["models"]]
)


def opened(name, version=2):
    return load_model(FIXTURES / f"format{version}" / f"{name}.sngbm")


def inputs(name, rows, version=2):
    """The features, the outcomes, and the offsets and any exposure as keywords."""
    saved = SAVED[version]["models"][name]
    offsets = {n: factor * rows.offset.to_numpy() for n, factor in saved["offsets"].items()}
    exposure = {"exposure": rows.years.to_numpy()} if saved.get("exposure") else {}
    X, y = rows[["a", "b", "c", "kind"]], rows[saved["target"]].to_numpy()
    return X, y, {"base_margin": offsets, **exposure}


@every_model
def test_it_predicts_as_it_did(version, name, tmp_path):
    (X, y, offsets), saved = inputs(name, ROWS[version], version), SAVED[version]
    opened(name, version).save_model(tmp_path / "again")
    for model in (opened(name, version), load_model(tmp_path / "again")):
        dist = model.predict_dist(X, **offsets)
        found = {
            "predict": model.predict(X, **offsets),
            "quantiles": model.predict_quantiles(X, saved["levels"], **offsets),
            "mean": dist.mean(),
            "std": dist.std(),
            **{method: getattr(dist, method)(y) for method in ("cdf", "logpdf", "mass", "crps")},
        }
        for key, values in found.items():
            expected = saved["models"][name][key]
            np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-9, err_msg=key)


@every_model
def test_it_is_exported_as_it_predicts(version, name, tmp_path):
    model, (X, _, offsets) = opened(name, version), inputs(name, ROWS[version], version)
    expected, levels = SAVED[version]["models"][name], SAVED[version]["levels"]
    export.to_folder(model, tmp_path, levels)
    feed = {f"base_margin_{n}": values for n, values in offsets["base_margin"].items()}
    feed |= {key: values for key, values in offsets.items() if key == "exposure"}
    for mean, quantiles in (
        runpy.run_path(tmp_path / "predict.py")["predict"](X, **offsets),
        by_onnx(model, X, tmp_path, levels, **feed),
    ):
        np.testing.assert_allclose(mean, expected["predict"], rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(quantiles, expected["quantiles"], rtol=1e-4, atol=1e-4)


def test_a_forecaster_of_format_3_predicts_as_it_did():
    panel = pd.read_csv(FIXTURES / "format3" / "panel.csv", parse_dates=["date"])
    found = opened("forecaster", 3).predict(panel, FORMAT_3["levels"])
    np.testing.assert_allclose(found, FORMAT_3["forecaster"], rtol=1e-5)


def test_format_3_remembers_its_periods():
    X, y, _ = inputs("by_period", FORMAT_3_ROWS[:9], 3)
    with pytest.warns(UserWarning, match="already"):
        opened("by_period", 3).calibrate(X, y, period=np.arange(9))


TOO_WIDE = pytest.mark.xfail(reason="after a fourfold change, its 90% intervals cover 95%")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[TOO_WIDE] * (n == "by_error")) for n in FORMAT_2["models"]]
)
@pytest.mark.filterwarnings("ignore:.*negative_binomial")
def test_format_2_is_updated_by_calibrate(name):
    X, y, offsets = inputs(name, FORMAT_2_ROWS)
    before = opened(name).predict_dist(X, **offsets).mean()
    *two, two_offsets = inputs(name, FORMAT_2_ROWS[:2])
    after = opened(name).calibrate(*two, **two_offsets).predict_dist(X, **offsets).mean()
    # A model without calibration has no earlier fit to keep.
    assert name == "uncalibrated" or np.allclose(after, before)
    if opened(name).bounds == "auto":
        dist = opened(name).calibrate(X, 4 * y, **offsets).predict_dist(X, **offsets)
        pit = dist.pit(4 * y)
        if name == "poisson":
            # It has no spread of its own to follow with, so only its level can be right.
            assert dist.mean().mean() == pytest.approx(4 * y.mean(), abs=4 * y.std() / 20)
            return
        assert pit.mean() == pytest.approx(0.5, abs=chance(400, share=0.5))
        assert np.mean(abs(pit - 0.5) < 0.45) == pytest.approx(0.9, abs=chance(400))
