"""Episodes in progress: one path or a batch, which differ only in their leading axes."""

from typing import Any

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.envs.interface import Interface
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem.books import invest, receive, unless_ruined
from gbwm_gym.problem.section import unknown

_OPTIONS = ("scenario", "wealth")


class Episodes:
    """`shape` is `()` for one path and `(n,)` for a batch. All paths are in the same year."""

    def __init__(self, interface: Interface, scenarios: Scenarios, shape: tuple[int, ...]) -> None:
        self.interface, self.scenarios, self.shape = interface, scenarios, shape
        self.problem, self.schedule = interface.problem, interface.problem.schedule
        self.year = self.problem.years
        # Flat tables, since taking rows is the quickest look-up that NumPy has.
        self._returns = scenarios.returns.reshape(-1, len(scenarios.series))
        signals = interface.signals_along(scenarios)
        self._signals = signals.reshape(len(scenarios) * (scenarios.n_years + 1), signals.shape[-1])
        self._initial_holdings = self.problem.holdings(scenarios.assets)
        self._discrete = interface.actions == "discrete"
        self._action_space = interface.action_space
        self._action_shape = shape + (self._action_space.shape or ())
        self._zero = np.zeros(shape)[()]

    @property
    def over(self) -> bool:
        return self.year == self.problem.years

    def start(self, rng: np.random.Generator, options: dict[str, Any] | None) -> tuple[Array, dict[str, Any]]:
        """Begin again. `options` may give the `scenario`, by position, and the initial `wealth`."""
        options, n_scenarios = options or {}, len(self.scenarios)
        for key in options:
            if key not in _OPTIONS:
                raise ValueError(unknown("option", key, _OPTIONS))
        if "scenario" in options:
            scenario = np.full(self.shape, options["scenario"])
            if scenario.dtype.kind not in "iu" or scenario.min() < 0 or scenario.max() >= n_scenarios:
                raise ValueError(f"scenario must be a position from 0 to {n_scenarios - 1}")
            self.scenario: Any = scenario[()]
        else:
            self.scenario = rng.integers(n_scenarios, size=self.shape or None)
        wealth = self._zero + options.get("wealth", self.problem.initial_wealth)
        if "wealth" in options and not np.all(np.isfinite(wealth) & (wealth >= 0)):
            raise ValueError("wealth must be finite and not negative")
        self.year, self.wealth = 0, receive(wealth, self.schedule.flows[0])
        self.holdings = self._initial_holdings + self._zero[..., None]
        self._complete: Any = True
        self._return_row = self.scenario * self.scenarios.returns.shape[1] + self.scenarios.n_past
        self._signal_row = self.scenario * (self.scenarios.n_years + 1)
        return self._report(self.holdings.copy(), 0 * wealth, 0 * wealth)

    def step(self, action: Any) -> tuple[Array, Any, dict[str, Any]]:
        """Fund the year's goals, invest, and receive the next cash flow: the observation, reward and info."""
        if self.over:
            raise RuntimeError("the episode is over; call reset")
        action, year, schedule = self._checked(action), self.year, self.schedule
        weights = self.interface.weights(action)
        utility = 0.0 * self._zero
        if self.interface.chooses_goals and len(schedule.menus[year].due):
            utility = self._fund(self.interface.choice(year, self.wealth, action))
        market = np.asfortranarray(self._returns.take(self._return_row + year, axis=0))
        invested = invest(self.holdings, weights, market[..., :-1], market.T[-1], self.problem.trading_cost)
        self.year, self.holdings = year + 1, invested.holdings
        self.wealth = receive(self.wealth * invested.growth, schedule.flows[year + 1])
        observation, info = self._report(weights, invested.gross_return - 1.0, utility)
        if not self.over:
            return observation, utility, info
        info["shortfall"] = schedule.shortfall(self.wealth)
        info["utility"] = utility + self._fund(schedule.menus[-1].best_affordable(self.wealth))
        info["is_success"] = self._complete & (self.wealth >= 0)
        return observation, info["utility"] - schedule.shortfall_penalty * info["shortfall"], info

    def _fund(self, choice: Array) -> Array:
        menu = self.schedule.menus[self.year]
        choice, self.wealth, utility = menu.fund(self.wealth, choice)
        self._complete = self._complete & menu.complete[choice]
        return utility

    def _report(self, weights: Array, portfolio_return: Any, utility: Any) -> tuple[Array, dict[str, Any]]:
        signals = self._signals.take(self._signal_row + self.year, axis=0)
        observation = self.interface.observe(self.year, self.wealth, self.holdings, signals)
        return np.ascontiguousarray(observation), {
            "wealth": unless_ruined(self.wealth),
            "weights": weights,
            "return": portfolio_return,
            "utility": utility,
        }

    def _checked(self, action: Any) -> Array:
        action = np.asarray(action) if self._discrete else np.asarray(action, dtype=float)
        if action.shape != self._action_shape:
            raise ValueError(f"the action must have the shape {self._action_shape}, not {action.shape}")
        if self._discrete:
            n_actions = self._action_space.n  # type: ignore[attr-defined]
            if action.dtype.kind not in "iu" or action.min() < 0 or action.max() >= n_actions:
                raise ValueError(f"the action must be a whole number from 0 to {n_actions - 1}")
        elif self.interface.chooses_goals and not np.isfinite(action[..., -1]).all():
            raise ValueError("the action holds NaN or infinity")
        return action
