"""Steering training towards a plan's floor."""

from sb3_extensions.callbacks.rollouts import RolloutCallback
from sb3_extensions.callbacks.validation import Checkpoint, ValidationCallback
from sb3_extensions.floor import FloorPenalty


class FloorCallback(RolloutCallback):
    """Raises `penalty` while the latest validation misses the floor, and lowers it while there is room.

    Give the same penalty to the `GradientCallback`.
    """

    def __init__(self, validation: ValidationCallback, penalty: FloorPenalty) -> None:
        super().__init__()
        self.validation, self.penalty = validation, penalty
        self._used: Checkpoint | None = None

    def _on_rollout_end(self) -> None:
        latest = self.validation.latest
        if self.penalty.floor and latest is not None and latest is not self._used:
            self._used = latest
            self.penalty.adjust(latest.for_floor)
