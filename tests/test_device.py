"""device="cuda": on a GPU where there is one, and by CuPy's rules where there is none."""

from contextlib import nullcontext

import numpy as np
import pytest
import xgboost as xgb
from support import TEST, TRAIN, assert_same, covered, estimator, rmse, sample

from sngbm_plugins import SNGBMRegressor
from sngbm_plugins._training import fit


class Strict(np.lib.mixins.NDArrayOperatorsMixin):
    """Host memory under CuPy's rules: it never turns into a NumPy array, nor computes with one."""

    __module__ = "cupy"

    def __init__(self, values):
        self.values = np.asarray(values)

    def get(self):
        return self.values.copy()

    def __len__(self):
        return len(self.values)

    def __float__(self):
        return float(self.values)

    def astype(self, dtype):
        return Strict(self.values.astype(dtype))

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array.")

    def __getitem__(self, rows):
        return Strict(self.values[getattr(rows, "values", rows)])

    def __setitem__(self, rows, values):
        self.values[getattr(rows, "values", rows)] = unwrap(values)

    def __array_ufunc__(self, ufunc, method, *inputs, out=None, **options):
        return Strict(ufunc(*map(unwrap, inputs), out=out and unwrap(out[0]), **options))

    def __array_function__(self, function, types, arguments, options):
        if function is np.asarray:
            return Strict(arguments[0])
        return Strict(function(*map(unwrap, arguments), **options))


def unwrap(values):
    assert not isinstance(values, np.ndarray), "A NumPy array was mixed with the device's."
    return values.values if isinstance(values, Strict) else values


@pytest.mark.parametrize(
    ("rows", "cv", "weighted"),
    [(2_000, 3, True), (2_000, "off", True), (21_000, 0.2, False), (21_000, "off", False)],
)
def test_the_rounds_keep_their_arrays_on_the_device(rows, cv, weighted, monkeypatch):
    train = sample(rows)
    weight = 2 + train.X[:, 3] if weighted else None

    def fitted():
        model = SNGBMRegressor(estimator("xgboost"), distribution="lognormal", cv=cv)
        return model.fit(train.X, np.exp(train.y), weight, eval_set=[(TEST.X, np.exp(TEST.y))])

    def boost(booster, matrix, iteration, grad, hess):
        host_boost(booster, matrix, iteration, grad=grad.get(), hess=hess.get())

    on_host, host_boost = fitted(), xgb.Booster.boost
    monkeypatch.setattr(fit, "array_device", lambda *_: nullcontext(lambda x: Strict(np.array(x))))
    monkeypatch.setattr(xgb.Booster, "boost", boost)
    assert_same(fitted().predict_dist(TEST.X), on_host.predict_dist(TEST.X), 1e-6)


def test_inputs_on_the_device_are_fetched():
    model = SNGBMRegressor(estimator("xgboost", n_estimators=5), cv=2)
    groups = np.arange(len(TRAIN.y)) // 2
    expected = model.fit(TRAIN.X, TRAIN.y, groups=groups).predict_dist(TEST.X)
    model.fit(Strict(TRAIN.X), Strict(TRAIN.y), groups=Strict(groups))
    assert_same(model.predict_dist(Strict(TEST.X)), expected)


@pytest.mark.filterwarnings("ignore:.*(GPU|CUDA|[Dd]evice)")
@pytest.mark.parametrize(("rows", "cv"), [(4_000, "auto"), (30_000, 0.2), (30_000, "off")])
def test_cuda_trains_and_predicts(rows, cv):
    """On a GPU this runs through CuPy, if installed. Without one, XGBoost uses the CPU."""
    train, held = sample(rows), sample(2_000, seed=2)
    model = SNGBMRegressor(estimator("xgboost", device="cuda"), cv=cv)
    dist = model.fit(train.X, train.y, eval_set=[(held.X, held.y)]).predict_dist(TEST.X)
    assert rmse(dist.mean(), TEST.mu) < 0.2
    assert covered(dist, TEST.y) == pytest.approx(0.9, abs=0.025)
