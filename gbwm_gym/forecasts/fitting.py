"""Forecasters by name, and their error."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gbwm_gym.forecasts.combination import Combination
from gbwm_gym.forecasts.dybm import fit_beforehand, learn_online
from gbwm_gym.forecasts.forest import fit_forest
from gbwm_gym.forecasts.linear import fit_on_history, fit_pooled, random_walk
from gbwm_gym.forecasts.neural import fit_network
from gbwm_gym.forecasts.protocol import Forecaster, forecasts_along
from gbwm_gym.markets import Scenarios
from gbwm_gym.sizes import check_size

if TYPE_CHECKING:
    from gbwm_gym.markets.history import History

MAX_LAGS = 20
COMBINED = ("var3", "dybm-fitted", "network")  # none of them needs an extra
_AUTOREGRESSION = re.compile(r"(?P<vector>v?)ar(?P<lags>[1-9][0-9]*)(?P<history>-history)?")
_OTHERS: dict[str, Callable[[Scenarios, np.random.Generator], Forecaster]] = {
    "random_walk": lambda scenarios, _: random_walk(scenarios),
    "dybm": learn_online,
    "dybm-fitted": fit_beforehand,
    "forest": fit_forest,
    "network": fit_network,
}


def fit_forecaster(
    forecaster: str | Forecaster, scenarios: Scenarios, history: History | None = None, seed: int = 0
) -> Forecaster:
    """A forecaster of the scenarios' series, fitted on them; so pass training scenarios only.

    Args:
        forecaster: a name (docs/forecasts.md), or your own object. Its `fit(scenarios)`, if any, is called.
        history: what `ar1-history` and its kin are fitted on, in place of one 31-year path of the scenarios.
    """
    if not isinstance(forecaster, str):
        return _fit_own(forecaster, scenarios)
    rng = np.random.default_rng(seed)
    if model := _AUTOREGRESSION.fullmatch(forecaster):
        lags, vector = int(model["lags"]), bool(model["vector"])
        check_size(f"lags in {forecaster}", lags, MAX_LAGS)
        if model["history"]:
            return fit_on_history(scenarios, history, lags, vector, rng)
        return fit_pooled(scenarios, lags, vector)
    if forecaster == "combination":
        return Combination(tuple(fit_forecaster(name, scenarios, seed=seed) for name in COMBINED))
    if forecaster not in _OTHERS:
        raise ValueError(
            f"unknown forecaster {forecaster!r}; choose from ar1, var3, ar1-history, var1-history "
            f"(each with any number of lags), {', '.join(_OTHERS)}, combination"
        )
    return _OTHERS[forecaster](scenarios, rng)


def forecast_error(forecaster: Forecaster, scenarios: Scenarios) -> float:
    """The root mean squared error of each asset's one-year forecasts, averaged over the assets (5.31)."""
    errors = forecasts_along(forecaster, scenarios)[:, :-1] - scenarios.future
    squares = np.einsum("nts,nts->s", errors, errors)[: len(scenarios.assets)]
    return float(np.sqrt(squares / (len(scenarios) * scenarios.n_years)).mean())


def _fit_own(forecaster: Forecaster, scenarios: Scenarios) -> Forecaster:
    if isinstance(forecaster, type) or not isinstance(forecaster, Forecaster):
        raise ValueError(f"a forecaster is a name or an object with predict(past), not {forecaster!r}")
    if hasattr(forecaster, "fit") and isinstance(fitted := forecaster.fit(scenarios), Forecaster):
        return fitted
    return forecaster
