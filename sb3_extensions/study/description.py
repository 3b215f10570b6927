"""A study as its author describes it, in Python or TOML."""

from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from gbwm_gym.analysis.evaluation import MEASURES as _RESULT_MEASURES
from gbwm_gym.files import PathLike
from gbwm_gym.markets.generators import DEFAULT_SCENARIOS
from gbwm_gym.markets.scenarios import FEWEST_TO_SPLIT
from gbwm_gym.problem.limits import Limit
from gbwm_gym.problem.market_models import Market
from gbwm_gym.problem.section import Document, Section, read_toml, unknown
from gbwm_gym.sizes import MAX_SCENARIOS
from sb3_extensions.presets import METHODS, Settings, preset

EQUAL = "equal"  # the method that trains nothing and holds equal weights
MOST_SEEDS = 1000
# The label and number format of each measure.
MEASURES = {
    "success_rate": ("Success", ".1%"),
    "utility": ("Utility", ".3f"),
    **_RESULT_MEASURES,
    "value_at_risk": ("VaR", ",.0f"),
    "conditional_value_at_risk": ("CVaR", ",.0f"),
    "downside_deviation_ratio": ("DDR", ".2f"),
    "mean_wealth": ("Mean wealth", ",.0f"),
    "median_wealth": ("Median wealth", ",.0f"),
    "mean_return": ("Mean return", ".2%"),
    "final_wealth": ("Final wealth", ",.0f"),
    "volatility": ("Volatility", ".1%"),
    "error": ("RMSE", ".4f"),
}
SCENARIO_MEASURES = ("success_rate", "utility", *_RESULT_MEASURES)
OWN_MEASURES = {
    "backtest": ("final_wealth", "mean_return", "downside_deviation_ratio", "volatility"),
    "forecasts": ("error",),
}
VIEWS = ("validation", "test", "limits", "perfect", "shuffled", "lower returns", *OWN_MEASURES)


class Recipe(Section):
    """One way to train, which a study repeats for each seed. Keys left out keep the method's settings."""

    method: str = "default"
    effort: float = Field(default=1, gt=0, le=1000)
    forecaster: str | None = None  # "none" for no forecasts
    state: Literal["standardised", "thesis"] | None = None
    reward: Literal["goal", "shaped"] | None = None
    alpha_1: float | None = None
    alpha_2: float | None = None
    n_envs: int | None = Field(default=None, ge=2, le=100_000)
    n_rollouts: int | None = Field(default=None, ge=1)
    gradient_steps: int | None = Field(default=None, ge=0)
    extra_paths: bool | None = None
    keep_best: bool | None = None
    train_within_limits: bool | None = None
    ppo: dict[str, JsonValue] = Field(default_factory=dict)
    expert: Literal["hindsight", "goal-aware"] | None = None
    cloning_weight: float = Field(default=0.05, ge=0)
    goal_scale: float = Field(default=1, gt=0, le=1000)
    market: Market | None = None
    explain: bool = False
    backtest: bool = False

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.method not in (*METHODS, EQUAL):
            raise ValueError(unknown("method", self.method, (*METHODS, EQUAL)))
        if self.method == EQUAL and (self.explain or self.expert):
            raise ValueError("equal weights have no network to explain or to teach")
        return self

    def settings(self, effort: float = 1.0) -> Settings:
        """For equal weights, only the forecaster matters: its error is measured."""
        names = {field.name for field in fields(Settings)} - {"method"}
        changes: dict[str, Any] = {"forecaster": None} if self.method == EQUAL else {}
        changes |= self.model_dump(include=names, exclude_none=True)
        if self.forecaster == "none":
            changes["forecaster"] = None
        changes |= {"effort": self.effort * effort, "baselines": False, "critic": self.explain}
        return preset("default" if self.method == EQUAL else self.method, **changes)


class Table(Section):
    """A row for each run, and a column for each view and measure.

    The first column is compared, seed by seed, with the run `against` or with the view `against_view`.
    """

    title: str
    runs: tuple[str, ...] = Field(min_length=1)
    views: tuple[str, ...] = Field(default=("test",), min_length=1)
    measures: tuple[str, ...] = Field(default=("success_rate",), min_length=1)
    against: str | None = None
    against_view: str | None = None
    note: str = ""


class Study(Document):
    """Runs, repeated over seeds 0, 1, 2... Without `runs`, it is the thesis's study.

    Attributes:
        n_scenarios: how many each seed draws from the plan's market, unless there are `scenarios`.
        effort: multiplies each run's own.
        test_on: by name, more scenario files that every strategy is tested on.
        limits: imposed on the finished strategies in the view `limits`, and on the hindsight expert.
    """

    title: str = "Study"
    plan: Path | None = None
    scenarios: Path | None = None
    history: Path | None = None
    seeds: int = Field(default=5, ge=1, le=MOST_SEEDS)
    n_scenarios: int = Field(default=DEFAULT_SCENARIOS, ge=FEWEST_TO_SPLIT, le=MAX_SCENARIOS)
    effort: float = Field(default=1, gt=0, le=1000)
    test_on: dict[str, Path] = Field(default_factory=dict)
    limits: dict[str, Limit] = Field(default_factory=dict)
    runs: dict[str, Recipe] = Field(default_factory=dict)
    tables: dict[str, Table] = Field(default_factory=dict)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a TOML file. The paths in it are relative to its folder."""
        folder = Path(path).parent.resolve()
        try:
            study = cls(**read_toml(path))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        named = {key: getattr(study, key) for key in ("plan", "scenarios", "history")}
        runs = {
            name: recipe.replace(market=recipe.market.replace(file=str(folder / file)))
            for name, recipe in study.runs.items()
            if recipe.market and (file := getattr(recipe.market, "file", None))
        }
        return study.replace(
            **{key: folder / file for key, file in named.items() if file},
            test_on={name: folder / file for name, file in study.test_on.items()},
            runs=study.runs | runs,
        )

    def only(self, tables: list[str]) -> Self:
        """The study of these tables alone."""
        for name in tables:
            if name not in self.tables:
                raise ValueError(unknown("table", name, self.tables))
        kept = {name: table for name, table in self.tables.items() if name in tables}
        needed = {run for table in kept.values() for run in (*table.runs, table.against)}
        return self.replace(tables=kept, runs={name: self.runs[name] for name in self.runs if name in needed})

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if taken := [name for name in self.test_on if name in VIEWS]:
            raise ValueError(f"test_on: {taken[0]!r} is the name of a built-in view; choose another")
        for name, table in self.tables.items():
            views = [*table.views, *filter(None, [table.against_view])]
            checks = [("run", run, tuple(self.runs)) for run in (*table.runs, table.against) if run]
            checks += [("view", view, (*VIEWS, *self.test_on)) for view in views]
            checks += [
                ("measure", measure, OWN_MEASURES.get(view, SCENARIO_MEASURES))
                for view in views
                for measure in table.measures
            ]
            for what, given, known in checks:
                if given not in known:
                    raise ValueError(f"tables {name}: {unknown(what, given, known)}")
        return self
