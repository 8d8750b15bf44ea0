"""Train a model, and write into FOLDER what serve.py needs: boosters, ONNX files and the shape."""

import argparse
import json
from pathlib import Path

import numpy as np
import onnxmltools
from lightgbm import LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor
from sngbm_plugins.datasets import make_forecast_task, make_sme_revenue

LEVELS = [0.05, 0.5, 0.95]
ESTIMATORS = {"xgboost": XGBRegressor(max_depth=4), "lightgbm": LGBMRegressor(num_leaves=15)}
FILES = {"xgboost": "{}.ubj", "lightgbm": "{}.txt"}
CONVERTERS = {"xgboost": onnxmltools.convert_xgboost, "lightgbm": onnxmltools.convert_lightgbm}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backend", choices=ESTIMATORS, default="xgboost")
    arguments = parser.parse_args(argv)
    folder, backend = arguments.folder, arguments.backend
    folder.mkdir(parents=True, exist_ok=True)

    train, test = make_forecast_task(make_sme_revenue(300)).split()
    # ONNX reads float32 and knows columns by position, so train on just that.
    X, X_new = train.X.to_numpy(np.float32), test.X.to_numpy(np.float32)
    model = SNGBMRegressor(ESTIMATORS[backend], distribution="lognormal")
    model.fit(X, train.y, groups=train.entity)

    for name in ("mu", "psi"):
        booster = model.get_booster(name)
        booster.save_model(folder / FILES[backend].format(name))
        inputs = [("X", FloatTensorType([None, X.shape[1]]))]
        onnx_model = CONVERTERS[backend](booster, initial_types=inputs)
        onnxmltools.utils.save_model(onnx_model, str(folder / f"{name}.onnx"))
    # The calibrated shape comes down to one number for each level that is served.
    shape = {"levels": LEVELS, "z": model.error_shape_.ppf(LEVELS).tolist()}
    (folder / "shape.json").write_text(json.dumps(shape))
    np.save(folder / "X.npy", X_new)
    return model.predict_quantiles(X_new, LEVELS)


if __name__ == "__main__":
    main()
