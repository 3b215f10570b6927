"""A backtest over the same years for every strategy, whatever it reads of the past."""

from typing import Any

from gbwm_gym.analysis.backtest import backtest, history_for
from gbwm_gym.markets.history import History
from gbwm_gym.strategies import Strategy
from sb3_extensions.study.description import OWN_MEASURES

_YEARS_TO_READ = 3


def backtest_view(strategy: Strategy, history: History | None) -> dict[str, Any]:
    history = history_for(strategy.problem, history, strategy.assets)
    first_year = int(max(history.years[0] + _YEARS_TO_READ, history.years[-1] - strategy.problem.years + 1))
    track = backtest(strategy, history, first_year).strategy
    measures = {name: getattr(track, name) for name in OWN_MEASURES["backtest"]}
    return measures | {"first_year": first_year, "wealth": track.wealth.tolist()}
