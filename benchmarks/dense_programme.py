"""The solver's peer and the tests' oracle: a dynamic programme with dense transition matrices.

It shares no numerical code with the solver. It is a careful one: it builds its matrices once, and
averages each cell so that a jump in the value gets its share.
"""

import numpy as np

from gbwm_gym import Problem
from gbwm_gym.arrays import Array

_SAMPLES = 256  # in a cell that holds a jump


def dense_value(problem: Problem, low: float, high: float, n_nodes: int) -> float:
    """The optimum on `n_nodes` log-spaced wealths from `low` to `high`. Every sigma must be positive."""
    schedule, ruin = problem.schedule, -problem.downside.shortfall_penalty
    mu, sigma = np.array([problem.market.mu, problem.market.sigma])
    logs, step = np.linspace(np.log(low), np.log(high), n_nodes, retstep=True)
    transitions = np.empty((len(mu), n_nodes, n_nodes))
    for matrix, drift, deviation in zip(transitions, mu - sigma**2 / 2, sigma, strict=True):
        # The cap keeps subnormal numbers, which are slow, out of the products.
        np.exp(-0.5 * np.minimum(((logs - logs[:, None] - drift) / deviation) ** 2, 200), out=matrix)
        matrix /= matrix.sum(1, keepdims=True)

    def value(year: int, wealth: Array, later: Array) -> Array:
        menu = schedule.menus[year]
        left = wealth + schedule.flows[year] - menu.costs[:, None]
        totals = menu.utilities[:, None] + np.interp(np.log(left.clip(min=low)), logs, later)
        best = np.where(left >= 0, totals, -np.inf).max(0)
        if year == problem.years:
            best += ruin * schedule.shortfall(left[0])
        return np.where(left[0] >= 0, best, ruin)

    later, within = np.zeros(n_nodes), (np.arange(_SAMPLES) + 0.5) / _SAMPLES - 0.5
    for year in range(problem.years, 0, -1):
        arrival = value(year, np.exp(logs), later)
        jumps = schedule.menus[year].costs - schedule.flows[year]
        for cell in np.rint((np.log(jumps[jumps > low]) - logs[0]) / step).astype(int):
            arrival[cell] = value(year, np.exp(logs[cell] + step * within), later).mean()
        later = (transitions.reshape(-1, n_nodes) @ arrival).reshape(-1, n_nodes).max(0)
    return float(value(0, np.array([problem.initial_wealth]), later)[0])
