"""An investor's plan, from Python or TOML."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.problem.limits import Limit
from gbwm_gym.problem.market_models import FrontierMarket, Market, Rate, ThesisMarket
from gbwm_gym.problem.projection import Projection
from gbwm_gym.problem.schedule import Schedule
from gbwm_gym.problem.section import Document, Section, read_toml, unknown
from gbwm_gym.sizes import MAX_GOALS, MAX_YEARS

_BUILT_IN = ("thesis", "thesis-limits", "household", "frontier")
Year = Annotated[int, Field(ge=0)]
Money = Annotated[float, Field(ge=0, le=1e15)]


class Goal(Section):
    """An amount wanted in a year. Goals with the same name and year are alternatives."""

    year: Year
    amount: Money
    utility: float = Field(default=1, gt=0, le=1e15)
    name: str | None = None
    implied: ClassVar[bool] = False


class _StaySolvent(Goal):
    """The goal that a plan adds when ruin would otherwise cost nothing."""

    implied: ClassVar[bool] = True


def _default_goal(year: int) -> Goal:
    return Goal(year=year, amount=400_000)


class CashFlow(Section):
    """A yearly contribution, or a withdrawal if negative, that grows by `growth` a year."""

    first_year: Year
    last_year: Year
    amount: float = Field(ge=-1e15, le=1e15)
    growth: Rate = 0

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.first_year > self.last_year:
            raise ValueError(f"its years run backwards, from {self.first_year} to {self.last_year}")
        return self


class Downside(Section):
    """Control of bad outcomes.

    The worst `tail` of final wealths should average at least `floor`. `shortfall_penalty` is the utility
    lost by missing the horizon's goals entirely; missing a part loses that part of it.
    """

    floor: Money | None = None
    tail: float = Field(default=0.05, ge=0.01, le=0.5)
    shortfall_penalty: float = Field(default=0, ge=0)


class Problem(Document):
    """A plan. Amounts are in today's money, and `Problem()` is the thesis's plan."""

    years: int = Field(default=40, ge=1, le=MAX_YEARS)
    initial_wealth: Money = 100_000
    initial_weights: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = None
    trading_cost: float = Field(default=0.005, ge=0, le=0.25)
    goals: tuple[Goal, ...] = Field(default=(), max_length=MAX_GOALS)
    cash_flows: tuple[CashFlow, ...] = ()
    inflation: Rate | None = None
    limits: dict[str, Limit] = Field(default_factory=dict)
    downside: Downside = Downside()
    market: Market = ThesisMarket()

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a TOML plan. A file states its own horizon, wealth and goals."""
        try:
            content = read_toml(path)
            if isinstance(market := content.get("market"), dict) and isinstance(market.get("file"), str):
                market["file"] = str(Path(path).parent.resolve() / market["file"])
            if content.keys() <= cls.model_fields.keys():  # a misspelt key is the better message
                for key in ("years", "initial_wealth"):
                    if key not in content:
                        raise ValueError(f"{key} is missing")
            content.setdefault("goals", ())
            return cls(**content)
        except ValueError as error:
            kind = type(error) if type(error).__module__.startswith("gbwm_gym") else ValueError
            raise kind(f"{path}: {error}") from None

    @classmethod
    def built_in(cls, name: str) -> Self:
        """One of the plans that ship: thesis, thesis-limits, household or frontier."""
        if name not in _BUILT_IN:
            raise ValueError(unknown("plan", name, _BUILT_IN))
        return cls.load(Path(__file__).parents[1] / "data" / f"{name}.toml")

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self)

    @property
    def frontier(self) -> FrontierMarket | None:
        """The market, if it is a frontier market."""
        return self.market if isinstance(self.market, FrontierMarket) else None

    @property
    def notes(self) -> list[str]:
        """What we added to the plan, for every output to repeat."""
        return [
            f"The plan has withdrawals after its last goal, so staying solvent until year {goal.year} "
            f"counts as a goal with utility {goal.utility:g}."
            for goal in self.goals
            if goal.implied
        ]

    def holdings(self, assets: Sequence[str]) -> Array:
        """Today's weights `(n_assets,)`."""
        if self.initial_weights is None:
            return np.full(len(assets), 1 / len(assets))
        if missing := [name for name in self.initial_weights if name not in assets]:
            raise ValueError(
                f"initial_weights names the asset {missing[0]!r}, and the market has only {', '.join(assets)}"
            )
        weights = np.array([self.initial_weights.get(name, 0.0) for name in assets])
        return weights / weights.sum()

    def replace(self, **changes: Any) -> Self:
        if "cash_flows" in changes and not {"goals", "cash_flows"} & self.model_fields_set:
            changes.setdefault("goals", [_default_goal(changes.get("years", self.years))])
        return super().replace(**changes)

    def on_assets(self, assets: Sequence[str]) -> Self:
        """The plan for scenarios of these assets: a frontier market and its rules give way to others."""
        if self.frontier and set(assets) != set(self.frontier.assets):
            return self.replace(market=ThesisMarket())
        return self

    def model_dump(self, **options: Any) -> dict[str, Any]:
        """The plan as its author stated it, without the implied goal."""
        implied = {position for position, goal in enumerate(self.goals) if goal.implied}
        options.setdefault("exclude", {"goals": implied})
        return super().model_dump(**options)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash((self.years, self.initial_wealth))

    @model_validator(mode="after")
    def _complete_and_check(self) -> Self:
        goals = tuple(goal for goal in self.goals if not goal.implied)
        if not {"goals", "cash_flows"} & self.model_fields_set:
            goals = (_default_goal(self.years),)
        self._check_years(goals)
        self._check_holdings()
        self.__dict__["goals"] = goals
        withdrawals = np.flatnonzero(Schedule(self).flows < 0)
        if not goals and not withdrawals.size:
            raise ValueError("the plan has neither goals nor withdrawals, so there is nothing to aim for")
        if withdrawals.size and withdrawals[-1] > max((goal.year for goal in goals), default=-1):
            utility = max((goal.utility for goal in goals), default=1)
            solvent = _StaySolvent(year=self.years, amount=0, utility=utility, name="Stay solvent")
            self.__dict__["goals"] = (*goals, solvent)
        if self.downside.shortfall_penalty and not (withdrawals.size or Schedule(self).final_cost):
            raise ValueError("a shortfall_penalty needs a goal at the horizon, or withdrawals, to act on")
        return self

    def _check_years(self, goals: tuple[Goal, ...]) -> None:
        dated = {"goals": [goal.year for goal in goals], "cash_flows": [f.last_year for f in self.cash_flows]}
        for key, years in dated.items():
            for number, year in enumerate(years, 1):
                if year > self.years:
                    raise ValueError(f"{key} no. {number}: year {year} is after the horizon, {self.years}")

    def _check_holdings(self) -> None:
        if self.initial_weights is not None and abs((total := sum(self.initial_weights.values())) - 1) > 1e-3:
            raise ValueError(f"initial_weights sum to {total:g}, not 1")
        if self.frontier:
            if "trading_cost" not in self.model_fields_set:
                self.__dict__["trading_cost"] = 0.0
            for key in ("trading_cost", "inflation", "limits"):
                if getattr(self, key):
                    raise ValueError(f"a frontier market has no {key}: remove the key")
        # The scenarios may hold assets that no limit names; `Projection` checks again once they are known.
        named = sorted({asset for limit in self.limits.values() for asset in limit.assets})
        Projection(self.limits, [*named, "any other asset"])
