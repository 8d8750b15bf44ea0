"""A conditional transformation model (Hothorn, Kneib and Bühlmann, 2014), as it is served.

    P(Y <= y) = Phi(h),    h = a(z | s) + b(y | s) - d(s),    z = (y - location) / sigma

The location is mu, or a better forecast of y. a and b rise and are piecewise linear. Each piece's
log slope, and d, are linear in terms s of the boosters' outputs. Here y is on the scale of mu, so
it is ln y for the log-normal families.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._arrays import Array, Raw, read_at, times
from .._distributions.warped_normal import FAR, WarpedNormal
from .widening import DOUBT, is_widened, widened_scores

# Among the parameters: what z is counted from, where that is not mu.
LOCATION = "location"


@dataclass(frozen=True)
class Curve:
    """A rising piecewise-linear function, whose outer pieces run on."""

    knots: Array
    # The curve at the knots, if every slope is 1.
    scores: Array
    # Of shape (terms, pieces).
    log_slopes: Array

    def place(self, x: Array) -> Array:
        """The number of pieces below x, with a fraction for the one that holds it."""
        first, last = np.diff(self.knots)[[0, -1]]
        knots = np.r_[self.knots[0] - FAR * first, self.knots, self.knots[-1] + FAR * last]
        return np.interp(x, knots, np.r_[-FAR, 0 : len(self.knots), len(self.knots) - 1 + FAR])

    def place_of_score(self, score: Array) -> Array:
        return np.interp(score, self.scores, np.arange(len(self.knots)))

    def heights(self, terms: Array, centre: Array) -> Array:
        """Each row's curve at the knots. It is 0 where `scores` reach the row's `centre`."""
        rises = np.exp(times(terms, self.log_slopes)) * np.diff(self.scores)
        heights = np.concatenate([0 * rises[:, :1], np.cumsum(rises, axis=-1)], axis=-1)
        return heights - read_at(heights, self.place_of_score(centre)[:, None])


def hats(x: Array, grid: Array) -> Array:
    """Each row's weights on the two nearest points of an even grid."""
    distance = abs(np.clip(x, grid[0], grid[-1])[:, None] - grid)
    return np.maximum(1 - distance / (grid[1] - grid[0]), 0)


def _merged(first: Array, second: Array) -> Array:
    return np.sort(np.concatenate([first, second], axis=-1))


def as_ranked(inputs: Raw) -> Raw:
    """A short exposure is no evidence of a low rate, so rows are ranked without theirs."""
    return {name: inputs.get(f"rate_{name}", values) for name, values in inputs.items()}


@dataclass(frozen=True)
class Terms:
    """What the slopes and the shift depend on."""

    # For each input, some of its quantiles over their normal scores, in two rows.
    rankings: dict[str, Array]
    # The shift is piecewise linear in each normal score, between these evenly spaced points.
    grid: Array

    @property
    def keep_order(self) -> bool:
        """Whether they are at most a shift by mu's score, which must not fall."""
        return self.rankings.keys() <= {"mu"}

    def __call__(self, inputs: Raw) -> tuple[Array, Array, list[Array]]:
        """The terms of the log slopes, the shift's straight terms, and the inputs' scores."""
        one = 0 * inputs["level"] + 1
        inputs = as_ranked(inputs)
        s = {name: np.interp(inputs[name], *table) for name, table in self.rankings.items()}
        if self.keep_order:
            return one[:, None], np.stack([one, *s.values()], axis=-1), []
        mu, psi, scores, gap = s["mu"], s["psi"], list(s.values()), inputs.get("gap", 0 * one)
        # Ranks hide how far a rare row's spread or exposure is from a typical one's.
        width, *exposure = (
            np.clip(inputs[name], table[0, 0], table[0, -1]) - np.interp(0, table[1], table[0])
            for name, table in self.rankings.items()
            if name in ("psi", "exposure")
        )
        squares = (mu * mu - 1) / 2, (psi * psi - 1) / 2
        # An offset may move a row's probability, but it is not to stand in for its spread.
        shaping = (score for name, score in s.items() if name != "offset")
        of_slopes = [one, width, *squares, mu * psi, *exposure, *shaping]
        straight = [one, inputs["level"], gap, mu * psi, gap * mu, gap * psi, *exposure, *scores]
        return np.stack(of_slopes, axis=-1), np.stack(straight, axis=-1), scores


@dataclass(frozen=True)
class Transformation:
    a: Curve
    # None where one shape of z describes all rows.
    b: Curve | None
    # y at the knots of b. It is the same at both ends of the piece that stands for a point mass.
    outcomes: Array
    terms: Terms
    # The coefficients of d: for its straight terms, and then its values on the grid, by input.
    # With only the first, it is the same for all rows.
    shift: Array
    # b follows an "offset" and "mu" as far as they lie outside their ranges. "psi" is held to its.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    # The outcomes are multiplied by this.
    stretch: float = 1.0
    # Where there are point masses: the knots of b on the scale that widens an unfamiliar row.
    latent: Array | None = None

    def shifted(self, amount: float) -> Self:
        """With every outcome moved up by this many normal scores."""
        return replace(self, shift=np.r_[self.shift[0] + amount, self.shift[1:]])

    def inputs(self, params: Raw, offset: Any) -> dict[str, Array]:
        """What the terms read, with "origin", from which b counts y, and mu counted from there."""
        within = dict.fromkeys(("offset", "mu", "psi"), (-np.inf, np.inf)) | self.ranges
        excess = offset - np.clip(offset, *within["offset"])
        mu = np.clip(params["mu"] - excess, *within["mu"])
        inputs = {**params, "mu": mu, "psi": np.clip(params["psi"], *within["psi"])}
        inputs[LOCATION] = params[LOCATION] - excess if LOCATION in params else mu
        level = self._place(mu)
        inputs |= {"origin": params["mu"] - mu, "offset": offset, "level": level}
        inputs |= {"gap": params["rank"] - level} if "rank" in params else {}
        if "rank" in self.terms.rankings:
            return inputs | {"centre": params["rank"]}
        return inputs | {"centre": self._place(inputs[LOCATION]) if LOCATION in params else level}

    def _place(self, y: Array) -> Array:
        """Among the outcomes, as a normal score."""
        if self.b is None:
            return 0 * y
        outcomes, tie = np.unique(self.outcomes, return_inverse=True)
        scores = self.b.scores.clip(*self.terms.grid[[0, -1]])
        return np.interp(y, outcomes, np.bincount(tie, scores) / np.bincount(tie))

    def shapes(self, params: Raw, offset: Any, bounds: tuple[float, float]) -> WarpedNormal:
        """Each row's distribution of y. Its knots are those of both curves."""
        inputs = self.inputs(params, offset)
        slope_terms, straight, ranked = self.terms(inputs)
        of_straight, bends = np.split(self.shift, [straight.shape[1]])
        d = times(straight[:, : len(of_straight)], of_straight[:, None])
        for score, bend in zip(ranked, bends.reshape(-1, len(self.terms.grid)), strict=False):
            d = d + np.interp(score, self.terms.grid, bend)[:, None]
        location, origin, psi = (inputs[name][:, None] for name in (LOCATION, "origin", "psi"))
        sigma = np.exp(psi)
        of_a = self.a.heights(slope_terms, 0 * inputs["mu"])
        scores, y = of_a - d, location + sigma * self.a.knots
        if self.b is not None:
            of_b, place = self.b.heights(slope_terms, inputs["centre"]), self.b.place(y)
            at_a = of_a + read_at(of_b, place)
            at_b = of_b + read_at(of_a, self.a.place((self.b.knots - location) / sigma))
            scores = _merged(at_a, at_b) - d
            if self.latent is not None and is_widened(params):
                latent = _merged(read_at(self.latent, place), self.latent + 0 * sigma)
                scores = widened_scores(WarpedNormal.through(scores, latent), params[DOUBT])
            if self.has_masses:
                beyond = y - np.clip(y, self.b.knots[0], self.b.knots[-1])
                y = np.interp(y, self.b.knots, self.outcomes) + beyond
            y = _merged(y, self.outcomes + 0 * sigma)
        if self.has_masses:
            # Outcomes on a bound, such as the zeros of closed firms, only follow outwards.
            on_low = np.where(y <= bounds[0], np.minimum(origin, 0), origin)
            origin = np.where(y < bounds[1], on_low, np.maximum(origin, 0))
        return WarpedNormal.through(scores, self.stretch * y + origin)

    @property
    def has_masses(self) -> bool:
        return bool((np.diff(self.outcomes) == 0).any())
