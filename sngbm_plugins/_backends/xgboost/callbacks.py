"""Run XGBoost's training callbacks."""

from typing import Any

from ..config import Config
from ..scores import Score
from .config import main_names
from .internals import CallbackModel


class _Model(CallbackModel):
    rounds = 0

    def num_boosted_rounds(self) -> int:
        return self.rounds

    def set_param(self, params: Any, value: Any = None) -> None:
        self.change(main_names({params: value} if isinstance(params, str) else dict(params)))


class XGBoostCallbacks:
    def __init__(self, config: Config) -> None:
        self._callbacks = config.callbacks
        self._model = _Model(config.learning_rate)
        self.learning_rate = config.learning_rate
        for callback in self._callbacks:
            callback.before_training(self._model)

    def before(self, round_: int, history: dict[str, Any]) -> bool:
        stop = any(c.before_iteration(self._model, round_, history) for c in self._callbacks)
        self.learning_rate = self._model.learning_rate
        return stop

    def after(self, round_: int, history: dict[str, Any], scores: dict[str, list[Score]]) -> bool:
        self._model.rounds = round_ + 1
        return any(c.after_iteration(self._model, round_, history) for c in self._callbacks)

    def finish(self) -> None:
        for callback in self._callbacks:
            callback.after_training(self._model)
