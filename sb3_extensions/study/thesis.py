"""The thesis's experiments, those that its conclusion proposes, and an ablation of our default method."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from gbwm_gym.markets.resampling import block_bootstrap
from gbwm_gym.problem import HistoryMarket, Problem
from gbwm_gym.problem.limits import Limit
from gbwm_gym.problem.plan import Goal
from sb3_extensions.study.description import EQUAL, Recipe, Study, Table
from sb3_extensions.study.inputs import Inputs

# Shares of each method's usual length, at which five seeds take minutes on two cores.
PPO_EFFORT, DEFAULT_EFFORT = 0.28, 0.36
FREE, BASED, EQUAL_WEIGHTS, RANDOM_WALK, DEFAULT = (
    "Model-free",
    "VAR(3)-P",
    "Equal weights",
    "Random walk",
    "Default",
)
FORECASTERS = {
    "AR(1)-H": "ar1-history",
    "AR(1)-P": "ar1",
    "AR(3)-P": "ar3",
    "VAR(1)-H": "var1-history",
    BASED: "var3",
    "DyBM": "dybm",
}
AGENTS = {FREE: "none"} | FORECASTERS
LAGS = {f"VAR({lags})-P": f"var{lags}" for lags in (4, 5, 6)}
PROPOSED = {"Random forest": "forest", "Neural network": "network", "Combination": "combination"}
GOAL_SCALES = (1, 1.5, 2)
NOTE = (
    "The thesis's experiments use PPO alone, with our fast settings and our standardised state, whose "
    "measure of wealth already allows for the time left. -P forecasters are pooled over training scenarios, "
    "and -H ones are fitted on the history, or without one on a single 31-year path."
)
RESAMPLED = "resampled history"
_ABLATIONS: dict[str, dict[str, Any]] = {
    "Without PPO": {"ppo": {"learning_rate": 0.0}},
    "Without extra paths": {"extra_paths": False},
    "Without validation's choice": {"keep_best": False},
    "Without forecasts": {"forecaster": "none"},
}
_VARIANTS = {
    "With VAR(6)": "var6",
    "With the fitted DyBM": "dybm-fitted",
    "With the combination": "combination",
}
_MEASURES = (
    "success_rate",
    "mean_wealth",
    "median_wealth",
    "value_at_risk",
    "conditional_value_at_risk",
    "mean_return",
    "downside_deviation_ratio",
)


def shaped(name: str) -> str:
    return f"{name}, shaped"


def cloned(name: str, expert: str) -> str:
    return f"{name}, {expert} expert"


def with_goal(name: str, scale: float) -> str:
    return name if scale == 1 else f"{name}, goal x {scale:g}"


def on_history(name: str) -> str:
    return f"{name}, on history"


def quick_form(study: Study, inputs: Inputs) -> tuple[Study, Inputs]:
    """Two seeds of very short runs on few scenarios; ten years in place of the thesis's plan."""
    study = study.replace(seeds=min(study.seeds, 2), effort=study.effort / 20, n_scenarios=300)
    if study.plan is None:
        inputs = replace(inputs, problem=Problem(years=10, goals=(Goal(year=10, amount=130_000),)))
    return study, replace(
        inputs,
        effort=study.effort,
        n_scenarios=study.n_scenarios,
        scenarios=inputs.scenarios and inputs.scenarios[: study.n_scenarios],
        others={name: other[: study.n_scenarios] for name, other in inputs.others.items()},
    )


def thesis_study(study: Study, inputs: Inputs) -> tuple[Study, Inputs]:
    """The study with the thesis's runs and tables, and its inputs with limits and a history's market."""
    problem, sample = inputs.problem, inputs.sample(Recipe())
    if problem.frontier:
        raise ValueError("a frontier market has nothing to forecast; describe your own runs in a study file")
    limits = study.limits or ({} if problem.limits else _usual_limits(sample.assets))
    others = dict(inputs.others)
    if inputs.history is not None:
        resampled = block_bootstrap(inputs.history, min(inputs.n_scenarios, 2000), problem.years)
        if problem.inflation is not None:
            resampled = resampled.with_inflation(problem.inflation)
        others[RESAMPLED] = resampled
    runs = _runs(own_history=inputs.history is not None)
    tables = _tables(runs, ("shuffled", "lower returns", *others), len(problem.goals) > 1)
    title = study.title if "title" in study.model_fields_set else "The thesis's experiments"
    test_on = study.test_on | ({RESAMPLED: study.history} if inputs.history is not None else {})
    study = study.replace(title=title, limits=limits, test_on=test_on, runs=runs, tables=tables)
    return study, replace(inputs, limits=limits, others=others)


def _usual_limits(assets: tuple[str, ...]) -> dict[str, Limit]:
    """Table 1 for the thesis's assets; for others, twice an equal share, and at most 80%."""
    limits = Problem.built_in("thesis-limits").limits
    if {asset for limit in limits.values() for asset in limit.assets} <= set(assets):
        return limits
    most = min(2 / len(assets), 0.8)
    return {asset: Limit(assets=(asset,), max=most) for asset in assets if len(assets) > 1}


def _runs(own_history: bool) -> dict[str, Recipe]:
    def ppo(forecaster: str, **changes: Any) -> Recipe:
        return Recipe(method="ppo", effort=PPO_EFFORT, forecaster=forecaster, **changes)

    proposed = {name: model for name, model in PROPOSED.items() if model != "forest" or find_spec("sklearn")}
    runs = {name: ppo(forecaster) for name, forecaster in (AGENTS | proposed).items()}
    runs |= {shaped(name): ppo(forecaster, reward="shaped") for name, forecaster in (AGENTS | LAGS).items()}
    for name in (FREE, BASED):
        plain = runs[name]
        runs[name] = plain.replace(explain=True, backtest=own_history)
        runs |= {cloned(name, expert): plain.replace(expert=expert) for expert in ("hindsight", "goal-aware")}
        runs |= {with_goal(name, scale): plain.replace(goal_scale=scale) for scale in GOAL_SCALES[1:]}
    default = Recipe(effort=DEFAULT_EFFORT)
    runs |= {DEFAULT: default, "Without gradient steps": runs[BASED]}
    runs |= {name: default.replace(**changes) for name, changes in _ABLATIONS.items()}
    runs |= {name: default.replace(forecaster=forecaster) for name, forecaster in _VARIANTS.items()}
    runs[EQUAL_WEIGHTS] = runs[RANDOM_WALK] = Recipe(
        method=EQUAL, forecaster="random_walk", backtest=own_history
    )
    # The built-in history has other assets than the market, so its agents need a market of their own.
    elsewhere = (
        {} if own_history else {"market": HistoryMarket(method="var"), "explain": False, "backtest": True}
    )
    return runs | {on_history(name): runs[name].replace(**elsewhere) for name in (EQUAL_WEIGHTS, FREE, BASED)}


def _tables(runs: dict[str, Recipe], markets: tuple[str, ...], by_utility: bool) -> dict[str, Table]:
    def table(title: str, names: Any, **changes: Any) -> Table:
        names = [name for name in names if name in runs]
        return Table(title=title, runs=names, **{"measures": _MEASURES, "against": names[0]} | changes)

    aim = ("utility",) if by_utility else ("success_rate",)
    cloning = {name: [name, cloned(name, "hindsight"), cloned(name, "goal-aware")] for name in (FREE, BASED)}
    own_market = runs[on_history(FREE)].market is not None
    return {
        "3": table("Table 3: the goal-only reward", [*AGENTS, EQUAL_WEIGHTS]),
        "3-shaped": table("Table 3: the shaped reward", map(shaped, AGENTS)),
        "4": table("Table 4: limits imposed at test time", AGENTS, views=["limits"]),
        "5": table(
            "Table 5: behaviour cloning, model-free",
            cloning[FREE],
            note="The hindsight expert keeps Table 4's limits, as in the thesis. "
            "The goal-aware one keeps only the plan's.",
        ),
        "5-model-based": table("Table 5: behaviour cloning, model-based", cloning[BASED]),
        "6": table(
            "Table 6: perfect predictions",
            map(shaped, FORECASTERS),
            views=["perfect"],
            against=None,
            against_view="test",
            note="These agents are shown the future. The figures only measure trust in forecasts.",
        ),
        "7": table(
            "Table 7: forecast errors on training scenarios",
            [RANDOM_WALK, *FORECASTERS, *PROPOSED],
            views=["forecasts"],
            measures=["error"],
        ),
        "D1": table("Table D1: lags of the VAR", map(shaped, [BASED, *LAGS])),
        "G1": table(
            "Table G1: the backtest",
            map(on_history, (EQUAL_WEIGHTS, FREE, BASED)),
            views=["backtest"],
            measures=["final_wealth", "mean_return", "downside_deviation_ratio", "volatility"],
            note="The agents were trained on a VAR fitted to the built-in US history, tested years and all. "
            * own_market
            + "There is one history, so the intervals cover the seeds' noise and not history's.",
        ),
        "goals": table(
            "Higher goals (Figure 4)",
            [with_goal(name, scale) for scale in GOAL_SCALES for name in (FREE, BASED)],
            measures=["success_rate"],
            against=None,
        ),
        "proposed": table("The forecasters that the conclusion proposes", [BASED, *PROPOSED]),
        "markets": table(
            "Other markets",
            [*AGENTS, *PROPOSED, DEFAULT, EQUAL_WEIGHTS],
            views=[*markets, "test"],
            measures=aim,
            note="Shuffled: each year is shuffled across the test scenarios, so nothing can be forecast. "
            "Lower returns: every asset earns one point less a year.",
        ),
        "ablation": table(
            "Ablation of our default method",
            [DEFAULT, "Without gradient steps", *_ABLATIONS],
            views=["test", *markets],
            measures=aim,
            note="Without PPO, its learning rate is 0. "
            f"Without gradient steps, the run is {BASED}: PPO at its own settings.",
        ),
        "variants": table(
            "Variants of our default method",
            [DEFAULT, *_VARIANTS, *_ABLATIONS],
            views=["validation", "test", *markets],
            measures=aim,
            note="A default is chosen on validation scenarios, so that is the column compared.",
        ),
    }
