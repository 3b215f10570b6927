"""The learning curve."""

import time

import numpy as np

from gbwm_gym.arrays import Array
from sb3_extensions.callbacks.rollouts import RolloutCallback
from sb3_extensions.callbacks.validation import Checkpoint, ValidationCallback


class LearningCurveCallback(RolloutCallback):
    """Notes each result of `validation`, which must come before it in the list of callbacks."""

    def __init__(self, validation: ValidationCallback) -> None:
        super().__init__()
        self.validation, self._start = validation, time.perf_counter()
        self._points: list[tuple[float, ...]] = []
        self._noted: Checkpoint | None = None

    @property
    def curve(self) -> dict[str, Array]:
        """Seconds since this callback was made, steps, and the validation utility and success rate."""
        columns = np.reshape(self._points, (-1, 4)).T
        return dict(zip(("seconds", "steps", "utility", "success_rate"), columns, strict=True))

    def _on_rollout_end(self) -> None:
        latest = self.validation.latest
        if latest is not None and latest is not self._noted:
            self._noted, outcomes = latest, latest.evaluation.outcomes
            scores = outcomes["utility"].mean(), outcomes["success_rate"].mean()
            self._points.append((time.perf_counter() - self._start, self.model.num_timesteps, *scores))

    _on_training_end = _on_rollout_end
