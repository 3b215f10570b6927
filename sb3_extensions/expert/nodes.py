"""Where each investor's true wealth can lie, given their reports and portfolios.

A grid shared by all investors would spend nearly all its states on wealth that the reports rule out. So each
investor gets a few states a year, placed by the Gaussian that best fits the path of their log wealth.
"""

from typing import NamedTuple

import numpy as np

from gbwm_gym.arrays import Array
from sb3_extensions.expert.wealth import WealthModel

LEAST_NOISE = 1e-7  # stands for exact reports, so that one formula serves every noise
REACH = 4.5  # the states span this many standard deviations on either side
_LEAST_INVESTED = 1e-3  # as a share of wealth; keeps the slopes finite where little is left to invest


class Tracks(NamedTuple):
    """Records with the years first, `(T + 1, n)`."""

    reports: Array  # log wealth; NaN if missing
    portfolios: Array  # -1 if missing, and at the horizon
    recorded: Array  # whether the year lies between the record's first and last entries
    exact: Array  # whether the report is free of noise

    def noises(self, noise: float) -> Array:
        return np.where(self.exact, LEAST_NOISE, max(noise, LEAST_NOISE))

    def subset(self, investors: Array) -> "Tracks":
        return Tracks(*(np.ascontiguousarray(part[:, investors]) for part in self))


class Nodes(NamedTuple):
    """`(T + 1, n)` in log wealth."""

    centres: Array
    spreads: Array  # the standard deviation given the whole record
    details: Array  # the standard deviation if the years on either side were known


def place_nodes(model: WealthModel, tracks: Tracks, noise: float) -> Nodes:
    """Gauss-Newton steps on the joint density of the path and the reports, leaving out the policy."""
    reported, chosen = ~np.isnan(tracks.reports), tracks.portfolios[:-1]
    linked, known = tracks.recorded[:-1] & tracks.recorded[1:], chosen >= 0
    drifts, sigmas = model.growth.drift, model.growth.sigma
    drift = np.where(known, np.take_along_axis(drifts, chosen, 1), drifts.mean(1, keepdims=True))
    sigma = np.take_along_axis(sigmas, chosen, 1)
    widest, narrowest = (np.where(known, sigma, end[:, None]) ** 2 for end in (sigmas.max(1), sigmas.min(1)))
    pinned = np.where(reported | ~tracks.recorded, tracks.noises(noise) ** -2, 0.0)
    centres, spreads = _filled(tracks.reports), np.full(reported.shape, noise)
    flows = model.problem.schedule.flows[1:, None]
    spent = _start_near_zero(model, tracks, centres, drift, widest, noise)
    for _ in range(3 if flows.any() or model.problem.schedule.has_early_goals else 1):
        wealth = np.exp(centres)
        # Near a threshold it is open whether a goal was funded, and the link to the next year is loose.
        kept = np.zeros((2, *chosen.shape))
        for year, menu in enumerate(model.problem.schedule.menus[:-1]):
            if len(menu.due):
                ends = wealth[year] * np.exp(np.outer([-REACH, REACH], spreads[year]))
                costs = np.where(spent[year] > 0, spent[year], menu.costs[model.fund(year, ends)[0]])
                kept[:, year] = np.log((1 - costs / wealth[year]).clip(min=_LEAST_INVESTED))
        grown = (1 - flows / wealth[1:]).clip(min=_LEAST_INVESTED)
        surprise = np.diff(centres, axis=0) + np.log(grown) - kept.mean(0) - drift
        before, after = np.exp(-kept.mean(0)), 1 / grown
        weight = linked / (widest + (kept[0] - kept[1]) ** 2)
        pull = pinned * np.where(reported, tracks.reports - centres, 0)
        pull[:-1] += weight * surprise * before
        pull[1:] -= weight * surprise * after
        precision = pinned + _from_links(weight, before, after)
        move, variances = _solve_tridiagonal(precision, -weight * before * after, pull)
        centres, spreads = centres + move.clip(-3, 3), np.sqrt(variances).clip(max=3)
    return Nodes(centres, spreads, (pinned + _from_links(linked / narrowest, before, after)) ** -0.5)


def _start_near_zero(
    model: WealthModel, tracks: Tracks, centres: Array, drift: Array, variance: Array, noise: float
) -> Array:
    """Move `centres` where the amount invested is a report less a goal or contribution nearly as large.

    The year on its other side says much more about that amount, and Gauss-Newton steps need to start near
    it. Returns `(T, n)`: the cost of the goals where they plainly took most of the wealth, and else 0.
    """
    schedule, noises, spent = model.problem.schedule, tracks.noises(noise), np.zeros(drift.shape)
    for year, (menu, flow) in enumerate(zip(schedule.menus[:-1], schedule.flows[1:], strict=True)):
        if not len(menu.due) and flow <= 0:
            continue
        both = ~np.isnan(tracks.reports[year : year + 2]).any(0)
        wealth, later, growth = np.exp(centres[year]), np.exp(centres[year + 1]), np.exp(drift[year])
        # The amount invested, by this year's report and by next year's, with their variances.
        by_next, own_variance = (later - flow) / growth, (noises[year] * wealth) ** 2
        next_variance = (noises[year + 1] * later / growth) ** 2 + variance[year] * by_next**2
        ends = menu.costs[model.fund(year, wealth * np.exp(np.outer([-REACH, 0, REACH], noises[year])))[0]]
        cost = np.take_along_axis(ends, np.abs(wealth - ends - by_next).argmin(0)[None], 0)[0]
        invested = by_next + (wealth - cost - by_next) * next_variance / (next_variance + own_variance)
        invested = np.maximum(invested, 0.3 * np.sqrt(np.minimum(own_variance, next_variance)))
        spent[year] = cost * (both & (invested < cost))
        np.log(cost + invested, out=centres[year], where=spent[year] > 0)
        np.log(flow + invested * growth, out=centres[year + 1], where=both & (2 * invested < flow))
    return spent


def _from_links(weight: Array, before: Array, after: Array) -> Array:
    """The precision that each year gets from its links to the next and the last."""
    precision = np.zeros((len(weight) + 1, weight.shape[1]))
    precision[:-1] = weight * before**2
    precision[1:] += weight * after**2
    return precision


def _filled(reports: Array) -> Array:
    """Each gap filled by the report before it, or failing that by the first one."""
    reported = ~np.isnan(reports)
    latest = np.where(reported, np.arange(len(reports))[:, None], reported.argmax(0))
    return np.take_along_axis(reports, np.maximum.accumulate(latest), axis=0)


def _solve_tridiagonal(diagonal: Array, beside: Array, right: Array) -> tuple[Array, Array]:
    """For a symmetric system in each column: the solution, and the diagonal of the inverse."""
    pivots, solution = diagonal.copy(), right.copy()
    for row in range(1, len(pivots)):
        ratio = beside[row - 1] / pivots[row - 1]
        pivots[row] = np.maximum(pivots[row] - ratio * beside[row - 1], 1e-9)
        solution[row] -= ratio * solution[row - 1]
    solution, variances, ratios = solution / pivots, 1 / pivots, beside / pivots[:-1]
    for row in reversed(range(len(beside))):
        solution[row] -= ratios[row] * solution[row + 1]
        variances[row] += ratios[row] ** 2 * variances[row + 1]
    return solution, variances
