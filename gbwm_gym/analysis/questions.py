"""A plan with one amount left open: the saving, the withdrawal or a goal."""

from dataclasses import dataclass
from typing import Self

from gbwm_gym.problem import CashFlow, Downside, Goal, Problem
from gbwm_gym.problem.section import unknown

QUESTIONS = ("saving", "withdrawal", "goal")


@dataclass(frozen=True, eq=False)
class Question:
    """What is asked of a plan.

    Attributes:
        flows: the open cash flows at an amount of 1; none if a goal is open.
        goal: the positions in the plan's goals of the open goal's alternatives.
        stated: the amount in the plan; 0 if it has none.
    """

    problem: Problem
    find: str
    description: str
    stated: float
    flows: tuple[CashFlow, ...] = ()
    goal: tuple[int, ...] = ()

    @classmethod
    def ask(cls, problem: Problem, find: str, goal: str | None = None) -> Self:
        if find not in QUESTIONS:
            raise ValueError(unknown("question", find, QUESTIONS))
        if find == "goal":
            label = _goal_label(problem, goal)
            group = tuple(problem.schedule.groups[label])
            return cls(problem, find, label, max(problem.goals[i].amount for i in group), goal=group)
        if goal is not None:
            raise ValueError(f"a goal was named, but the question is about the {find}")
        sign = 1 if find == "saving" else -1
        own = [flow for flow in problem.cash_flows if sign * flow.amount > 0]
        flows = own or [_level_flow(problem, sign)]
        first = min(flow.first_year for flow in flows)
        amount = sum(abs(flow.amount) for flow in flows if flow.first_year == first)
        description = f"Yearly {find} in years {first} to {max(flow.last_year for flow in flows)}"
        if len(flows) > 1 or flows[0].growth:
            description += f" (year {first}'s; later years in the plan's proportions)"
        units = tuple(flow.replace(amount=flow.amount / amount) for flow in flows)
        return cls(problem, find, description, amount if own else 0.0, units)

    @property
    def helps(self) -> bool:
        """Whether a larger amount raises the chance of success."""
        return self.find == "saving"

    def plan(self, amount: float) -> Problem:
        """The plan with this amount. An open goal's alternatives become one, of the highest utility."""
        flows, goals = self._filled(amount)
        return self.problem.replace(cash_flows=flows, goals=goals)

    def all_or_nothing(self, amount: float) -> Problem:
        """A plan whose expected utility is the chance that `plan(amount)` funds every goal without ruin.

        Skipping a goal and going broke both fail, so each goal's cheapest alternative becomes a withdrawal.
        """
        (flows, goals), years = self._filled(amount), self.problem.years
        cheapest: dict[tuple[str | int, int], float] = {}
        for position, goal in enumerate(goals):
            key = goal.name or position, goal.year
            cheapest[key] = min(goal.amount, cheapest.get(key, goal.amount))
        due = [(year, cost) for (_, year), cost in cheapest.items()]
        flows += [
            CashFlow(first_year=year, last_year=year, amount=-cost) for year, cost in due if year < years
        ]
        final = Goal(year=years, amount=sum(cost for year, cost in due if year == years), name="Every goal")
        return self.problem.replace(cash_flows=flows, goals=[final], downside=Downside())

    def _filled(self, amount: float) -> tuple[list[CashFlow], list[Goal]]:
        plan = self.problem
        goals = [goal for i, goal in enumerate(plan.goals) if not goal.implied and i not in self.goal[1:]]
        if self.goal:
            utility = max(plan.goals[i].utility for i in self.goal)
            goals[self.goal[0]] = goals[self.goal[0]].replace(amount=amount, utility=utility)
            return list(plan.cash_flows), goals
        others = [flow for flow in plan.cash_flows if flow.amount * self.flows[0].amount <= 0]
        return others + [flow.replace(amount=amount * flow.amount) for flow in self.flows], goals


def _level_flow(problem: Problem, sign: int) -> CashFlow:
    """For a plan without one: save until withdrawals or the last goal, or withdraw once saving ends."""
    if sign < 0:
        saved_until = max((flow.last_year for flow in problem.cash_flows if flow.amount > 0), default=0)
        first = saved_until + 1 if saved_until < problem.years else 1
        return CashFlow(first_year=first, last_year=problem.years, amount=-1)
    ends = [flow.first_year - 1 for flow in problem.cash_flows if flow.amount < 0 and flow.first_year > 1]
    last = min(ends, default=max(goal.year for goal in problem.goals))
    return CashFlow(first_year=min(1, last), last_year=last, amount=1)


def _goal_label(problem: Problem, name: str | None) -> str:
    groups = problem.schedule.groups
    labels = [label for label, group in groups.items() if not problem.goals[group[0]].implied]
    if not labels:
        raise ValueError("the plan has no goal whose amount could be found; add one with any amount")
    matches = [label for label in labels if name in (None, label, label.rpartition(" (year ")[0])]
    if not matches:
        raise ValueError(unknown("goal", str(name), labels))
    if len(matches) > 1:
        raise ValueError(f"name the goal to find (--goal), one of: {', '.join(map(repr, matches[:12]))}")
    return matches[0]
