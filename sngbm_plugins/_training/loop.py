"""The lockstep round: one tree for each parameter, one line search, one step."""

from dataclasses import dataclass, field
from functools import cached_property, partial

from .._arrays import Array, Rows
from .._collective import Collective
from .._data.targets import Targets
from ..families import Family
from .ensemble import Ensemble, values_at
from .lanes import Lanes
from .line_search import Terms, line_search
from .member import Member

LONGEST_STEP = 2.0
LONGEST_REST = 16
# While the first parameter's unseen error still falls this fast, the others wait: they would
# learn a pattern of errors that is about to vanish. They wait a third of the rounds at most.
SETTLING = 0.1
# A tree that lowers a row's NLL by less than this, over the rate, is kept but earns a rest.
WORTHWHILE_GAIN = 5e-4


@dataclass
class Rest:
    """A booster whose tree did not help much rests, twice as long each time in a row."""

    until: int = 0
    length: int = 0

    def record(self, round_: int, helped: bool) -> None:
        self.length = self.length // 2 if helped else min(2 * self.length + 1, LONGEST_REST)
        self.until = round_ + 1 + (0 if helped else self.length // 2)


@dataclass
class Lockstep:
    family: Family
    ensembles: list[Ensemble]
    # Of the rows whose values the ensembles track.
    targets: Targets
    # Unseen rows that decide intercepts and resting. None is Algorithm 1 as published.
    checked: Array | None
    rounds: int
    lanes: Lanes
    workers: Collective
    round: int = 0
    _rests: dict[str, Rest] = field(default_factory=dict)
    _settled: bool = False

    def __post_init__(self) -> None:
        self._rests = {ensemble.name: Rest() for ensemble in self.ensembles[1:]}
        self._terms = Terms(self.family, self.ensembles, self.targets, self.workers)
        self._checks: dict[str, tuple[Array, Targets]] = {}
        if self.checked is not None:
            for ensemble in self.ensembles:
                informative = self.family.informative(ensemble.name, self.targets.y[self.checked])
                rows = self.checked[informative]
                self._checks[ensemble.name] = rows, self.targets.take(rows)
            for ensemble in self.ensembles[1:]:
                self._recentre(ensemble)

    def values(self, rows: Rows) -> dict[str, Array]:
        return values_at(self.ensembles, rows)

    @cached_property
    def informative_share(self) -> float:
        """The share of rows that the first parameter learns from."""
        informative = self.family.informative(self.ensembles[0].name, self.targets.y)
        return self.workers.mean(informative * 1.0, self.targets.weight)

    def unseen_loss(self) -> float:
        assert self.checked is not None
        nll = self.family.nll(self.values(self.checked), self.targets.y[self.checked])
        return self.workers.mean(nll, self.targets.weight[self.checked])

    def step(self, rate_factor: float = 1.0) -> None:
        first, *others = self.ensembles
        awake = [first, *(ensemble for ensemble in others if self._is_awake(ensemble))]
        # Every booster grows in the first round, so that each has a model to merge.
        growing = awake if self.round else self.ensembles
        members = [(e, member) for e in self.ensembles for member in e.members]
        self.lanes.run(
            [
                (lane, partial(self._grow, ensemble, member))
                for lane, (ensemble, member) in enumerate(members)
                if ensemble in growing
            ]
        )
        for ensemble in growing:
            if ensemble not in awake:
                ensemble.advance(0.0)
        if self.checked is None:
            step = rate_factor * line_search([self._terms.joint()], self.workers, LONGEST_STEP)
            self.lanes.run([(lane, partial(e.advance, step)) for lane, e in enumerate(awake)])
        else:
            # A longer step along a least-squares tree would only undo the config's regularisation.
            longest = 1.0 if self.family.least_squares else LONGEST_STEP
            terms = [self._terms.of(ensemble, *self._checks[ensemble.name]) for ensemble in awake]
            step = rate_factor * line_search(terms, self.workers, longest)
            first.advance(step)
            fall = -sum(self._recentre(ensemble) for ensemble in others[:1])
            self._settled |= fall < SETTLING * rate_factor * first.learning_rate
            for ensemble in others[1:]:
                self._recentre(ensemble)
            for ensemble in awake[1:]:
                self._advance_if_it_helps(ensemble, step)
        self.round += 1

    def _is_awake(self, ensemble: Ensemble) -> bool:
        if self.checked is None:
            return True
        waits = ensemble.name in self.family.from_unseen and not self._settled
        if waits and self.round < min(self.rounds / 3, 10 / ensemble.learning_rate):
            return False
        return self.round >= self._rests[ensemble.name].until

    def _grow(self, ensemble: Ensemble, member: Member) -> None:
        alone = self.family.least_squares and ensemble is self.ensembles[0]
        others = [] if alone else [e for e in self.ensembles if e is not ensemble]
        member.grow(ensemble.name, self.family, {e.name: e.values for e in others})

    def _recentre(self, ensemble: Ensemble) -> float:
        """Solve the intercept again on unseen rows, as the errors shrink. Returns the change."""
        rows, check = self._checks[ensemble.name]
        raw, total = self.values(rows), 0.0
        for _ in range(10):
            shift = self.family.intercept_step(
                ensemble.name, raw, check.y, check.weight, self.workers
            )
            raw[ensemble.name] += shift
            total += shift
            if abs(shift) < 0.02:
                break
        ensemble.shift(total)
        return total

    def _advance_if_it_helps(self, ensemble: Ensemble, step: float) -> None:
        rows, check = self._checks[ensemble.name]
        raw = self.values(rows)
        change = step * ensemble.learning_rate * ensemble.proposal(rows)
        # The intercept is solved already, so only the tree's pattern is on trial.
        level = self.workers.mean(change, check.weight * self.family.fisher(ensemble.name, raw))
        moved = {**raw, ensemble.name: raw[ensemble.name] + change - level}
        gain = self.family.nll(raw, check.y) - self.family.nll(moved, check.y)
        mean_gain = self.workers.mean(gain, check.weight)
        helped = mean_gain > 1e-12
        worthwhile = mean_gain > WORTHWHILE_GAIN * ensemble.learning_rate * ensemble.information
        self._rests[ensemble.name].record(self.round, worthwhile)
        ensemble.advance(step if helped else 0.0)
        if helped:
            ensemble.shift(-level)
