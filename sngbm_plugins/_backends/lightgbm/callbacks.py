"""Run LightGBM's training callbacks."""

from typing import Any

import lightgbm as lgb

from ..config import Config
from ..protocol import StandIn
from ..scores import Score
from .config import main_names

# LightGBM 4.7 replaced plain tuples with this class. The default can go when 4.7 is the oldest.
_result = getattr(lgb, "EvalResult", lambda *fields: fields)


class _Model(StandIn):
    @property
    def boosters(self) -> list["_Model"]:
        """`lightgbm.reset_parameter` takes any model that is no Booster for a list of them."""
        return [self]

    def reset_parameter(self, params: dict[str, Any]) -> None:
        self.change(main_names(params))


class LightGBMCallbacks:
    def __init__(self, config: Config) -> None:
        self._callbacks = sorted(config.callbacks, key=lambda c: getattr(c, "order", 0))
        self._model: Any = _Model(config.learning_rate)
        self._params = dict(config.params)
        self._rounds = config.rounds
        self.learning_rate = config.learning_rate

    def _run(self, before: bool, round_: int, results: Any) -> bool:
        env = lgb.callback.CallbackEnv(self._model, self._params, round_, 0, self._rounds, results)
        try:
            for callback in self._callbacks:
                if getattr(callback, "before_iteration", False) == before:
                    callback(env)
        except lgb.callback.EarlyStopException:
            return True
        self.learning_rate = self._model.learning_rate
        return False

    def before(self, round_: int, history: dict[str, Any]) -> bool:
        return self._run(True, round_, None)

    def after(self, round_: int, history: dict[str, Any], scores: dict[str, list[Score]]) -> bool:
        results = [_result(name, *score) for name in scores for score in scores[name]]
        return self._run(False, round_, results)

    def finish(self) -> None:
        """LightGBM's callbacks have no such step."""


def make_callbacks(config: Config) -> LightGBMCallbacks:
    return LightGBMCallbacks(config)
