"""The books: how wealth and holdings move through a year.

Everything here takes any leading axes and runs on NumPy and torch alike. Wealth is real. Negative wealth
means ruin, and stays negative.
"""

from typing import NamedTuple

from gbwm_gym.arrays import AnyArray

# Keeps a total loss from dividing by zero, and a ruined investor's wealth from reaching zero.
_TRACE = 1e-30


class Invested(NamedTuple):
    growth: AnyArray  # real wealth after the year, for each unit before it
    holdings: AnyArray  # the weights, drifted
    gross_return: AnyArray  # nominal, after costs: 1.05 is five per cent
    turnover: AnyArray  # bought plus sold, as a share of wealth


def invest(
    holdings: AnyArray, weights: AnyArray, returns: AnyArray, inflation: AnyArray, trading_cost: float
) -> Invested:
    """Trade from `holdings` to `weights`, then earn nominal simple `returns`, each `(..., n_assets)`."""
    turnover = abs(weights - holdings).sum(-1)
    grown = weights * (1.0 + returns)
    total = grown.sum(-1) + _TRACE
    gross_return = (1.0 - trading_cost * turnover) * total
    return Invested(gross_return / (1.0 + inflation), grown / total[..., None], gross_return, turnover)


def unless_ruined(wealth: AnyArray) -> AnyArray:
    """Wealth as it is reported: nothing for the ruined. On one number, this is far quicker than `clip`."""
    return 0.5 * (wealth + abs(wealth))


def receive(wealth: AnyArray, cash_flow: float) -> AnyArray:
    """Wealth after a year's cash flow. Nothing reaches a ruined investor."""
    return wealth + cash_flow * (wealth >= 0) if cash_flow else wealth
