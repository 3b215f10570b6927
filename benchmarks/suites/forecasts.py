"""Forecasters, the built-in market, the hindsight expert, Shapley values and the backtest."""

from itertools import product
from math import comb

import numpy as np
from scipy.optimize import linprog

from gbwm_gym.problem.limits import limit_arrays


def hindsight_objective(weights, returns, holdings, cost):
    return (weights * returns - cost * np.abs(weights - holdings)).sum(-1)


def solver_objective(returns, holdings, cost, limits, assets):
    """The thesis's linear programme 5.26 for one row, in weights, purchases and sales, by HiGHS."""
    members, lower, upper = limit_arrays(limits, assets)
    identity, trades = np.eye(len(assets)), np.zeros(2 * len(assets))
    solved = linprog(
        np.concatenate([-returns, trades + cost]),
        A_ub=np.pad(np.vstack([members, -members]), [(0, 0), (0, len(trades))]),
        b_ub=np.concatenate([upper, -lower]),
        A_eq=np.vstack([np.hstack([identity, -identity, identity]), np.append(np.ones(len(assets)), trades)]),
        b_eq=np.append(holdings, 1),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    return -solved.fun


def enumerated_shapley(function, rows, background, columns):
    """Shapley's formula, over every coalition of the groups of `columns` and every background row."""
    n_players = len(columns)
    values = np.zeros((len(rows), n_players, function(rows).shape[1]))
    for coalition in product([False, True], repeat=n_players):
        present = [
            column for group, plays in zip(columns, coalition, strict=True) if plays for column in group
        ]
        mixed = np.where(np.isin(np.arange(rows.shape[1]), present), rows[:, None], background)
        worth = function(mixed.reshape(-1, rows.shape[1])).reshape(*mixed.shape[:2], -1).mean(1)
        for player, plays in enumerate(coalition):
            values[:, player] += (
                (1 if plays else -1) * worth / n_players / comb(n_players - 1, sum(coalition) - plays)
            )
    return values
