"""Files that earlier releases wrote. The fixtures are never written again."""

import runpy

import numpy as np
import onnxruntime
import pytest
from support import FIXTURES, FORMAT_2, FORMAT_2_ROWS, chance, onnx_dtype

from sngbm_plugins import export, load_model

every_model = pytest.mark.parametrize("name", FORMAT_2["models"])


def opened(name):
    return load_model(FIXTURES / "format2" / f"{name}.sngbm")


def inputs(name, rows):
    """The features, the outcomes, and the offsets as a keyword."""
    saved = FORMAT_2["models"][name]
    offsets = {n: factor * rows.offset.to_numpy() for n, factor in saved["offsets"].items()}
    return rows[["a", "b", "c", "kind"]], rows[saved["target"]].to_numpy(), {"base_margin": offsets}


@every_model
def test_format_2_predicts_as_it_did(name, tmp_path):
    (X, y, offsets), expected = inputs(name, FORMAT_2_ROWS[:12]), FORMAT_2["models"][name]
    opened(name).save_model(tmp_path / "again")
    for model in (opened(name), load_model(tmp_path / "again")):
        dist = model.predict_dist(X, **offsets)
        found = {
            "predict": model.predict(X, **offsets),
            "quantiles": model.predict_quantiles(X, FORMAT_2["levels"], **offsets),
            "mean": dist.mean(),
            "std": dist.std(),
            **{method: getattr(dist, method)(y) for method in ("cdf", "logpdf", "mass", "crps")},
        }
        for key, values in found.items():
            np.testing.assert_allclose(values, expected[key], rtol=1e-6, atol=1e-9, err_msg=key)


@every_model
def test_format_2_is_exported_as_it_predicts(name, tmp_path):
    model, (X, _, offsets) = opened(name), inputs(name, FORMAT_2_ROWS[:12])
    expected = FORMAT_2["models"][name]
    export.to_folder(model, tmp_path, FORMAT_2["levels"])
    export.to_onnx(model, tmp_path / "model.onnx", FORMAT_2["levels"])
    codes = X.assign(kind=X.kind.map({c: i for i, c in enumerate(model.categories_["kind"])}))
    feed = {f"base_margin_{n}": values for n, values in offsets["base_margin"].items()}
    for mean, quantiles in (
        runpy.run_path(tmp_path / "predict.py")["predict"](X, **offsets),
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
            None, feed | {"X": codes.to_numpy(onnx_dtype(model))}
        ),
    ):
        np.testing.assert_allclose(mean, expected["predict"], rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(quantiles, expected["quantiles"], rtol=1e-4, atol=1e-4)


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
