"""Where the arrays that change every round live: on the host, or beside the trees on a GPU."""

import importlib
import importlib.util
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import xgboost as xgb

from .._arrays import Array
from .._backends.config import Config
from ..families import Family, LogNormal, Normal

# Moves a NumPy array to the fit's device.
Put = Callable[[Array], Array]


@contextmanager
def array_device(config: Config, family: Family) -> Iterator[Put]:
    # LightGBM takes gradients from the host alone, and other families' gradients need SciPy.
    suits = config.backend == "xgboost" and type(family) in (Normal, LogNormal)
    gpu = _gpu(config.params["device"]) if suits and "device" in config.params else None
    if gpu is None or importlib.util.find_spec("cupy") is None:
        yield np.asarray
    else:
        cupy = importlib.import_module("cupy")
        with cupy.cuda.Device(gpu):
            yield cupy.asarray


def _gpu(device: str) -> int | None:
    """The GPU that XGBoost takes for this setting. If it finds none, it goes on with the CPU."""
    chosen = json.loads(xgb.Booster({"device": device, "num_feature": 1}).save_config())
    kind, _, ordinal = chosen["learner"]["generic_param"]["device"].partition(":")
    return int(ordinal or 0) if kind == "cuda" else None
