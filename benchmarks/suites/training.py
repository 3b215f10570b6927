"""Training on the yardstick market, beside default SB3 PPO."""

import json
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

import gbwm_gym
from benchmarks.harness import SCRATCH, Finished, Result, gbwm, yardstick_file, yardstick_scenarios
from gbwm_gym import Problem, Scenarios, Strategy, compare, evaluate
from gbwm_gym.strategies.simulation import simulate
from sb3_extensions import Settings, as_strategy, train

PLANS = Path(gbwm_gym.__file__).parent / "data"
PPO_LEVEL = 0.77  # where default PPO levels off
QUICK_EFFORT = 0.25


def test_scenarios(quick: bool) -> Scenarios:
    return yardstick_scenarios(20_000 if quick else 50_000, 2)


@cache
def trained(
    quick: bool, plan: str = "thesis", method: str = "default", seed: int = 0
) -> tuple[Finished, Path]:
    """One whole `gbwm train` command, and the file that it saved."""
    out = SCRATCH / f"{plan}-{method}-{seed}.gbwm"
    options = ["--scenarios", yardstick_file(15_000, 1), "--method", method, "--seed", seed, "--out", out]
    return gbwm(
        "train", PLANS / f"{plan}.toml", *options, "--effort", QUICK_EFFORT if quick else 1, "--json"
    ), out


def default_command_seconds(quick: bool) -> float:
    return trained(quick, "thesis", "default", 0)[0].seconds


def default_strategy_file(quick: bool) -> Path:
    return trained(quick, "thesis", "default", 0)[1]


def default_training_seconds(quick: bool) -> float:
    return float(Strategy.load(default_strategy_file(quick)).record.curve["seconds"][-1])


def run(quick: bool) -> Iterator[Result]:
    yield from _quality(quick)
    yield from _against_default_ppo(quick)
    yield from _household(quick)
    yield _calibration(quick)
    yield from _floor(quick)


def _quality(quick: bool) -> Iterator[Result]:
    # The quick form trains a quarter as long on one seed, so it guards lower levels.
    for plan, method, target, quick_target in [
        ("thesis", "default", 0.85, 0.84),
        ("thesis-limits", "default", 0.808, 0.795),
        ("thesis", "ppo", 0.82, 0.74),
    ]:
        runs = [trained(quick, plan, method, seed) for seed in range(1 if quick else 3)]
        strategies = [Strategy.load(path) for _, path in runs]
        rates = [evaluate(strategy, scenarios=test_scenarios(quick)).success_rate for strategy in strategies]
        beside = f"seeds {', '.join(f'{rate:.3f}' for rate in rates)}; {runs[0][0].seconds:.0f} s a command"
        yield Result(
            f"Success, `{plan}`, method `{method}`",
            np.mean(rates),
            "quality",
            quick_target if quick else target,
            beside=beside,
        )
        if strategies[0].problem.limits:
            paths = simulate(
                strategies[0], strategies[0].problem, test_scenarios(quick)[:5000], keep_weights=True
            )
            breach = strategies[0].allowed.projection.breach(paths.weights.astype(float)).max()
            yield Result(
                "Largest breach of a limit",
                breach,
                "quality",
                at_most=1e-6,
                beside="weights kept in single precision",
            )
    comparison = compare(Strategy.load(default_strategy_file(quick)), scenarios=test_scenarios(quick))
    beside = ", ".join(f"{name} {each.success_rate:.3f}" for name, each in comparison.baselines.items())
    gain = min(comparison.gains().values())
    yield Result("Gain in success over the best baseline, lower bound", gain.low, "quality", 0, beside=beside)
    yield Result(
        "Success with each year shuffled",
        comparison.shuffled.success_rate,
        "quality",
        beside="the same strategy, with nothing to forecast",
    )


def _against_default_ppo(quick: bool) -> Iterator[Result]:
    problem, split = Problem(), yardstick_scenarios(15_000, 1).split()
    env = gym.make("GBWM-v0", scenarios=split.train)
    model = PPO("MlpPolicy", env, seed=0).learn(20_000 if quick else 50_000)
    gain = compare(as_strategy(model, env), problem, test_scenarios(quick)).gains()["equal weights"]
    yield Result(
        "Unmodified PPO's gain over equal weights, lower bound",
        gain.low,
        "quality",
        0,
        beside=f"{gain:+.3f} after {model.num_timesteps:,} steps",
    )
    if quick:
        return

    env = gym.make("GBWM-Forecast-v0", scenarios=split.train)
    model, elapsed, reached = PPO("MlpPolicy", env, seed=0), 0.0, None
    while model.num_timesteps < 400_000:
        start = time.perf_counter()
        model.learn(14_336, reset_num_timesteps=False)
        elapsed += time.perf_counter() - start
        if (
            reached is None
            and evaluate(as_strategy(model), problem, split.validation).success_rate >= PPO_LEVEL
        ):
            reached = elapsed
    rate = evaluate(as_strategy(model), problem, test_scenarios(quick)).success_rate
    command = trained(quick, "thesis", "default", 0)[0]
    beside = f"{command.seconds:.0f} s against {elapsed:.0f} s, for a success of {rate:.3f}"
    yield Result(
        "`gbwm train` over default PPO's 400,000 steps, time",
        command.seconds / elapsed,
        "speed",
        at_most=0.5,
        beside=beside,
    )
    yield Result("`gbwm train`, peak memory in MB", command.peak_megabytes, "speed", at_most=2000)

    start = time.perf_counter()
    curve = train(
        problem, yardstick_scenarios(15_000, 1), settings=Settings(baselines=False, critic=False)
    ).strategy.record.curve
    ours = (
        time.perf_counter()
        - start
        - curve["seconds"][-1]
        + curve["seconds"][np.argmax(curve["success_rate"] >= PPO_LEVEL)]
    )
    theirs = f"{reached:.0f} s" if reached else f"more than {elapsed:.0f} s, so the figure is a lower bound"
    yield Result(
        "Speed-up in reaching 0.77 over default PPO",
        (reached or elapsed) / ours,
        "speed",
        50,
        beside=f"{ours:.1f} s, set-up included, against {theirs}",
    )


def _household(quick: bool) -> Iterator[Result]:
    command, path = trained(quick, "household", "default", 0)
    comparison = compare(Strategy.load(path), scenarios=test_scenarios(quick))
    beside = ", ".join(
        f"{name} {each.utility:.2f}"
        for name, each in {"ours": comparison.evaluation, **comparison.baselines}.items()
    )
    yield Result(
        "`household`: gain in utility over the best baseline, lower bound",
        min(comparison.gains().values()).low,
        "quality",
        0,
        beside=beside,
    )
    ratio = command.seconds / default_command_seconds(quick)
    yield Result(
        "`household` over `thesis`, time",
        ratio,
        "speed",
        at_most=2,
        beside=f"{command.seconds:.0f} s; utility {json.loads(command.output)['utility']:.2f}",
    )


def calibration_error(strategy: Strategy, scenarios: Scenarios) -> float:
    """The mean gap between stated and simulated chances, by year, wealth and quartile of the former."""
    problem, errors = strategy.problem, []
    weights = simulate(strategy, problem, scenarios, keep_weights=True).weights.astype(float)
    for year in (0, *(problem.years * np.array([0.25, 0.5, 0.75, 0.95])).astype(int)):
        grown = weights[:, year - 1] * (1 + scenarios.future[:, year - 1, :-1])
        holdings = grown / grown.sum(1, keepdims=True) if year else problem.holdings(strategy.assets)
        for multiple in (0.25, 0.5, 1, 2, 4):
            wealth = np.full(len(scenarios), multiple * strategy.record.typical_wealth[year])
            stated = strategy.chance(year, wealth, holdings, scenarios.past(year))
            paths = simulate(strategy, problem, scenarios, start_year=year, wealth=wealth, holdings=holdings)
            due = [
                group for group in problem.schedule.groups.values() if problem.goals[group[0]].year >= year
            ]
            success = np.all([~paths.ruined, *(paths.funded[:, group].any(1) for group in due)], axis=0)
            errors += [
                abs(stated[rows].mean() - success[rows].mean())
                for rows in np.array_split(stated.argsort(), 4)
            ]
    return float(np.mean(errors))


def _calibration(quick: bool) -> Result:
    scenarios = test_scenarios(quick)[: 6000 if quick else 20_000]
    error = calibration_error(Strategy.load(default_strategy_file(quick)), scenarios)
    beside = "five years, a quarter to four times typical wealth, by quartile of the stated chance"
    return Result(
        "Stated chance against simulation, mean absolute error", error, "quality", at_most=0.02, beside=beside
    )


def _floor(quick: bool) -> Iterator[Result]:
    settings = Settings(effort=QUICK_EFFORT if quick else 1, baselines=False, critic=False)
    for floor in (120_000,) if quick else (120_000, 150_000):
        training = train(
            Problem(downside={"floor": floor}), yardstick_scenarios(15_000, 1), settings=settings
        )
        result = evaluate(training.strategy, scenarios=test_scenarios(quick))
        # A floor out of reach is no fault, if the result says so.
        target = floor if floor == 120_000 or training.comparison.floor_met else None
        beside = f"success {result.success_rate:.3f}" + (
            "" if target else "; training reports the floor as missed"
        )
        yield Result(
            f"Mean of the worst 5% under a floor of {floor:,}",
            result.floor_wealth.value,
            "quality",
            target,
            beside=beside,
        )
