"""A trained agent as a strategy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from gbwm_gym.arrays import Array, sigmoid
from gbwm_gym.envs.interface import Interface
from gbwm_gym.funding import FundingRule
from gbwm_gym.markets import Scenarios
from gbwm_gym.network import Network
from gbwm_gym.strategies.base import Strategy


@dataclass(frozen=True, eq=False, kw_only=True)
class PolicyStrategy(Strategy, kind="policy"):
    """An actor behind the interface that it was trained on.

    Attributes:
        actor: from observations to actions, or to each action's score if they are discrete. Only a
            `Network` can be saved.
        critic: from observations to the logit of the chance of funding every later goal.
    """

    interface: Interface
    actor: Callable[[Array], Array]
    critic: Network | None = None

    @property
    def memory(self) -> int:
        return self.interface.memory

    def signals(self, past: Array) -> Array:
        return self.interface.signals(past)

    def signals_along(self, scenarios: Scenarios) -> Array:
        return self.interface.signals_along(scenarios)

    def act(self, year: int, wealth: Array, holdings: Array, signals: Array) -> tuple[Array, Array]:
        return self.respond(year, wealth, self.interface.observe(year, wealth, holdings, signals))

    def respond(self, year: int, wealth: Array, observations: Array) -> tuple[Array, Array]:
        """`act`, from the observations."""
        action = self.actor(observations)
        if self.interface.actions == "discrete":
            action = action.argmax(-1)
        elif self.interface.actions == "weights":
            action = action.clip(-1, 1)  # as SB3 does before a step
        weights = self.interface.weights(action)
        if self.problem.limits and not self.interface.limited:
            weights = self.allowed(weights)
        return weights, self.interface.choice(year, wealth, action)

    def with_funding(self, funding: FundingRule) -> Self:
        """The same actor under another rule, unless it funds goals itself."""
        if self.interface.funding is None:
            return self
        return replace(self, interface=replace(self.interface, funding=funding))

    def later_chance(self, year: int, wealth: Array, holdings: Array, signals: Array) -> Array:
        if self.critic is None:
            return super().later_chance(year, wealth, holdings, signals)
        return sigmoid(
            self.critic(self.interface.observe(year, wealth, holdings, signals))[:, 0].astype(float)
        )
