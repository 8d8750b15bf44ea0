"""How much of a row's variance each kind of shared shock accounts for."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import optimize
from scipy.special import ndtr

from .._arrays import Array, dot
from .._data.targets import read_labels
from .._distributions.predictive import Predictive
from .shocks import SHOCK_EDGES, Blur, Periods, cell_of


@dataclass(frozen=True)
class Dependence:
    """The share of a row's variance, in normal scores, that each kind of shock accounts for.

    If it was learnt from bare PITs, these shares are too low for rows with point masses. Whatever
    takes a Dependence corrects for that, by the distributions that it is given.

    Attributes
    ----------
    period_shares : ndarray
        Equally likely values for the period's share. They spread widely if periods were few.
    segment, entity, origin : float or None
        The shares of a segment's shock, of an entity's, and of one that an entity's steps from one
        origin share. Each is None where it was not learnt.
    persistence : float
        The part of the period's and the segment's shocks that all steps from one origin share.
    spread_variance : float
        The variance, from period to period, of the log of the errors' spread.
    overlap : int
        How many periods in a row share a shock.
    """

    period_shares: Array
    segment: float | None = None
    entity: float | None = None
    origin: float | None = None
    persistence: float = 0.0
    spread_variance: float = 0.0
    overlap: int = 1
    # Kept while the distributions behind the PITs are unknown.
    _errors: "Errors | None" = field(default=None, compare=False)

    @property
    def period(self) -> float:
        """The median of `period_shares`: the correlation of any two rows of one period."""
        return float(np.median(self.period_shares))

    def __repr__(self) -> str:
        shares = {name: getattr(self, name) for name in ("period", "segment", "entity", "origin")}
        shown = ", ".join(f"{name}={v:.3g}" for name, v in shares.items() if v is not None)
        return f"Dependence({shown})"


def for_rows(dependence: Any, dist: Predictive, counted: Array) -> Dependence:
    """The shares of latent scores. Bare PITs are taken to have come from rows like these."""
    if not isinstance(dependence, Dependence):
        raise TypeError("dependence must be what portfolio.fit_dependence returns.")
    if (errors := dependence._errors) is None:
        return dependence
    # Where the PITs had weights, those are taken to have been their means.
    weight = counted * (np.abs(dist.mean()) + 1e-300 if np.ptp(errors.weight) else 1.0)
    blurs = [Blur.of(dist, w) if w.any() else Blur.none() for w in (weight, 1.0 * counted)]
    return dependence if min(blur.kept for blur in blurs) > 0.995 else errors.dependence(*blurs)


def joined(*codes: Array) -> Array:
    """A code for each combination."""
    first, *others = codes
    for other in others:
        first = np.unique(first * (other.max() + 1) + other, return_inverse=True)[1]
    return first


def shock_labels(
    rows: int, period: Any, segment: Any, entity: Any, origin: Any
) -> dict[str, Array]:
    """For each kind of shock, a code that is the same for the rows that share it."""
    given = {"period": period, "segment": segment, "entity": entity, "origin": origin}
    codes = {"period": np.zeros(rows, np.int64)} | {
        name: read_labels(values, name, rows, missing=name == "segment")[0]
        for name, values in given.items()
        if values is not None
    }
    labels = {"period": joined(*(codes[name] for name in ("origin", "period") if name in codes))}
    if segment is not None:
        labels["segment"] = joined(labels["period"], codes["segment"])
    if entity is not None:
        labels["entity"] = codes["entity"]
        repeats = rows - 1 - joined(codes["period"], codes["entity"]).max()
        if repeats and origin is None:
            raise ValueError(
                f"An entity's period repeats in {repeats} row(s). Pass each row's period=, and for "
                "forecasts of several steps the period that each was made in, as origin=."
            )
    if origin is not None:
        if entity is None and labels["period"].max() + 1 < rows:
            raise ValueError("Several rows have one origin and one period, so pass entity= too.")
        labels["origin"] = joined(*(codes[name] for name in ("origin", "entity") if name in codes))
        labels["lasting period"] = codes["origin"]
        if segment is not None:
            labels["lasting segment"] = joined(codes["origin"], codes["segment"])
    return labels


def shares_by_kind(dependence: Dependence, period_share: Any) -> dict[str, Any]:
    """By the names of `shock_labels`."""
    shares = {"entity": dependence.entity or 0.0, "origin": dependence.origin or 0.0}
    for name, share in ("period", period_share), ("segment", dependence.segment or 0.0):
        shares[f"lasting {name}"] = dependence.persistence * share
        shares[name] = (1 - dependence.persistence) * share
    return shares


@dataclass(frozen=True)
class Errors:
    """A back-test's rows: the normal scores of their PITs, their weights and `shock_labels`."""

    score: Array
    weight: Array
    labels: dict[str, Array]
    overlap: int

    def dependence(self, blur: Blur, even_blur: Blur) -> Dependence:
        """`blur` is that of the rows by their weights, and `even_blur` that of all alike."""
        products = self._products(blur, self.weight)
        common = products.get("period", 0.0) + products.get("lasting period", 0.0)
        # An entity's own shocks set the width of its own total, so large ones count for no more.
        own = [name for name in products if name in ("entity", "origin")]
        even = self._products(even_blur, 1.0 * (self.weight > 0)) if own else {}
        shares = {name: even_blur.correlation(even.get(name, 0.0)) for name in own}
        if "segment" in products:
            both = common + products["segment"] + products.get("lasting segment", 0.0)
            shares["segment"] = blur.correlation(both) - blur.correlation(common)
        shares = {name: share / max(sum(shares.values()), 1) for name, share in shares.items()}
        lasting = sum(value for name, value in products.items() if name.startswith("lasting"))
        passing = products.get("period", 0.0) + products.get("segment", 0.0)
        found = Dependence(np.array([blur.correlation(common)]), overlap=self.overlap)
        found = replace(found, persistence=lasting / (lasting + passing or 1), **shares)  # type: ignore[arg-type]
        return self._with_periods(found, blur, shares) if "period" in products else found

    def _products(self, blur: Blur, weight: Array) -> dict[str, float]:
        """What sharing each kind of shock adds to the product of two rows' latent scores.

        This is Haseman and Elston's regression over all pairs of rows, without listing the pairs.
        """

        def over_pairs(labels: Array, terms: Array) -> float:
            return float((np.bincount(labels, terms) ** 2).sum() - dot(terms, terms))

        values = blur.latent[cell_of(self.score)]
        kinds, least = dict(self.labels), 1e-9 * dot(weight, weight)
        if "origin" in kinds and over_pairs(kinds["period"], weight) <= least:
            # One series, whose origins are all that there is to share.
            kinds = {name: kinds[name] for name in ("entity", "origin") if name in kinds}
        both = [[joined(one, other) for one in kinds.values()] for other in kinds.values()]
        gram = np.array([[over_pairs(labels, weight) for labels in row] for row in both])
        for name, pairs in zip(kinds, np.diag(gram), strict=True):
            if pairs <= least:
                raise ValueError(f"No two rows can show the shock of a {name}. Check the labels.")
        if "segment" in kinds and gram[0, 0] - gram[1, 1] <= least:
            raise ValueError("No period has two segments, so none can show a shock of its own.")
        sums = np.array([over_pairs(labels, weight * values) for labels in kinds.values()])
        factor = np.linalg.cholesky(gram + np.diag(1e-9 * np.diag(gram)))
        found = optimize.nnls(factor.T, np.linalg.solve(factor, sums))[0]
        return dict(zip(kinds, found.tolist(), strict=True))

    def _with_periods(self, found: Dependence, blur: Blur, others: dict[str, float]) -> Dependence:
        """The posterior of the period's share under Jeffreys' prior, with each shock unknown."""
        period, weight = self.labels["period"], self.weight
        periods = Periods.of(self.score, weight, period)
        # Other shocks leave a period's rows worth fewer independent ones.
        inflation = np.ones(len(periods.rows))
        for name, share in others.items():
            cell = joined(period, self.labels[name])
            pairs = np.bincount(period, weight * (np.bincount(cell, weight)[cell] - weight))
            inflation += share * blur.kept * pairs / (np.bincount(period, weight**2) + 1e-300)
        periods = replace(periods, rows=periods.rows / inflation)
        counted, most = periods.rows > 0, 1 - sum(others.values())
        # On this grid the prior is flat.
        floor = 1 / (np.median(periods.rows[counted]) * max(blur.kept, 1e-6))
        grid = np.clip(np.geomspace(floor, floor + most, 500) - floor, 0, most)
        chances = np.diff(ndtr(SHOCK_EDGES[:, None] / np.sqrt(grid + 1e-300)), axis=0)
        steps = len(periods.rows) / (self.labels.get("lasting period", period).max() + 1)
        # The rows' own spread is held fixed, or a slight miscalibration would pass for a shock.
        logs = np.log(periods.likelihood(blur, found.period)[counted] @ chances + 1e-300)
        logs = logs.sum(axis=0) / (self.overlap * steps)
        reached = np.cumsum(np.exp(logs - logs.max()))
        shares = np.interp((np.arange(200) + 0.5) / 200 * reached[-1], reached, grid)
        found = replace(found, period_shares=shares)
        spreads, noise = periods.spreads()
        excess = np.average(
            (spreads - np.log1p(-min(found.period, 0.95)) / 2) ** 2 - noise, weights=1 / noise
        )
        return replace(found, spread_variance=max(float(excess), 0.0))
