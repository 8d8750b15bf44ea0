"""Generated targets whose true mean is known. Column 2 flags a small segment."""

import numpy as np
from scipy.special import expit


def features(rows, rng, flagged=0.02):
    return np.c_[rng.random((rows, 2)), rng.random(rows) < flagged, rng.random(rows)]


def losses(share):
    """An amount in about this share of the rows, and 0 in the rest."""

    def draw(X, rng):
        chance = np.minimum(share * (0.2 + 1.6 * X[:, 0]) * (1 + 4 * X[:, 2]), 0.95)
        size = np.exp(5 + X[:, 1])
        return (rng.random(len(X)) < chance) * size * rng.gamma(3, 1 / 3, len(X)), chance * size

    return draw


def events(X, rng):
    chance = np.where(X[:, 2], 0.9, expit(-4 + 3 * X[:, 0]))
    return 1.0 * (rng.random(len(X)) < chance), chance


def counts(X, rng):
    mean = np.exp(2 * X[:, 0] - 1 + 2 * X[:, 2])
    return 1.0 * rng.poisson(mean), mean


def amounts(X, rng):
    mean, sigma = np.exp(4 + 2 * X[:, 0] + 2 * X[:, 2]), 0.3 + 0.6 * X[:, 1]
    return mean * rng.lognormal(-(sigma**2) / 2, sigma), mean


def noisy_segment(X, rng):
    mean = 5 * X[:, 0]
    return rng.normal(mean, (0.5 + X[:, 1]) * (1 + 5 * X[:, 2])), mean


def heavy_tails(X, rng):
    mean = 5 * X[:, 0] - 8 * X[:, 2]
    return mean + (0.5 + X[:, 1]) * rng.standard_t(3, len(X)), mean


def two_modes(X, rng):
    chance = 0.2 + 0.6 * X[:, 0]
    return rng.normal(10 * (rng.random(len(X)) < chance) - 5, 1), 10 * chance - 5


def shares(X, rng):
    mean = expit(5 * X[:, 0] - 2.5 + 2 * X[:, 2])
    return rng.beta(8 * mean, 8 * (1 - mean)), mean


TARGETS = {
    "30% zeros": losses(0.7),
    "95% zeros": losses(0.05),
    "99.8% zeros": losses(0.002),
    **{
        f.__name__: f
        for f in (events, counts, amounts, noisy_segment, heavy_tails, two_modes, shares)
    },
}
