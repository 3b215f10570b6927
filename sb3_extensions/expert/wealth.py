"""A plan as a controlled process: wealth is the state, and a frontier portfolio is the action."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from gbwm_gym.arrays import Array
from gbwm_gym.funding import FundingRule
from gbwm_gym.markets import Scenarios, scenarios_for
from gbwm_gym.optimum.following import Follower, Measure, objective, success, table_rules
from gbwm_gym.optimum.frontier import Frontier
from gbwm_gym.optimum.grid import Curve, Grid
from gbwm_gym.optimum.growth import Expectations, Growth
from gbwm_gym.optimum.programme import Programme, final_value
from gbwm_gym.problem import Problem
from gbwm_gym.problem.portfolios import AllowedPortfolios
from gbwm_gym.sizes import check_size
from gbwm_gym.strategies import TableStrategy
from sb3_extensions.expert.hmm import ControlledHMM
from sb3_extensions.expert.softmax import check_beta, soft_choice

LEAST_SIGMA = 0.005  # a riskless portfolio would make any rounding in the reports impossible
_MOST_TRANSITIONS = 100_000_000


class Outcome(NamedTuple):
    """What a policy achieves from the plan's initial wealth."""

    objective: float  # expected utility, less any penalty on shortfall
    success_rate: float


@dataclass(frozen=True, eq=False)
class WealthModel:
    """Each year the investor funds goals as the optimum would, then draws a portfolio from `softmax(beta Q)`.

    `Q` is the expected utility of later years for an investor who goes on choosing in this way, so `beta` is
    in units of one over the plan's utility.

    Attributes:
        portfolios: `(n_portfolios, n_assets)`; their positions are the frontier indices.
        covariance: of the assets' real returns, unless the market is a frontier market.
        step: of the grid in log wealth.
        known_start: whether records of year 0 start with the plan's wealth, whatever they report.
    """

    problem: Problem = field(repr=False)
    assets: tuple[str, ...]
    portfolios: Array = field(repr=False)
    growth: Growth = field(repr=False)
    covariance: Array | None = field(default=None, repr=False)
    step: float = 0.005
    known_start: bool = False

    @classmethod
    def from_plan(cls, problem: Problem, scenarios: Scenarios | None = None) -> Self:
        """On the plan's frontier market, or on the efficient frontier of its market or of `scenarios`."""
        if problem.frontier:
            if scenarios is not None:
                scenarios_for(problem, scenarios)  # refuses those of another market
            assets, growth = problem.frontier.assets, Growth.of(problem)
            growth = Growth(growth.drift, growth.sigma.clip(min=LEAST_SIGMA))
            return cls(problem, assets, np.eye(len(assets)), growth)
        scenarios = scenarios_for(problem, scenarios)
        frontier, future = Frontier.fit(problem, scenarios), scenarios.future[:2000]
        real = ((1 + future[..., :-1]) / (1 + future[..., -1:])).reshape(-1, len(frontier.assets))
        covariance = np.atleast_2d(np.cov(real.T, bias=True))
        return cls(problem, frontier.assets, frontier.portfolios, frontier.growth, covariance)

    @property
    def stakes(self) -> float:
        """The range of the objective, in utility."""
        return self.problem.schedule.total_utility + self.problem.schedule.shortfall_penalty

    @property
    def start(self) -> float:
        """The plan's wealth in year 0, after that year's cash flow."""
        return float(self.problem.initial_wealth + self.problem.schedule.flows[0])

    @cached_property
    def grid(self) -> Grid:
        (low, high), sigma = self.growth.span(self.problem), self.growth.sigma
        # The optimum is safe at `high`, but an investor who may hold any portfolio needs more.
        years = np.arange(self.problem.years + 1)[:, None]
        fall = (5 * sigma.max(0) * np.sqrt(years) - self.growth.drift.min(0) * years).max()
        return self.growth.grid((low, high * np.exp(min(fall, 20))), min(self.step, sigma.min()))

    @cached_property
    def funding(self) -> FundingRule:
        """The optimum's choice of goals."""
        if self.problem.schedule.has_early_goals:
            return Programme(self.problem, self.growth, self.grid).decisions()[2]
        return FundingRule((np.empty(0),) * self.problem.years, (np.zeros(1, int),) * self.problem.years)

    def fund(self, year: int, wealth: Array) -> tuple[Array, Array, Array]:
        """The year's set of goals, the wealth left and the utility earned, for `year < years`."""
        return self.problem.schedule.menus[year].fund(wealth, self.funding.choose(year, wealth))

    def nearest(self, weights: Array) -> Array:
        """The frontier index `(n,)` for weights `(n, n_assets)`: the portfolio that tracks them best."""
        if self.covariance is None:
            return AllowedPortfolios(self.problem, self.assets)(weights).argmax(1)
        exposures = self.portfolios @ (self.covariance + 1e-9 * np.eye(len(self.assets)))
        return (weights @ exposures.T - (exposures * self.portfolios).sum(1) / 2).argmax(1)

    def log_policy(self, beta: float) -> Array:
        """Log probabilities `(years, n_portfolios, n_nodes)`, by wealth left at `grid.wealth`."""
        table = np.empty((self.problem.years, len(self.portfolios), self.grid.size + 1), np.float32)
        for year, log_policy, _ in self._backward(beta, objective(self.problem.schedule)):
            table[year] = log_policy
        return table

    def outcome(self, beta: float) -> Outcome:
        """The expected objective and the chance of success; the optimum's at infinity."""
        schedule = self.problem.schedule
        parts = objective(schedule), success(schedule)
        both = Measure(
            lambda wealth: np.concatenate([part.final(wealth) for part in parts]),
            lambda year, choice, later: np.array(
                [part.earlier(year, choice, row) for part, row in zip(parts, later, strict=True)]
            ),
        )
        for _, _, later in self._backward(beta, both):  # noqa: B007  (today's comes last)
            pass
        value, chance = self._from_year(both, 0, later, np.array([self.start]))[:, 0]
        return Outcome(float(value), float(chance.clip(0, 1)))

    def strategy(self, beta: float, seed: int = 0) -> TableStrategy:
        """The policy as a strategy, whose draws are fixed by `seed`."""
        nodes, problem = self.grid.wealth, self.problem
        highest = max(nodes[-1], problem.initial_wealth + problem.schedule.flows.clip(min=0).sum())
        table = TableStrategy(
            problem=problem,
            assets=self.assets,
            wealth_range=np.tile([0.0, highest], (problem.years + 1, 1)),
            portfolios=self.portfolios,
            thresholds=((nodes[1:] + nodes[:-1]) / 2,) * problem.years,
            picks=tuple(np.exp(self.log_policy(beta).transpose(0, 2, 1), order="C")),
            funding=self.funding,
            seed=seed,
        )
        return Follower(problem, self.growth, self.grid, table_rules(table)).with_chances(table)

    def with_goal(self, amount: float) -> Self:
        """The same model with `amount` for the plan's last goal. Its alternatives change in proportion."""
        group, goals = self._last_goal, list(self.problem.goals)
        for position in group:
            goals[position] = goals[position].replace(amount=goals[position].amount / self.goal * amount)
        return replace(self, problem=self.problem.replace(goals=goals))

    @property
    def goal(self) -> float:
        """The amount of the plan's last goal: the largest of the latest year that has any."""
        return float(self.problem.schedule.amounts[self._last_goal].max())

    def as_hmm(self, wealth: Array, noise: float) -> ControlledHMM:
        """The model on a shared grid, for smoothing and for checking; the likelihood here is much slower.

        State and observation 0 are ruin, and `i + 1` is the cell around the `i`-th of the rising `wealth`.
        """
        schedule, logs, n = self.problem.schedule, np.log(wealth), len(wealth) + 1
        check_size("transition probabilities", self.growth.drift.size * n * n, _MOST_TRANSITIONS)
        edges = np.concatenate(([0], np.exp((logs[1:] + logs[:-1]) / 2), [np.inf]))
        transitions, rewards = (
            np.zeros((*self.growth.drift.shape, n, n)),
            np.zeros((*self.growth.drift.shape, n)),
        )
        transitions[..., 0, 0] = 1
        for year, (drift, sigma) in enumerate(zip(self.growth.drift, self.growth.sigma, strict=True)):
            _, left, rewards[year, :, 1:] = self.fund(year, wealth)
            needed = np.log((edges - schedule.flows[year + 1]).clip(min=1e-300))
            needed = needed - np.log(left.clip(min=1e-200))[:, None]
            below = ndtr((needed - drift[:, None, None]) / sigma[:, None, None])
            transitions[year, :, 1:] = np.diff(below, prepend=0)
        emissions = np.eye(n)
        if noise:
            emissions[1:, 1:] = np.diff(ndtr((np.log(edges.clip(min=1e-300)) - logs[:, None]) / noise))
        initial = np.eye(n)[edges.searchsorted(self.start, "right")]
        return ControlledHMM(
            initial, transitions, emissions, final_value(schedule, np.append(-1, wealth)), rewards
        )

    @property
    def _last_goal(self) -> list[int]:
        schedule, goals = self.problem.schedule, self.problem.goals
        groups = [group for group in schedule.groups.values() if schedule.amounts[group].any()]
        if not groups:
            raise ValueError("the plan has no goal with an amount, so there is none to estimate")
        return max(groups, key=lambda group: (goals[group[0]].year, schedule.amounts[group].max()))

    def _backward(self, beta: float, measure: Measure) -> Iterator[tuple[int, Array, Curve]]:
        """Each year, its log policy, and the later measures by wealth left. The first drives the choice."""
        beta, schedule, grid = check_beta(beta), self.problem.schedule, self.grid
        expectations = Expectations(self.growth, grid)
        arrival = grid.tabulate(measure.final, schedule.menus[-1].costs, schedule.flows[-1])
        for year in reversed(range(schedule.years)):
            expected = expectations[year](arrival).values
            log_policy, value = soft_choice(expected[0], beta, self.stakes)
            later = Curve(
                grid, np.array([value, *((np.exp(log_policy) * row).sum(0) for row in expected[1:])])
            )
            yield year, log_policy, later
            arrival, menu = later, schedule.menus[year]
            if schedule.flows[year] or len(menu.due):
                breaks = np.concatenate((menu.costs, self.funding.thresholds[year]))
                arrival = grid.tabulate(
                    partial(self._from_year, measure, year, later), breaks, schedule.flows[year]
                )

    def _from_year(self, measure: Measure, year: int, later: Curve, wealth: Array) -> Array:
        choice, left, _ = self.fund(year, wealth.clip(min=0))
        return np.where(
            wealth >= 0, measure.earlier(year, choice, later(left)), measure.final(np.array([-1.0]))
        )


def near_optimal_strategy(
    problem: Problem, beta: float, scenarios: Scenarios | None = None, seed: int = 0
) -> TableStrategy:
    """A strategy that draws each year's frontier portfolio from `softmax(beta Q)`; see `WealthModel`."""
    return WealthModel.from_plan(problem, scenarios).strategy(beta, seed)


def expected_weights(strategy: TableStrategy, year: int, wealth: Array) -> Array:
    """A table strategy's mean weights `(n, n_assets)`, by wealth before the year's goals: a soft teacher."""
    pick = strategy.pick(year, strategy.fund(year, np.atleast_1d(np.asarray(wealth, float)))[1])
    return strategy.portfolios[pick] if strategy.seed is None else pick @ strategy.portfolios
