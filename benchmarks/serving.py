"""One row's latency, from features to the mean and three quantiles, by each way of serving."""

import runpy
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor, export
from sngbm_plugins.datasets import make_sme_revenue

LEVELS = [0.05, 0.5, 0.95]
CONFIGS = {"XGBoost": XGBRegressor(n_jobs=1), "LightGBM": LGBMRegressor(n_jobs=1, verbose=-1)}
FAMILIES = (
    "normal lognormal zero_inflated_lognormal student_t laplace gamma negative_binomial poisson"
)


def ways_to_serve(model, folder):
    export.to_onnx(model, folder / "model.onnx", LEVELS)
    export.to_folder(model, folder, LEVELS)
    runtime = onnxruntime.InferenceSession(folder / "model.onnx")
    return {
        "ONNX": lambda X: runtime.run(None, {"X": X}),
        "folder": runpy.run_path(folder / "predict.py")["predict"],
        "package": lambda X: (model.predict(X), model.predict_quantiles(X, LEVELS)),
    }


def measure(model, X, spread):
    with tempfile.TemporaryDirectory() as folder:
        ways = ways_to_serve(model, Path(folder))
        expected = np.column_stack(ways["package"](X))
        for name, serve in ways.items():
            gap = np.abs(np.column_stack(serve(X)) - expected).max() / spread
            seconds = np.median(
                timeit.repeat(lambda serve=serve: serve(X[:1]), number=1, repeat=200)
            )
            yield f"{name} {1000 * seconds:.2f} ms (gap {gap:.0e})"


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    panel = make_sme_revenue(500, 12)
    X = panel[["employees", "concentration", "last_revenue"]].to_numpy(np.float32)
    closed = np.random.default_rng(0).random(len(X)) < 0.1
    for family in FAMILIES.split():
        is_count = family in ("negative_binomial", "poisson")
        y = np.ceil(panel.target / 5_000) if is_count else panel.target
        y = y * ~closed if family.startswith("zero") else y
        for backend, config in CONFIGS.items():
            model = SNGBMRegressor(config, distribution=family).fit(X, y)
            print(
                f"{family}, {backend}:", ", ".join(measure(model, X[:1_000], y.std())), flush=True
            )
