import os

# Before any library that reads these is imported.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", ORT_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")

import hypothesis
import matplotlib
import pytest
from support import TRAIN, estimator

from sngbm_plugins import SNGBMRegressor

matplotlib.use("Agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


# By module: a wider scope would interleave the modules, and start each cluster three times.
@pytest.fixture(scope="module", params=["xgboost", "lightgbm"])
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(backend):
    """A model that tests only read."""
    return SNGBMRegressor(estimator(backend)).fit(TRAIN.X, TRAIN.y)
