"""What an agent observes and what its actions mean: the same in an environment and in a saved strategy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces

from gbwm_gym.arrays import Array, softmax
from gbwm_gym.envs.features import BOUND, WealthFeatures, thesis_features
from gbwm_gym.forecasts.protocol import Forecaster, forecasts_along
from gbwm_gym.funding import FundingRule
from gbwm_gym.markets import INFLATION, Scenarios
from gbwm_gym.problem import Problem
from gbwm_gym.problem.portfolios import AllowedPortfolios
from gbwm_gym.stored import Stored

LARGEST_LOGIT = 20.0
_CHUNK_PATHS = 4096


@dataclass(frozen=True, eq=False, kw_only=True)
class Interface(Stored, kind="interface"):
    """An observation is last year's returns, the holdings, the wealth features, then any forecasts.

    Attributes:
        mean_returns: `(n_series,)` stands in for a past year that is missing. None hides the market.
        signal_scaling: `(2, n_signals)` centres and deviations of the returns and forecasts.
        actions: weights, logits of weights, or one number for a frontier portfolio and a set of goals.
        limited: whether actions are projected onto the plan's limits, or only onto portfolios.
        funding: funds goals for the agent, which then sees the wealth that is left and only picks weights.
    """

    problem: Problem
    assets: tuple[str, ...]
    features: WealthFeatures
    mean_returns: Array | None
    forecaster: Forecaster | None = None
    signal_scaling: Array | None = None
    actions: Literal["weights", "logits", "discrete"] = "weights"
    limited: bool = False
    funding: FundingRule | None = None

    @classmethod
    def thesis_state(cls, problem: Problem, scenarios: Scenarios, **changes: Any) -> Self:
        # From the past alone, so that no observation of an environment depends on what is to come.
        past = scenarios.past(0)
        mean_returns = None if problem.frontier else past.sum(axis=0).sum(axis=0) / max(past[..., 0].size, 1)
        state: dict[str, Any] = {"features": thesis_features(problem), "mean_returns": mean_returns}
        return cls(problem=problem, assets=scenarios.assets, **state | changes)

    @cached_property
    def shows_holdings(self) -> bool:
        return not self.problem.frontier

    @cached_property
    def chooses_goals(self) -> bool:
        return self.funding is None and self.problem.schedule.has_early_goals

    @cached_property
    def allowed(self) -> AllowedPortfolios:
        return AllowedPortfolios(self.problem, self.assets, self.limited)

    @property
    def feature_names(self) -> tuple[str, ...]:
        returns = () if self.mean_returns is None else (*self.assets, INFLATION)
        return (
            *(f"return:{name}" for name in returns),
            *(f"holding:{name}" for name in self.assets if self.shows_holdings),
            *self.features.names,
            *(f"forecast:{name}" for name in self.assets if self.forecaster is not None),
        )

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(-BOUND, BOUND, (len(self.feature_names),), np.float32)

    @property
    def action_space(self) -> spaces.Space:
        if self.actions == "discrete":
            return spaces.Discrete(len(self.assets) * self.problem.schedule.n_choices)
        bound = LARGEST_LOGIT if self.actions == "logits" else 1.0
        return spaces.Box(-bound, bound, (len(self.assets) + self.chooses_goals,), np.float32)

    @property
    def memory(self) -> int:
        """How many recent years of returns an observation rests on."""
        return max(int(self.mean_returns is not None), getattr(self.forecaster, "memory", 0))

    def signals(self, past: Array) -> Array:
        """Last year's returns and the forecasts `(n, n_signals)`, from `(n, n_years_seen, n_series)`."""
        parts = [np.empty((len(past), 0))]
        if self.mean_returns is not None:
            parts.append(past[:, -1] if past.shape[1] else np.tile(self.mean_returns, (len(past), 1)))
        if self.forecaster is not None:
            parts.append(self.forecaster.predict(past)[:, :-1])
        return self._scaled(parts)

    def signals_along(self, scenarios: Scenarios) -> Array:
        """`signals` for every year at once, `(n_scenarios, n_years + 1, n_signals)`."""
        if len(scenarios) > _CHUNK_PATHS:
            starts = range(0, len(scenarios), _CHUNK_PATHS)
            return np.concatenate([self.signals_along(scenarios[i : i + _CHUNK_PATHS]) for i in starts])
        parts = [np.empty((len(scenarios), scenarios.n_years + 1, 0))]
        if self.mean_returns is not None:
            today = (
                scenarios.past(0)[:, -1:]
                if scenarios.n_past
                else 0 * scenarios.future[:, :1] + self.mean_returns
            )
            parts.append(np.concatenate([today, scenarios.future], axis=1))
        if self.forecaster is not None:
            parts.append(forecasts_along(self.forecaster, scenarios)[..., :-1])
        return self._scaled(parts)

    def observe(self, year: int, wealth: Array, holdings: Array, signals: Array) -> Array:
        """Observations `(..., n_features)`, from wealth after the year's cash flow and before its goals."""
        if self.funding is not None and year < self.problem.years:
            menu = self.problem.schedule.menus[year]
            wealth = menu.fund(wealth, self.funding.choose(year, wealth))[1] if len(menu.due) else wealth
        parts = [signals.T, holdings.T] if self.shows_holdings else [signals.T]
        parts.append(self.features(year, wealth).T)
        if self.forecaster is not None:
            parts[0] = signals.T[: -len(self.assets)]
            parts.append(signals.T[-len(self.assets) :])
        return np.concatenate(parts, dtype=np.float32).T

    def weights(self, action: Array) -> Array:
        """The portfolios `(..., n_assets)` that actions ask for."""
        if self.actions == "discrete":
            return np.eye(len(self.assets))[action % len(self.assets)]
        wanted = action[..., :-1] if self.chooses_goals else action
        return self.allowed(softmax(wanted) if self.actions == "logits" else wanted)

    def choice(self, year: int, wealth: Array, action: Array) -> Array:
        """The sets of goals `(...)` that actions ask for; `Menu.fund` cuts them to what is affordable."""
        if self.funding is not None:
            return self.funding.choose(year, wealth)
        if self.actions == "discrete":
            return action // len(self.assets)
        if not self.chooses_goals:
            return np.zeros(np.shape(wealth), dtype=int)
        n_sets = len(self.problem.schedule.menus[year].costs)
        return ((action[..., -1].clip(-1, 1) + 1) / 2 * n_sets).astype(int)

    def action_for(self, year: int, weights: Array, choice: Array) -> Array:
        """The action, in weights, that asks for these portfolios and sets of goals."""
        if not self.chooses_goals:
            return weights
        n_sets = len(self.problem.schedule.menus[year].costs)
        return np.concatenate([weights, ((2 * choice + 1) / n_sets - 1)[..., None]], axis=-1)

    def _scaled(self, parts: list[Array]) -> Array:
        signals = np.concatenate(parts, axis=-1).astype(np.float32)
        if self.signal_scaling is not None:
            signals -= self.signal_scaling[0]
            signals /= self.signal_scaling[1]
        return signals.clip(-BOUND, BOUND)
