"""A forecast combination."""

from dataclasses import dataclass

from gbwm_gym.arrays import Array
from gbwm_gym.forecasts.protocol import Forecaster, forecasts_along
from gbwm_gym.markets import Scenarios
from gbwm_gym.stored import Stored


@dataclass(frozen=True, eq=False)
class Combination(Stored, kind="combination"):
    """The plain mean of fitted forecasters, which estimated weights seldom beat."""

    members: tuple[Forecaster, ...]

    def __post_init__(self) -> None:
        if not self.members:
            raise ValueError("a combination needs at least one forecaster")

    @property
    def memory(self) -> int:
        return max(getattr(member, "memory", 0) for member in self.members)

    def predict(self, past: Array) -> Array:
        first, *others = (member.predict(past) for member in self.members)
        return sum(others, first) / len(self.members)

    def predict_along(self, scenarios: Scenarios) -> Array:
        forecasts = (forecasts_along(member, scenarios) for member in self.members)
        return sum(forecasts, next(forecasts)) / len(self.members)
