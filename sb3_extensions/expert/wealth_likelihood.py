"""The likelihood of investors' records: the backward recursion over each investor's own states of wealth.

Arrays keep the investors on their last axis, so that every operation runs along a long row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbwm_gym.arrays import Array
from sb3_extensions.expert.decisions import Decisions
from sb3_extensions.expert.nodes import LEAST_NOISE, REACH, Tracks, place_nodes
from sb3_extensions.expert.wealth import WealthModel

_MOST_NODES = 97
_MOST_SHARPENING = 2
_BETAS_AT_ONCE = 13
_CHUNK_VALUES = 2**18
_BLOCK_INVESTORS = 8192
_DEPTH = (
    -40.0
)  # of a log term below the largest, so that products of two stay normal single-precision numbers
_LOG_ROOT_2PI = float(np.log(2 * np.pi) / 2)


def log_likelihoods(
    model: WealthModel, decisions: Decisions, betas: Sequence[float] | Array, noises: Sequence[float] | Array
) -> Array:
    """`(n_betas, n_noises, n_investors)`: the log density of the log reports, and chance of the portfolios.

    Unless the start is known, a record's first wealth has a flat prior in log wealth.
    """
    if not np.isfinite(betas).all():
        raise ValueError(f"each beta must be finite, not {betas}")
    tracks = _tracks(model, decisions)
    result = np.empty((len(betas), len(noises), len(decisions)))
    blocks = np.array_split(np.arange(len(decisions)), -(-len(decisions) // _BLOCK_INVESTORS))
    for batch in np.array_split(np.arange(len(betas)), -(-len(betas) // _BETAS_AT_ONCE)):
        tables = np.stack([_log_odds(model.log_policy(betas[row])) for row in batch], axis=1)
        # One count of states for all the noises keeps the error of the sums smooth in the noise.
        beta = min(betas[row] for row in batch)
        counts = np.hstack([_node_counts(model, tracks.subset(rows), beta, max(noises)) for rows in blocks])
        for investors in _chunks(counts, len(batch)):
            part, needed = tracks.subset(investors), counts[:, investors]
            # The counts have a margin, which the few investors who need the most can spare.
            sizes = np.ceil(np.maximum(np.quantile(needed, 0.9, axis=1), needed.max(1) / 1.6)).astype(int)
            for column, noise in enumerate(noises):
                result[batch[:, None], column, investors] = _Recursion(
                    model, tables, part, noise, sizes
                ).run()
    return result


def _log_odds(log_policy: Array) -> Array:
    """`log(q / (1 - q))`. It interpolates well: `log q` has a kink where the best portfolio changes."""
    likely = log_policy > np.float32(np.log(0.75))
    others = np.where(likely, np.float32(-1e30), log_policy)
    top = others.max(1, keepdims=True)
    shares = np.exp(np.maximum(others - top, _DEPTH))
    rest = top + np.log(shares.sum(1, keepdims=True))
    return log_policy - np.where(likely, rest, np.log(1 - shares * np.exp(np.maximum(top, _DEPTH))))


def _tracks(model: WealthModel, decisions: Decisions) -> Tracks:
    decisions.check(model)
    wealth = decisions.wealth.T
    reports = np.log(np.where(wealth > 0, wealth, np.nan))
    # With nothing to invest there is nothing to decide.
    portfolios = np.pad(
        np.where(wealth[:-1] <= 0, -1, decisions.portfolios.T), ((0, 1), (0, 0)), constant_values=-1
    )
    entries, unreported = ~np.isnan(reports) | (portfolios >= 0), np.isnan(reports).all(0)
    if model.start <= 0 and (lost := unreported & entries.any(0)).any():
        investor = decisions.investors[lost.argmax()]
        raise ValueError(f"investor {investor} reports no wealth, and the plan starts with none")
    exact = np.zeros(reports.shape, bool)
    exact[0] = unreported | (entries[0] & model.known_start)
    reports[exact] = np.log(max(model.start, 1e-9))
    entries |= exact
    return Tracks(reports, portfolios, entries.cumsum(0) * entries[::-1].cumsum(0)[::-1] > 0, exact)


def _node_counts(model: WealthModel, tracks: Tracks, beta: float, noise: float) -> Array:
    """How many states `(T + 1, n)` resolve both the moves of wealth and the policy."""
    _, spreads, details = place_nodes(model, tracks, noise)
    # The policy changes fastest with wealth just before a goal or a withdrawal, and at a high beta.
    schedule, years = model.problem.schedule, np.arange(model.problem.years + 1)
    due = np.array(
        [year for year in years if len(schedule.menus[year].due) or schedule.flows[year] < 0] + [years[-1]]
    )
    years_left = due[due.searchsorted(years)] - years
    sharpness = 0.3 * max(model.growth.sigma.min(), 0.03) * np.sqrt(years_left.clip(min=1))
    sharpness /= np.clip(np.sqrt(beta * model.stakes / 100), 1, _MOST_SHARPENING)
    sharpness[-1] = np.inf
    counts = np.ceil(2 * REACH * spreads / np.minimum(1.5 * details, sharpness[:, None])).astype(int) + 1
    return np.where(tracks.recorded & (spreads > 10 * LEAST_NOISE), counts.clip(max=_MOST_NODES), 1)


def _chunks(counts: Array, n_betas: int) -> list[Array]:
    """Investors with similar counts, in groups whose arrays stay in the cache."""
    order = np.argsort(counts.max(0), kind="stable")
    typical = np.sqrt((counts[:, order] ** 2).mean(0))
    work = np.maximum(typical * np.maximum(typical, n_betas), _CHUNK_VALUES / _BLOCK_INVESTORS)
    work = np.minimum(work, _CHUNK_VALUES / 256).cumsum()  # short rows are slower than missing the cache
    return np.split(order, np.flatnonzero(np.diff(work // _CHUNK_VALUES)) + 1)


class _Later(NamedTuple):
    """Next year's states `(k, n)`, and the likelihood `(n_betas, k, n)` of the data from each of them on."""

    grown: Array  # the log of wealth before the cash flow
    spacing: Array  # (n,)
    shares: Array  # rescaled so that the largest is 1


@dataclass(frozen=True)
class _Recursion:
    model: WealthModel
    tables: Array  # (T, n_betas, n_portfolios, n_nodes) log odds
    tracks: Tracks
    noise: float
    counts: Array  # (T + 1,)

    def run(self) -> Array:
        """Equations 8 to 11, `(n_betas, n)`."""
        reports, _, recorded, _ = self.tracks
        centres, spreads, _ = place_nodes(self.model, self.tracks, self.noise)
        noises, flows = self.tracks.noises(self.noise), self.model.problem.schedule.flows
        total, later = np.zeros((self.tables.shape[1], reports.shape[1])), None
        for year in reversed(range(len(reports))):
            count, noise = self.counts[year], noises[year]
            offsets = (
                spreads[year] * (np.linspace(-REACH, REACH, count) if count > 1 else np.zeros(1))[:, None]
            )
            spacing = spreads[year] * (2 * REACH / (count - 1) if count > 1 else np.sqrt(2 * np.pi))
            errors = (centres[year] - reports[year] + offsets) / noise
            weights = np.log(spacing) + np.nan_to_num(-0.5 * errors**2 - np.log(noise) - _LOG_ROOT_2PI)
            wealth = np.exp(centres[year] + offsets)
            grown = np.maximum(wealth - flows[year], 1e-6 * wealth)
            if year and flows[year]:  # turns a density of log growth into one of log wealth
                weights += np.log(wealth / grown) * recorded[year - 1]
            weights = np.where(recorded[year], weights, -np.log(count))
            total += weights.max(0)
            logs = (weights - weights.max(0)).astype(np.float32)[None]
            if later is not None:
                logs = logs + self._step(year, wealth, spacing, later)
            top = logs.max(1, keepdims=True)
            total += top[:, 0]
            later = _Later(np.log(grown), spacing, np.exp(np.maximum(logs - top, _DEPTH)))
        assert later is not None
        return total + np.log(later.shares.sum(1))

    def _step(self, year: int, wealth: Array, spacing: Array, later: _Later) -> Array:
        """The log likelihood `(n_betas, k, n)` of the year's portfolio and of all later data."""
        chosen = self.tracks.portfolios[year]
        linked = self.tracks.recorded[year] & self.tracks.recorded[year + 1]
        left = (
            self.model.fund(year, wealth)[1] if len(self.model.problem.schedule.menus[year].due) else wealth
        )
        left, flow = np.maximum(left, 1e-6 * wealth), self.model.problem.schedule.flows[year + 1]
        # The least deviation of growth that the states can see. It binds only where they are too few.
        blur = 0.6 * np.maximum(spacing * wealth / left, later.spacing * (1 + max(flow, 0) / left))
        logs = self._moved(year, chosen, left, blur, later, linked)
        logs = logs + self._policy(year, chosen.clip(min=0), left) * (chosen >= 0)
        # A missing portfolio is summed over, with a copy of the record for each.
        n_portfolios, missing = self.tables.shape[2], np.flatnonzero(linked & (chosen < 0))
        size = max(16 * _CHUNK_VALUES // (n_portfolios * len(left) * len(later.grown)), 1)
        for rows in (missing[first : first + size] for first in range(0, len(missing), size)):
            copies, chosen = np.tile(rows, n_portfolios), np.arange(n_portfolios).repeat(len(rows))
            part, source = _Later(*(array.take(copies, -1) for array in later)), left.take(copies, -1)
            terms = self._moved(year, chosen, source, blur.take(copies, -1), part, linked[copies])
            terms = (terms + self._policy(year, chosen, source)).reshape(*logs.shape[:2], n_portfolios, -1)
            top = terms.max(2)
            logs[..., rows] = top + np.log(np.exp(np.maximum(terms - top[:, :, None], _DEPTH)).sum(2))
        return logs

    def _moved(
        self, year: int, chosen: Array, left: Array, blur: Array, later: _Later, linked: Array
    ) -> Array:
        """Next year's likelihood, pulled back through the portfolio's growth where the record goes on."""
        growth, origin = self.model.growth, later.grown[len(later.grown) // 2]
        sigma = np.maximum(growth.sigma[year, chosen], blur).astype(np.float32)
        sources = (np.log(left) + growth.drift[year, chosen] - origin).astype(np.float32)
        kernel = (later.grown - origin).astype(np.float32) - sources[:, None]
        kernel *= (linked * np.float32(np.sqrt(0.5)) / sigma)[:, None]
        kernel *= kernel
        least = kernel.min(1)
        np.subtract(least[:, None], kernel, out=kernel)
        np.exp(np.maximum(kernel, _DEPTH, out=kernel), out=kernel)
        least += linked * (np.log(sigma) + _LOG_ROOT_2PI)
        return np.log(np.einsum("ijn,bjn->bin", kernel, later.shares)) - least

    def _policy(self, year: int, chosen: Array, left: Array) -> Array:
        grid, table = self.model.grid, self.tables[year].reshape(self.tables.shape[1], -1)
        position = grid.position(left)
        below = np.minimum(position.astype(np.intp), grid.size - 2)
        columns = chosen * (grid.size + 1) + below + 1
        lower, rise = table.take(columns, axis=1), table.take(columns + 1, axis=1)
        rise -= lower
        rise *= (position - below).astype(np.float32)
        odds = np.add(lower, rise, out=rise)
        return np.minimum(odds, 0) - np.log(1 + np.exp(np.maximum(-np.abs(odds), _DEPTH)))
