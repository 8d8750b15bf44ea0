"""Each row's chance of each point mass, by multinomial logistic regression."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, ndtr

from .._arrays import Array, Raw, thin
from .quantile_table import Ranking, hats

# The log-odds are linear in each booster's normal score, plus a curve through these points.
CURVE_GRID = np.linspace(-2.2, 2.2, 5)
# The prior standard deviations of an intercept, a slope and a point of a curve.
INTERCEPT_PRIOR, SLOPE_PRIOR, CURVE_PRIOR = 10.0, 1.0, 0.5
# More rows of one outcome than this tell little more, so a sample stands in for them.
ROWS_PER_OUTCOME = 5_000
# The Normal's chance of a mass is a hint only down to this, below which its tail is too thin.
LEAST_HINT = 1e-4


@dataclass(frozen=True)
class PointMasses:
    values: Array
    # For each value, the range around it on the scale of mu.
    cells: Array
    rankings: dict[str, Ranking]
    # One row for each value, and a last one for all other outcomes.
    weights: Array
    # The weight of the log-chance that N(mu, sigma^2) gives each cell. It lets a precise model
    # be certain, which the smooth curves alone could not.
    hint_weight: float

    @classmethod
    def fit(cls, values: Array, cells: Array, outcome: Array, weight: Array, params: Raw) -> Self:
        """`outcome` is each row's position in `values`, or their count for any other outcome."""
        rankings = {name: Ranking.of(raw) for name, raw in params.items()}
        blank, kinds = cls(values, cells, rankings, np.empty(0), 0.0), len(values) + 1
        by_outcome = [np.flatnonzero(outcome == kind) for kind in range(kinds)]
        rows = np.concatenate([thin(own, ROWS_PER_OUTCOME) for own in by_outcome])
        totals = np.bincount(outcome, weight, kinds) / weight.mean()
        outcome, weight = outcome[rows], weight[rows]
        weight = weight * totals[outcome] / np.bincount(outcome, weight)[outcome]
        terms, hints = blank._terms({name: raw[rows] for name, raw in params.items()})
        # Whitened terms, in which the optimiser needs few steps.
        gram = (terms * weight) @ terms.T / kinds + np.eye(len(terms))
        whiten = np.linalg.inv(np.linalg.cholesky(gram))
        terms, hit = whiten @ terms, np.arange(kinds)[:, None] == outcome
        hint_unit = 1 / np.sqrt(weight.sum())

        def objective(theta: Array) -> tuple[float, Array]:
            own, hint_weight = theta[1:].reshape(kinds, -1), theta[0] * hint_unit
            log_chances, weights = log_softmax(own @ terms + hint_weight * hints, 0), own @ whiten
            error = (np.exp(log_chances) - hit) * weight
            penalty = ((weights**2).sum() + hint_weight**2) / 2
            by_hint = ((error * hints).sum() + hint_weight) * hint_unit
            gradient = np.r_[by_hint, (error @ terms.T + weights @ whiten.T).ravel()]
            return penalty - (log_chances * hit).sum(axis=0) @ weight, gradient

        start, options = np.zeros(1 + kinds * len(terms)), {"maxiter": 100, "ftol": 1e-6}
        theta = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        weights = theta[1:].reshape(kinds, -1) @ whiten
        return replace(blank, weights=weights, hint_weight=float(theta[0] * hint_unit))

    def _terms(self, params: Raw) -> tuple[Array, Array]:
        terms = [np.full((1, len(params["mu"])), INTERCEPT_PRIOR)]
        for name, ranking in self.rankings.items():
            scores = ranking(params[name])
            terms += [SLOPE_PRIOR * scores[None], CURVE_PRIOR * hats(scores, CURVE_GRID)]
        below, up_to = ndtr((self.cells.T[:, :, None] - params["mu"]) * np.exp(-params["psi"]))
        chances = np.r_[up_to - below, 1 - (up_to - below).sum(axis=0, keepdims=True)]
        return np.concatenate(terms), np.log(chances + LEAST_HINT)

    def log_chances(self, params: Raw) -> Array:
        terms, hints = self._terms(params)
        return log_softmax(self.weights @ terms + self.hint_weight * hints, axis=0).T
