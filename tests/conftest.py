import hypothesis
import matplotlib
import pytest
from support import TRAIN, estimator

from sngbm_plugins import SNGBMRegressor

matplotlib.use("Agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", params=["xgboost", "lightgbm"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def fitted(backend):
    """A model that tests only read."""
    return SNGBMRegressor(estimator(backend)).fit(TRAIN.X, TRAIN.y)
