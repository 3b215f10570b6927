"""A plan as arrays by year: its cash flows, and the sets of goals worth choosing among."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.sizes import check_size

if TYPE_CHECKING:
    from gbwm_gym.problem.plan import Problem

MAX_GOAL_SETS = 2_000


@dataclass(frozen=True, eq=False)
class Menu:
    """One year's undominated sets of goals, by rising cost and utility. The first costs nothing."""

    due: Array  # (n_due,) positions in the plan's goals
    funded: Array  # (n_sets, n_due) booleans
    costs: Array  # (n_sets,)
    utilities: Array  # (n_sets,)
    complete: Array  # (n_sets,) whether the set funds every goal of the year in some alternative

    def best_affordable(self, wealth: Array) -> Array:
        """The dearest set that wealth covers; the first for the ruined, who earn nothing from it."""
        return self.costs[1:].searchsorted(wealth, side="right")

    def fund(self, wealth: Array, choice: Array) -> tuple[Array, Array, Array]:
        """The set funded (the chosen one, or the best affordable), the wealth left and the utility."""
        choice = np.minimum(choice, self.best_affordable(wealth))
        return choice, wealth - self.costs[choice], self.utilities[choice] * (wealth >= 0)


class Schedule:
    """Arrays over the years 0 to `years`. Amounts are in today's money.

    Attributes:
        flows: each year's net cash flow.
        menus: each year's `Menu`.
        groups: the positions in the plan's goals of each goal's alternatives, by the goal's label.
        total_utility: the sum of each goal's highest utility.
        final_cost: the cost of the best set of goals at the horizon.
    """

    def __init__(self, problem: Problem) -> None:
        self.years = problem.years
        self.shortfall_penalty = problem.downside.shortfall_penalty
        self.amounts = np.array([goal.amount for goal in problem.goals])
        self.utilities = np.array([goal.utility for goal in problem.goals])
        self.flows = np.zeros(problem.years + 1)
        for flow in problem.cash_flows:
            elapsed = np.arange(flow.last_year - flow.first_year + 1)
            self.flows[flow.first_year + elapsed] += flow.amount * (1 + flow.growth) ** elapsed
        self.groups: dict[str, list[int]] = {}
        for position, goal in enumerate(problem.goals):
            label = f"{goal.name or f'Goal {position + 1}'} (year {goal.year})"
            self.groups.setdefault(label, []).append(position)
        by_year: list[list[list[int]]] = [[] for _ in self.flows]
        for group in self.groups.values():
            by_year[problem.goals[group[0]].year].append(group)
        self.menus = tuple(self._menu(groups) for groups in by_year)
        self.total_utility = float(sum(menu.utilities[-1] for menu in self.menus))
        self.final_cost = float(self.menus[-1].costs[-1])

    @property
    def n_choices(self) -> int:
        """The most sets of goals in any year before the horizon."""
        return max(len(menu.costs) for menu in self.menus[:-1])

    @property
    def has_early_goals(self) -> bool:
        return any(len(menu.due) for menu in self.menus[:-1])

    def shortfall(self, final_wealth: Array) -> Array:
        """The share of the horizon's goals that final wealth misses. Ruin misses all of it."""
        if self.final_cost == 0:
            return 1.0 * (final_wealth < 0)
        return (1 - final_wealth / self.final_cost).clip(0, 1)

    def present_values(self, growth: float = 1.0) -> tuple[Array, Array]:
        """For each year, the later contributions, and the later withdrawals and goals, discounted."""
        years = np.arange(self.years + 1)
        discounts = np.triu(growth ** np.minimum(years[:, None] - years, 0).astype(float), k=1)
        goals = np.array([menu.costs[-1] for menu in self.menus])
        return discounts @ self.flows.clip(min=0), discounts @ (goals - self.flows.clip(max=0))

    def _menu(self, groups: list[list[int]]) -> Menu:
        due = np.array(sorted(position for group in groups for position in group), dtype=int)
        funded = np.zeros((1, len(due)), dtype=bool)
        for group in groups:
            funded = np.concatenate([funded | (due == position) for position in group] + [funded])
            costs, utilities = funded @ self.amounts[due], funded @ self.utilities[due]
            order = np.lexsort((-funded.sum(1), -utilities, costs))
            best_so_far = np.maximum.accumulate(utilities[order])
            funded = funded[order[np.diff(best_so_far, prepend=-1) > 0]]
            check_size("sets of goals to choose among in one year", len(funded), MAX_GOAL_SETS)
        costs, utilities = funded @ self.amounts[due], funded @ self.utilities[due]
        return Menu(due, funded, costs, utilities, complete=funded.sum(1) == len(groups))
