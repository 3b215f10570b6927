"""What a forecaster is, and how a whole scenario set is forecast from the past only."""

from typing import Protocol, runtime_checkable

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios


@runtime_checkable
class Forecaster(Protocol):
    """A fitted model of next year's returns.

    It may also have `memory`, the number of recent years that advice must be given for it, and
    `predict_along(scenarios)`, a faster way to the result of `forecasts_along`.
    """

    def predict(self, past: Array) -> Array:
        """Next year's returns `(n, n_series)` from `(n, n_years_seen, n_series)`, oldest first.

        The series are the assets, then inflation. `n_years_seen` may be zero.
        """
        ...


def forecasts_along(forecaster: Forecaster, scenarios: Scenarios) -> Array:
    """`(n_scenarios, n_years + 1, n_series)`: entry `t` is the forecast made when `t` years have gone by."""
    if hasattr(forecaster, "predict_along"):
        forecasts = forecaster.predict_along(scenarios)
    else:
        forecasts = np.stack([forecaster.predict(scenarios.past(t)) for t in range(scenarios.n_years + 1)], 1)
    expected = (len(scenarios), scenarios.n_years + 1, len(scenarios.series))
    if forecasts.shape != expected or not np.isfinite(forecasts).all():
        raise ValueError(
            f"{type(forecaster).__name__}.predict must give finite values of shape (n, {expected[2]}): "
            "one for each asset, then inflation"
        )
    return forecasts
