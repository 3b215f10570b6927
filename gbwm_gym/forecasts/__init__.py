"""Forecasts of next year's returns. Importing this package registers the kinds that files can hold."""

from gbwm_gym.forecasts.combination import Combination
from gbwm_gym.forecasts.fitting import fit_forecaster, forecast_error
from gbwm_gym.forecasts.protocol import Forecaster, forecasts_along

__all__ = ["Combination", "Forecaster", "fit_forecaster", "forecast_error", "forecasts_along"]
