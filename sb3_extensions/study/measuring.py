"""One job: train a strategy, and measure it in every view."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gbwm_gym.analysis.evaluation import Evaluation
from gbwm_gym.analysis.probe import evaluate_with_perfect_predictions
from gbwm_gym.analysis.shapley import Shapley, explain
from gbwm_gym.forecasts import Forecaster, fit_forecaster, forecast_error
from gbwm_gym.markets import Scenarios, Split
from gbwm_gym.problem import Problem
from gbwm_gym.strategies import PolicyStrategy, Strategy, equal_weights
from gbwm_gym.strategies.seen import signatures, was_seen
from gbwm_gym.strategies.simulation import simulate
from sb3_extensions.callbacks import CloningCallback
from sb3_extensions.expert.cloning import hindsight_expert
from sb3_extensions.presets import ppo_arguments
from sb3_extensions.study.backtests import backtest_view
from sb3_extensions.study.description import EQUAL, SCENARIO_MEASURES
from sb3_extensions.study.inputs import Inputs, Job
from sb3_extensions.training import train

_LOWER_BY = 0.01
_FORECAST_SCENARIOS = 4096
_STATES, _ORDERS = 120, 24


def measure(inputs: Inputs, job: Job) -> dict[str, Any]:
    torch.set_num_threads(1)
    start, recipe = time.process_time(), job.recipe
    problem, scenarios = inputs.plan(recipe), inputs.market(recipe, job.seed)
    strategy, forecaster, split = _trained(inputs, job, problem, scenarios)
    views = {"validation": _judge(strategy, problem, split.validation)}
    result: dict[str, Any] = {"views": views, "n_test": len(split.test)}
    if strategy.record is not None:
        result["curve"] = {name: strategy.record.curve[name].tolist() for name in ("steps", "success_rate")}
    if not job.validation_only:
        views |= _market_views(inputs, strategy, split, job.seed)
        if forecaster is not None:
            views["forecasts"] = {"error": forecast_error(forecaster, split.train[:_FORECAST_SCENARIOS])}
            if isinstance(strategy, PolicyStrategy):
                views["perfect"] = _values(evaluate_with_perfect_predictions(strategy, split.test))
        if recipe.backtest:
            views["backtest"] = backtest_view(strategy, inputs.history_of(recipe))
        if recipe.explain and isinstance(strategy, PolicyStrategy):
            result["shapley"] = _shapley(strategy, split.test, job.seed)
    return result | {"cpu_seconds": time.process_time() - start}


def _trained(
    inputs: Inputs, job: Job, problem: Problem, scenarios: Scenarios
) -> tuple[Strategy, Forecaster | None, Split]:
    recipe, seed = job.recipe, job.seed
    settings, history = recipe.settings(inputs.effort), inputs.history_of(recipe)
    if recipe.method == EQUAL:
        split, named = scenarios.split(seed), settings.forecaster
        forecaster = None if named is None else fit_forecaster(named, split.train, history, seed)
        return equal_weights(problem, scenarios.assets), forecaster, split
    if "policy_kwargs" in settings.ppo:
        own = ppo_arguments(replace(settings, ppo={})).get("policy_kwargs", {})
        settings = replace(
            settings, ppo=settings.ppo | {"policy_kwargs": own | settings.ppo["policy_kwargs"]}
        )
    callbacks = []
    if recipe.expert == "hindsight":
        expert = hindsight_expert(problem, scenarios, _limited(inputs, problem, scenarios).limits)
        callbacks.append(CloningCallback(expert, recipe.cloning_weight))
    elif recipe.expert is not None:
        callbacks.append(CloningCallback(recipe.expert, recipe.cloning_weight))
    training = train(problem, scenarios, seed, settings=settings, history=history, callbacks=callbacks)
    return training.strategy, training.strategy.interface.forecaster, training.split


def _limited(inputs: Inputs, problem: Problem, scenarios: Scenarios) -> Problem:
    """The plan with the study's limits too, if this market has the assets that they name."""
    if not inputs.limits or any(
        set(limit.assets) - set(scenarios.assets) for limit in inputs.limits.values()
    ):
        return problem
    return problem.replace(limits=problem.limits | inputs.limits)


def _market_views(inputs: Inputs, strategy: Strategy, split: Split, seed: int) -> dict[str, dict[str, float]]:
    problem, test = strategy.problem, split.test
    lowered = test.returns - _LOWER_BY * (np.arange(len(test.series)) < len(test.assets))
    markets = {
        "test": test,
        "shuffled": test.shuffled(seed),
        "lower returns": replace(test, returns=lowered.clip(min=-1)),
    }
    for name, other in inputs.others.items():
        if set(test.series) <= set(other.series):
            other = other.select(test.series)
            seen = was_seen(other, np.concatenate([signatures(split.train), signatures(split.validation)]))
            if not seen.all():
                markets[name] = other[~seen]
    views = {name: _judge(strategy, problem, market) for name, market in markets.items()}
    limited = _limited(inputs, problem, test)
    return views | {"limits": views["test"] if limited is problem else _judge(strategy, limited, test)}


def _judge(strategy: Strategy, problem: Problem, scenarios: Scenarios) -> dict[str, float]:
    return _values(Evaluation(problem, simulate(strategy, problem, scenarios)))


def _values(evaluation: Evaluation) -> dict[str, float]:
    return {name: evaluation.measures[name].value for name in SCENARIO_MEASURES}


def _shapley(strategy: PolicyStrategy, scenarios: Scenarios, seed: int) -> dict[str, Any]:
    """Wealth and time each count as one feature, as in the thesis's state."""
    names = strategy.interface.feature_names
    groups = {kind: [name for name in names if name.startswith(kind)] for kind in ("wealth", "time")}
    explanation = explain(strategy, scenarios, groups, _STATES, _ORDERS, seed)

    def points(critic: Shapley) -> dict[str, list[list[float]]]:
        """By feature, its observed values and their Shapley values."""
        columns = [names.index(groups.get(name, [name])[0]) for name in critic.names]
        pairs = np.stack([explanation.observations[:, columns].T, critic.values[..., 0].T], axis=1)
        return dict(zip(critic.names, pairs.round(4).tolist(), strict=True))

    assert explanation.critic is not None
    return {
        "actor": explanation.actor.importance,
        "critic": explanation.critic.importance,
        "critic_points": points(explanation.critic),
    }
