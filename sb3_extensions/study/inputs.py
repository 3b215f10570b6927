"""What all of a study's runs share, and each run's full description."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import gbwm_gym
from gbwm_gym.markets import Scenarios, draw, scenarios_for
from gbwm_gym.markets.history import History
from gbwm_gym.markets.scenarios import FEWEST_TO_SPLIT
from gbwm_gym.problem import Problem
from gbwm_gym.problem.limits import Limit
from sb3_extensions.study.description import EQUAL, Recipe, Study

MOST_TEST_SCENARIOS = 20_000  # of another market
_KEPT_DRAWS = 4  # jobs come seed by seed


class Job(NamedTuple):
    """One recipe with one seed. With `validation_only`, the test scenarios are never looked at."""

    recipe: Recipe
    seed: int
    validation_only: bool = False


@dataclass(frozen=True, eq=False)
class Inputs:
    """The files' contents and the study's sizes. Each worker receives it once."""

    problem: Problem
    scenarios: Scenarios | None
    history: History | None
    n_scenarios: int
    effort: float
    limits: dict[str, Limit] = field(default_factory=dict)
    others: dict[str, Scenarios] = field(default_factory=dict)

    @classmethod
    def read(cls, study: Study) -> Self:
        problem = Problem() if study.plan is None else Problem.load(study.plan)
        scenarios = (
            None if study.scenarios is None else scenarios_for(problem, Scenarios.read(study.scenarios))
        )
        history = None if study.history is None else History.read(study.history)
        assets = (scenarios or draw(problem, 1)).assets
        others = {}
        for name, file in study.test_on.items():
            other = Scenarios.read(file)[:MOST_TEST_SCENARIOS]
            try:
                others[name] = scenarios_for(problem, other, assets)
            except ValueError as error:
                raise ValueError(f"{file}: {error}") from None
        return cls(problem, scenarios, history, study.n_scenarios, study.effort, study.limits, others)

    def plan(self, recipe: Recipe) -> Problem:
        plan = self.problem.model_dump()
        plan["goals"] = [goal | {"amount": goal["amount"] * recipe.goal_scale} for goal in plan["goals"]]
        if recipe.market is not None:
            plan["market"] = recipe.market
            if not set(self.sample(Recipe()).assets) <= set(
                draw(Problem(years=1, market=recipe.market), 1).assets
            ):
                plan |= {"limits": {}, "initial_weights": None}  # they name assets that this market lacks
        return Problem(**plan)

    def market(self, recipe: Recipe, seed: int, n_scenarios: int | None = None) -> Scenarios:
        """The user's scenarios, or else the seed's own draw."""
        if self.scenarios is not None and recipe.market is None:
            return self.scenarios[:n_scenarios] if n_scenarios else self.scenarios
        problem = self.problem if recipe.market is None else self.plan(recipe.replace(goal_scale=1))
        request = (problem, n_scenarios or self.n_scenarios, seed)
        if request not in self._drawn:
            if len(self._drawn) >= _KEPT_DRAWS:
                del self._drawn[next(iter(self._drawn))]
            self._drawn[request] = scenarios_for(problem, draw(*request))
        return self._drawn[request]

    def sample(self, recipe: Recipe) -> Scenarios:
        """A few scenarios, for checks. Their hash stands for the model that drew them."""
        return self.market(recipe, 0, FEWEST_TO_SPLIT)

    def history_of(self, recipe: Recipe) -> History | None:
        """The history, unless the recipe trains on a market of other assets."""
        if self.history is None or recipe.market is None:
            return self.history
        return self.history if set(self.sample(recipe).assets) <= set(self.history.assets) else None

    def describe(self, recipe: Recipe) -> dict[str, Any]:
        """All that a run's result depends on, but for its seed."""
        own = {"expert", "cloning_weight", "explain", "backtest"}
        drawn = self.scenarios is None or recipe.market is not None
        plan = self.plan(recipe).model_dump(mode="json")
        plan["market"].pop("file", None)  # its content counts, through the sample
        return self._shared | {
            "plan": plan,
            "trained": recipe.method != EQUAL,
            "settings": asdict(recipe.settings(self.effort)),
            "extras": recipe.model_dump(include=own),
            "scenarios": [self.sample(recipe).digest, self.n_scenarios] if drawn else self.scenarios.digest,  # type: ignore[union-attr]
        }

    @cached_property
    def _drawn(self) -> dict[tuple[Problem, int, int], Scenarios]:
        return {}

    @cached_property
    def _shared(self) -> dict[str, Any]:
        history = self.history
        return {
            "gbwm-gym": gbwm_gym.__version__,
            "history": history and key_of([history.series, history.years.tolist(), history.returns.tolist()]),
            "limits": {name: limit.model_dump(mode="json") for name, limit in self.limits.items()},
            "test_on": {name: other.digest for name, other in self.others.items()},
        }


def key_of(description: Any) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:20]
