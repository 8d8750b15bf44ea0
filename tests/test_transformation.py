"""The transformation model's likelihood, against the distribution that it serves."""

from dataclasses import replace

import numpy as np
import pytest

from sngbm_plugins._calibration import likelihood as module
from sngbm_plugins._calibration.calibration import Calibration
from sngbm_plugins._calibration.knots import both_curves, with_terms
from sngbm_plugins._calibration.sample import Sample
from sngbm_plugins._calibration.unseen import Unseen
from sngbm_plugins._collective import ALONE
from sngbm_plugins._data.targets import Targets
from sngbm_plugins._training.settings import calibration_request
from sngbm_plugins.families import Normal


@pytest.fixture(params=["plain", "point masses", "censored", "offsets"])
def case(request, monkeypatch):
    """A likelihood in double precision, coefficients far from its start, and its rows."""
    monkeypatch.setattr(module, "Float", np.float64)
    rng = np.random.default_rng(0)
    outputs = {name: rng.normal(size=500) / 2 for name in ("mu", "psi", "rank")}
    offsets = {"mu": rng.normal(size=500)} if request.param == "offsets" else {}
    y = outputs["mu"] + offsets.get("mu", 0) + rng.standard_t(4, 500)
    if request.param == "point masses":
        y = np.where(rng.random(500) < 0.2, 0.5, y.clip(-1, 2))
    side = rng.integers(-1, 2, 500) if request.param == "censored" else None
    targets = Targets(y, np.ones(500), offsets, side)
    support = calibration_request(targets, Normal(), "auto", "auto", ALONE).support
    plain = Calibration(Normal(), support=support)
    sample = Sample.of(Unseen(targets, outputs).as_read_by(Normal())[1], plain)
    sample = replace(sample, weight=rng.uniform(0.5, 2, 500))
    start = with_terms(both_curves(sample, support, False, False), sample)
    likelihood = module.Likelihood(start, sample, support)
    return likelihood, rng.normal(size=likelihood.size) / 3, plain, outputs, targets, sample.weight


def test_the_gradient_matches_numerical_derivatives(case):
    likelihood, theta, *_ = case
    steps = 1e-5 * np.eye(likelihood.size)
    numerical = [
        (likelihood(theta + step)[0] - likelihood(theta - step)[0]) / 2e-5 for step in steps
    ]
    np.testing.assert_allclose(likelihood(theta)[1], numerical, rtol=1e-5, atol=1e-4)


def test_the_likelihood_is_that_of_the_distribution_that_is_served(case, monkeypatch):
    # The charge for a large jump belongs to the prior.
    monkeypatch.setattr(module, "TAIL_SCORE", np.inf)
    likelihood, theta, plain, outputs, targets, weight = case

    def served(theta):
        fitted = replace(plain, transformation=likelihood.transformation(theta))
        dist = fitted.distribution(outputs, targets.offsets)
        return weight @ dist.log_likelihood(targets.y, targets.censoring) - theta @ theta / 2

    # Differences, as rounding to a point mass stretches the outcomes beside it by a constant.
    gain = likelihood(theta)[0] - likelihood(0 * theta)[0]
    assert gain == pytest.approx(served(theta) - served(0 * theta), rel=0.02)


def test_the_maximum_is_one(case):
    likelihood, *_ = case
    best = likelihood.maximum()
    newton_step = likelihood.whitening(best) @ likelihood(best)[1]
    assert newton_step @ newton_step / 2 < 1 < likelihood(best)[0] - likelihood(0 * best)[0]
