"""Serve calibrated quantiles from what export_for_serving.py wrote, without sngbm_plugins."""

import argparse
import json
from pathlib import Path

import numpy as np


def with_xgboost(folder, name, X):
    import xgboost

    return xgboost.Booster(model_file=folder / f"{name}.ubj").predict(xgboost.DMatrix(X))


def with_lightgbm(folder, name, X):
    import lightgbm

    return lightgbm.Booster(model_file=folder / f"{name}.txt").predict(X)


def with_onnx(folder, name, X):
    import onnxruntime

    return onnxruntime.InferenceSession(folder / f"{name}.onnx").run(None, {"X": X})[0].ravel()


RUNTIMES = {"xgboost": with_xgboost, "lightgbm": with_lightgbm, "onnx": with_onnx}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runtime", choices=RUNTIMES)
    arguments = parser.parse_args()
    folder, predict = arguments.folder, RUNTIMES[arguments.runtime]
    X = np.load(folder / "X.npy")
    shape = json.loads((folder / "shape.json").read_text())
    mu, psi = predict(folder, "mu", X), predict(folder, "psi", X)
    # The outer exp is the log-normal's. Leave it out for the normal family.
    quantiles = np.exp(mu[:, None] + np.exp(psi)[:, None] * shape["z"])
    np.save(folder / "quantiles.npy", quantiles)
    print(f"The quantiles {shape['levels']} of the first rows:\n{quantiles[:5].round()}")


if __name__ == "__main__":
    main()
