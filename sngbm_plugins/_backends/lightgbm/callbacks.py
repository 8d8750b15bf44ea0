"""Run LightGBM's training callbacks."""

from typing import Any

import lightgbm as lgb

from ..config import Config
from ..scores import Score
from .config import main_names
from .internals import CallbackModel, callback_timing, eval_result


class _Model(CallbackModel):
    def reset_parameter(self, params: dict[str, Any]) -> None:
        self.change(main_names(params))


class LightGBMCallbacks:
    def __init__(self, config: Config) -> None:
        self._callbacks = sorted(config.callbacks, key=callback_timing)
        self._model: Any = _Model(config.learning_rate)
        self._params = dict(config.params)
        self._rounds = config.rounds
        self.learning_rate = config.learning_rate

    def _run(self, before: bool, round_: int, results: Any) -> bool:
        env = lgb.callback.CallbackEnv(self._model, self._params, round_, 0, self._rounds, results)
        try:
            for callback in self._callbacks:
                if callback_timing(callback)[0] == before:
                    callback(env)
        except lgb.callback.EarlyStopException:
            return True
        self.learning_rate = self._model.learning_rate
        return False

    def before(self, round_: int, history: dict[str, Any]) -> bool:
        return self._run(True, round_, None)

    def after(self, round_: int, history: dict[str, Any], scores: dict[str, list[Score]]) -> bool:
        results = [eval_result(name, *score) for name in scores for score in scores[name]]
        return self._run(False, round_, results)

    def finish(self) -> None:
        """LightGBM's callbacks have no such step."""
