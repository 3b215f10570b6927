"""Goals-based wealth management as a Gymnasium environment family."""

from typing import TYPE_CHECKING

import gymnasium

from gbwm_gym.imports import lazy_names

if TYPE_CHECKING:
    from gbwm_gym.analysis.comparison import compare
    from gbwm_gym.analysis.evaluation import evaluate
    from gbwm_gym.markets.history import History
    from gbwm_gym.markets.scenarios import Scenarios
    from gbwm_gym.optimum import solve
    from gbwm_gym.problem import Problem
    from gbwm_gym.strategies import Strategy

__version__ = "0.1.0"
__all__ = ["History", "Problem", "Scenarios", "Strategy", "compare", "evaluate", "solve"]
__getattr__ = lazy_names(
    __name__,
    History="markets.history",
    Problem="problem",
    Scenarios="markets.scenarios",
    Strategy="strategies",
    compare="analysis.comparison",
    evaluate="analysis.evaluation",
    solve="optimum",
)

_IDS: dict[str, dict[str, object]] = {
    "GBWM-v0": {},
    "GBWM-Forecast-v0": {"forecaster": "var3"},
    "GBWM-Limited-v0": {"default_plan": "thesis-limits"},
    "GBWM-Shaped-v0": {"reward": "shaped"},
    "GBWM-Frontier-v0": {"default_plan": "frontier", "discrete": True},
}
for _name, _defaults in _IDS.items():
    gymnasium.register(
        _name,
        entry_point="gbwm_gym.wrappers.assembly:make_env",
        vector_entry_point="gbwm_gym.wrappers.assembly:make_vector_env",
        kwargs=_defaults,
    )
