"""Where the arrays that change every round live: on the host, or beside the trees on a GPU."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import xgboost as xgb

from ..arrays import Array
from ..backends.config import Config
from ..families import Family, LogNormal, Normal

# Moves a NumPy array to the fit's device.
Put = Callable[[Array], Array]


@contextmanager
def array_device(config: Config, family: Family) -> Iterator[Put]:
    kind, _, ordinal = str(config.params.get("device", "cpu")).partition(":")
    # LightGBM takes gradients from the host alone, and other families' gradients need SciPy.
    wanted = config.backend == "xgboost" and kind in ("cuda", "gpu")
    if wanted and type(family) in (Normal, LogNormal) and importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        # XGBoost itself goes on without a GPU, with a warning.
        if cupy.cuda.is_available() and xgb.build_info()["USE_CUDA"]:
            with cupy.cuda.Device(int(ordinal) if ordinal else None):
                yield cupy.asarray
            return
    yield np.asarray
