"""The strategies that a trained one is compared with, each chosen on training scenarios."""

from dataclasses import replace

import numpy as np
import torch

from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem
from gbwm_gym.strategies import GlidePath, Strategy, equal_weights
from sb3_extensions.floor import FloorPenalty
from sb3_extensions.pathwise.objective import PathObjective
from sb3_extensions.pathwise.pool import PathPool

_STEPS, _STEPS_ON_A_VALUATION, _DECISIONS = 30, 6, 80_000


def fit_baselines(
    problem: Problem, scenarios: Scenarios, seed: int = 0, effort: float = 1.0
) -> dict[str, Strategy]:
    """Equal weights, the best constant mix and linear glide path, and the programme on the frontier.

    All keep the plan's limits, and fund a goal when that is worth more, under their own weights, than saving.
    """
    from gbwm_gym.optimum import frontier_strategy

    equal = equal_weights(problem, scenarios.assets)
    pool = PathPool(equal, scenarios, np.random.default_rng(seed), keep_order=True)
    objective = PathObjective(pool, FloorPenalty(problem, weight=0.0), wide=False)
    equal = objective.revalue(equal, 1.0)
    n_steps = max(round(_STEPS * min(effort, 1)), 10)
    constant = _ascend(equal, objective, n_steps, constant=True)
    baselines: dict[str, Strategy] = {
        "equal weights": equal,
        "best constant mix": constant,
        "best glide path": _ascend(constant, objective, n_steps, constant=False),
    }
    if not problem.frontier:  # there the programme is the optimum itself
        baselines["efficient frontier"] = frontier_strategy(problem, scenarios)
    return baselines


def _ascend(strategy: GlidePath, objective: PathObjective, n_steps: int, constant: bool) -> GlidePath:
    """Projected gradient ascent on the first and last weights, with momentum and steps of falling length."""
    projection = strategy.allowed.projection
    ends, velocity = (
        projection(np.stack([strategy.first, strategy.last])),
        np.zeros((2, len(strategy.assets))),
    )
    for step in range(n_steps):
        progress = step / n_steps
        if step % _STEPS_ON_A_VALUATION == 0:
            strategy = objective.revalue(strategy, 0.3 + 0.5 * progress)
        (batch,) = objective.batches(strategy, 1, _DECISIONS)
        tensor = torch.tensor(ends, dtype=torch.float32, requires_grad=True)
        weights = tensor.T @ torch.cat([1 - batch.observations, batch.observations])
        gradient = torch.autograd.grad(batch.value(weights.T), tensor)[0].numpy()
        velocity = 0.6 * velocity + (gradient.sum(0) if constant else gradient)
        spread = np.ptp(velocity, axis=1).max() + 1e-30
        ends = projection(ends + 0.4 * (1 - progress) ** 1.5 * velocity / spread)
        strategy = replace(strategy, first=ends[0], last=ends[1])
    return objective.revalue(strategy, 1.0)
