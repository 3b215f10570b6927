"""The plan: goals, cash flows, limits and their projection, and the books."""

from gbwm_gym.problem.limits import InfeasibleLimitsError, Limit
from gbwm_gym.problem.market_models import FrontierMarket, HistoryMarket, LognormalMarket, ThesisMarket
from gbwm_gym.problem.plan import CashFlow, Downside, Goal, Problem
from gbwm_gym.problem.projection import Projection

__all__ = [
    "CashFlow",
    "Downside",
    "FrontierMarket",
    "Goal",
    "HistoryMarket",
    "InfeasibleLimitsError",
    "Limit",
    "LognormalMarket",
    "Problem",
    "Projection",
    "ThesisMarket",
]
