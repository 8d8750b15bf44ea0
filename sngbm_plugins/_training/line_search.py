"""The one step length that all of a round's trees share."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from .._arrays import Array, Raw, dot, to_host
from .._collective import Collective
from .._data.targets import Targets
from ..families import Family
from .ensemble import Ensemble, values_at
from .member import LikelihoodMember, ResidualMember

TOLERANCE = 1e-4
# One number needs only a sample of the rows. A spread's term, which sways it least, needs fewer.
SAMPLE_ROWS, SPREAD_SAMPLE_ROWS = 25_000, 10_000

# This worker's part of the loss, as a function of the step.
Term = Callable[[float], float]


def line_search(terms: Sequence[Term], workers: Collective, longest: float) -> float:
    """The step in [0, longest] with the least loss over all workers."""

    def loss(step: float) -> float:
        return float(workers.sum(sum(term(step) for term in terms)))

    at_longest, at_zero = loss(longest), loss(0.0)
    if at_longest < at_zero and at_longest <= loss(longest - 10 * TOLERANCE):
        return longest
    found = optimize.minimize_scalar(loss, bounds=(0, longest), options={"xatol": TOLERANCE})
    return float(found.x) if found.fun < at_zero else 0.0


class Terms:
    """The losses along the last trees, for `line_search`."""

    def __init__(
        self, family: Family, ensembles: Sequence[Ensemble], targets: Targets, workers: Collective
    ) -> None:
        self._family, self._ensembles = family, ensembles
        self._targets, self._workers = targets, workers
        self._weight_unit = workers.mean(targets.weight, targets.weight > 0)
        self._joint_rows = workers.sample(targets.weight > 0, SAMPLE_ROWS)
        self._samples: dict[str, tuple[Array, Array, Targets]] = {}

    def joint(self) -> Term:
        """The plain likelihood, with every parameter moving on the same rows."""
        rows = self._joint_rows
        directions = {ensemble.name: ensemble.proposal(rows) for ensemble in self._ensembles}
        y, weight = self._targets.y[rows], self._targets.weight[rows] / self._weight_unit
        return self._likelihood(values_at(self._ensembles, rows), directions, y, weight)

    def of(self, ensemble: Ensemble, checked: Array, check: Targets) -> Term:
        """One parameter's loss on the rows that its first booster learns from."""
        member = ensemble.members[0]
        if isinstance(member, ResidualMember):
            return self._least_squares(ensemble, member, checked, check)
        assert isinstance(member, LikelihoodMember)
        if ensemble.name not in self._samples:
            self._samples[ensemble.name] = self._sample(ensemble.name, member)
        sample, rows, targets = self._samples[ensemble.name]
        raw = values_at(self._ensembles, rows) | {ensemble.name: to_host(member.own[sample])}
        direction = {ensemble.name: ensemble.direction(member.outputs[0][sample])}
        return self._likelihood(raw, direction, targets.y, targets.weight)

    def _sample(self, name: str, member: LikelihoodMember) -> tuple[Array, Array, Targets]:
        """Some of its rows, their tracked positions, and targets weighted to stand for all."""
        weight = np.ones(len(member.y)) if member.weight is None else to_host(member.weight)
        size = SPREAD_SAMPLE_ROWS if name in self._family.from_unseen else SAMPLE_ROWS
        sample, is_first = self._workers.sample(weight > 0, size), name == self._ensembles[0].name
        rows = sample if isinstance(member.train, slice) else to_host(member.train[sample])
        scale = len(weight) / max(len(sample), 1) / (self._weight_unit if is_first else 1)
        return sample, rows, Targets(self._targets.y[rows], weight[sample].astype(float) * scale)

    def _least_squares(
        self, ensemble: Ensemble, member: ResidualMember, checked: Array, check: Targets
    ) -> Term:
        """Exact over all rows, at one typical variance: precise rows must not stall the mean."""
        few = slice(None, None, len(checked) // 1000 + 1)
        variance = 1 / self._family.fisher(ensemble.name, values_at(self._ensembles, checked[few]))
        typical = self._workers.mean(variance, check.weight[few]) or ensemble.unit**2
        scale = ensemble.unit**2 / typical / self._weight_unit
        (slope, curvature), rate = member.parabola(), ensemble.learning_rate
        return lambda step: scale * step / rate * (slope + step / rate * curvature / 2)

    def _likelihood(self, raw: Raw, directions: Raw, y: Array, weight: Array) -> Term:
        def loss(step: float) -> float:
            moved = {name: raw[name] + step * direction for name, direction in directions.items()}
            with np.errstate(over="ignore", invalid="ignore"):
                value = dot(weight, self._family.nll({**raw, **moved}, y))
            return value if abs(value) < 1e200 else 1e200 * (1 + step)

        return loss
