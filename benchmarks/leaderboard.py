"""Agents on the published frontier cases, by their exact share of the optimum.

An agent is a function from a plan and an effort to a strategy. Add yours to `AGENTS`.
"""

import time
from collections.abc import Callable
from functools import partial

import gymnasium as gym
from stable_baselines3 import A2C, DQN, PPO

from gbwm_gym import Problem, Strategy
from gbwm_gym.optimum import policy_value, published_cases
from gbwm_gym.optimum.published import PublishedCase
from sb3_extensions import Settings, as_strategy, train

STOCK_STEPS = 50_000
Agent = Callable[[Problem, float], Strategy]


def ours(problem: Problem, effort: float) -> Strategy:
    return train(problem, settings=Settings(effort=effort, baselines=False, critic=False)).strategy


def stock(algorithm: type, problem: Problem, effort: float) -> Strategy:
    env = gym.make("GBWM-Frontier-v0", problem=problem)
    return as_strategy(algorithm("MlpPolicy", env, seed=0).learn(round(STOCK_STEPS * effort)), env)


AGENTS: dict[str, Agent] = {
    "Our default method": ours,
    **{f"Stock {algorithm.__name__}": partial(stock, algorithm) for algorithm in (PPO, A2C, DQN)},
}


def chosen_cases() -> list[PublishedCase]:
    """Of the cases worth a tenth of their total utility or more: every fourth, and all of `rl2024`."""
    worthwhile = [case for case in published_cases() if case.converged >= case.total_utility / 10]
    return [case for place, case in enumerate(worthwhile) if place % 4 == 0 or case.source == "rl2024"]


def score(agent: Agent, case: PublishedCase, effort: float = 1) -> tuple[float, float]:
    """The share of the optimum, and the seconds of training."""
    start = time.perf_counter()
    strategy = agent(case.problem, effort)
    elapsed = time.perf_counter() - start
    return policy_value(strategy, case.problem) / case.converged, elapsed
