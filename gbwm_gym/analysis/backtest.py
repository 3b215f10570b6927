"""A strategy on one history, beside equal weights (thesis 6.4)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gbwm_gym.analysis.evaluation import Evaluation
from gbwm_gym.arrays import Array
from gbwm_gym.markets import INFLATION, Scenarios, scenarios_for
from gbwm_gym.markets.history import History
from gbwm_gym.problem import HistoryMarket, LognormalMarket, Problem
from gbwm_gym.strategies import Decision, Strategy, equal_weights
from gbwm_gym.strategies.simulation import simulate

FEWEST_TRAINING_YEARS = 20


class Track(NamedTuple):
    """One strategy's record. Wealth is real; returns are nominal, yearly and after costs."""

    success: bool  # every goal funded, without ruin
    final_wealth: float
    mean_return: float
    downside_deviation_ratio: float  # NaN if no year lost money
    volatility: float  # NaN for a single year
    wealth: Array  # (n_years + 1,) at the start and after each year, before that year's goals
    weights: Array  # (n_years, n_assets) held during each year


@dataclass(frozen=True, eq=False)
class Backtest:
    """A strategy made for `horizon` years, followed from `first_year` to `last_year`, both included."""

    first_year: int
    last_year: int
    horizon: int
    assets: tuple[str, ...]
    strategy: Track = field(repr=False)
    equal_weights: Track = field(repr=False)

    @property
    def rescaled(self) -> bool:
        return self.last_year - self.first_year + 1 != self.horizon

    def to_dict(self) -> dict[str, Any]:
        tracks = {"strategy": self.strategy._asdict(), "equal_weights": self.equal_weights._asdict()}
        return vars(self) | {"rescaled": self.rescaled} | tracks


@dataclass(frozen=True)
class _Rescaled:
    """Tells a strategy that the same share of its own horizon has gone by as of the period's."""

    strategy: Strategy
    n_years: int

    def decide(self, year: int, **state: Array) -> Decision:
        horizon = self.strategy.problem.years
        return self.strategy.decide(min(int(year * horizon / self.n_years + 0.5), horizon - 1), **state)


def backtest(
    strategy: Strategy,
    history: History | None = None,
    first_year: int | None = None,
    last_year: int | None = None,
) -> Backtest:
    """Follow a strategy and equal weights, both under the strategy's plan, through a history.

    The period is as long as the plan unless both ends are given or the history is too short. Without
    `first_year` it ends as late as it can, and leaves the strategy the earlier years that it reads. In a
    period of another length the clock is rescaled and the goal stays. See `history_for`.
    """
    problem = strategy.problem
    history = history_for(problem, history, strategy.assets)
    first, last = _period(history, problem.years, strategy.memory, first_year, last_year)
    n_years = last - first + 1
    plan = _with_horizon(problem, n_years)
    known = history.between(None, last)
    path = scenarios_for(
        plan, Scenarios(known.returns[None], known.series, len(known) - n_years), strategy.assets
    )
    followed = strategy if plan is problem else _Rescaled(strategy, n_years)
    tracks = (_track(rule, plan, path) for rule in (followed, equal_weights(plan, strategy.assets)))
    return Backtest(first, last, problem.years, strategy.assets, *tracks)


def rolling_backtest(
    problem: Problem,
    train: Callable[[Problem, History], Strategy],
    history: History | None = None,
    starts: Sequence[int] | None = None,
) -> Iterator[Backtest]:
    """For each first year, a backtest of what `train` makes of the plan and the years before it.

    `starts` is `start_years(problem, history)` unless given. All are checked before any training.
    """
    history = history_for(problem, history)
    starts = start_years(problem, history) if starts is None else starts
    for start in starts:
        first, last = _period(history, problem.years, 0, start, None)
        _with_horizon(problem, last - first + 1)
        if start < (earliest := history.years[0] + FEWEST_TRAINING_YEARS):
            raise ValueError(
                f"training needs {FEWEST_TRAINING_YEARS} earlier years, "
                f"so the first start is {earliest}, not {start}"
            )
    return (backtest(train(problem, history.between(None, start - 1)), history, start) for start in starts)


def start_years(
    problem: Problem, history: History, every: int = 10, first_year: int | None = None
) -> list[int]:
    """The earliest start that leaves years to train on, and later ones that leave the whole horizon."""
    if len(history) <= FEWEST_TRAINING_YEARS:
        raise ValueError(
            f"a rolling backtest needs over {FEWEST_TRAINING_YEARS} years of history, not {len(history)}"
        )
    first = int(history.years[0]) + FEWEST_TRAINING_YEARS if first_year is None else first_year
    return list(range(first, max(first, history.years[-1] - problem.years + 1) + 1, every))


def history_for(
    problem: Problem, history: History | None = None, assets: Sequence[str] | None = None
) -> History:
    """A history of these assets, or the plan's, or all; and of inflation unless the plan fixes that.

    The history is the file that the plan's market names, or else the built-in one, unless given.
    """
    if problem.frontier:
        raise ValueError("the portfolios of a frontier market have no history to test on")
    if assets is None and isinstance(problem.market, LognormalMarket):
        assets = [name for name in problem.market.assets if name != INFLATION]
    if history is None and isinstance(problem.market, HistoryMarket) and problem.market.file:
        history = History.read(problem.market.file)
    if history is None:
        history = History.built_in()
        if missing := [name for name in assets or () if name not in history.assets]:
            raise ValueError(
                f"the built-in history lacks {missing[0]!r}; it has {', '.join(history.assets)}. "
                "Give a history that has every asset"
            )
    assets = assets or history.assets
    return history.select([*assets, INFLATION] if problem.inflation is None else assets)


def _period(
    history: History, horizon: int, memory: int, first: int | None, last: int | None
) -> tuple[int, int]:
    start, end = int(history.years[0]), int(history.years[-1])
    for year in (first, last):
        if year is not None and not start <= year <= end:
            raise ValueError(f"the history runs from {start} to {end}, and {year} is outside it")
    if last is None:
        last = end if first is None else min(end, first + horizon - 1)
    if first is None:
        first = max(start + memory, last - horizon + 1)
        if first > last:
            raise ValueError(
                f"the strategy reads {memory} past years, which leaves none up to {last} to test on"
            )
    if first > last:
        raise ValueError(f"the years run backwards, from {first} to {last}")
    return first, last


def _with_horizon(problem: Problem, n_years: int) -> Problem:
    if n_years == problem.years:
        return problem
    if problem.schedule.has_early_goals or problem.schedule.flows[1:].any():
        raise ValueError(
            "the plan has dated cash flows or goals, "
            f"so it needs a period of {problem.years} years, not {n_years}"
        )
    plan = problem.model_dump()
    plan["years"] = n_years
    plan["goals"] = [goal | {"year": n_years} for goal in plan["goals"]]
    plan["cash_flows"] = [flow | {"last_year": 0} for flow in plan["cash_flows"] if flow["first_year"] == 0]
    return Problem(**plan)


def _track(strategy: object, problem: Problem, path: Scenarios) -> Track:
    paths = simulate(strategy, problem, path, keep_weights=True)
    evaluation, returns = Evaluation(problem, paths), paths.returns[0]
    return Track(
        success=bool(evaluation.success_rate),
        final_wealth=float(paths.wealth[0, -1]),
        mean_return=evaluation.mean_return,
        downside_deviation_ratio=evaluation.downside_deviation_ratio if returns.min() < 0 else np.nan,
        volatility=float(returns.std(ddof=1)) if len(returns) > 1 else np.nan,
        wealth=paths.wealth[0],
        weights=paths.weights[0],
    )
