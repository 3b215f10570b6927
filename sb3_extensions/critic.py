"""The saved strategy's critic: a network fitted to how often the finished policy succeeds."""

import numpy as np
import torch
from torch import nn

from gbwm_gym.arrays import Array
from gbwm_gym.network import Network
from gbwm_gym.strategies import PolicyStrategy
from sb3_extensions.agents import network_of
from sb3_extensions.pathwise.coverage import draw_wealth
from sb3_extensions.pathwise.pool import PathPool, Source
from sb3_extensions.pathwise.rollout import roll_out

_DECISIONS = 1_200_000
_LEAST_EFFORT = 0.6  # a hasty policy may be poor, but its stated chance must still be true
_CHUNK_PATHS = 4096
_STEPS, _BATCH, _WIDTH = 900, 2048, 64


def fit_critic(
    strategy: PolicyStrategy, pool: PathPool, wealth_range: Array, source: Source, effort: float
) -> Network | None:
    """PPO's own critic judges a noisy policy's utility. This one gives the chance that advice states."""
    effort = max(effort, _LEAST_EFFORT)
    n_chunks = max(round(_DECISIONS * effort / strategy.problem.years / _CHUNK_PATHS), 1)
    chunks = [_outcomes(strategy, pool, wealth_range, source) for _ in range(n_chunks)]
    observations, successes = (
        torch.from_numpy(np.concatenate(part, dtype=np.float32)) for part in zip(*chunks, strict=True)
    )
    critic = nn.Sequential(
        nn.Linear(observations.shape[1], _WIDTH),
        nn.ReLU(),
        nn.Linear(_WIDTH, _WIDTH),
        nn.ReLU(),
        nn.Linear(_WIDTH, 1),
    )
    optimizer = torch.optim.AdamW(critic.parameters(), weight_decay=0.1, fused=True)
    n_steps = round(_STEPS * effort)
    for step in range(n_steps):
        optimizer.param_groups[0]["lr"] = 1e-2 * (1 - step / n_steps)
        optimizer.zero_grad()
        rows = torch.from_numpy(pool.rng.integers(len(successes), size=_BATCH))
        nn.functional.binary_cross_entropy_with_logits(
            critic(observations[rows])[:, 0], successes[rows]
        ).backward()
        optimizer.step()
    return network_of(critic)


def _outcomes(
    strategy: PolicyStrategy, pool: PathPool, wealth_range: Array, source: Source
) -> tuple[Array, Array]:
    """Observations, and whether all later goals were funded, on paths from any year and wealth."""
    years, n = np.arange(strategy.problem.years)[:, None], _CHUNK_PATHS
    starts = (pool.rng.uniform(-0.2, 1, n) * len(years)).astype(int).clip(min=0)
    restarts = np.where(years == starts, draw_wealth(wealth_range[:-1], n, pool.rng), np.nan)
    rollout = roll_out(strategy, pool.sample(n, source), restarts)
    successes = np.logical_and.accumulate(rollout.complete[::-1])[::-1]
    # Later years have more paths under way; thin them so that every year counts alike.
    kept = (years >= starts) & (
        pool.rng.random(successes.shape) * (years >= starts).mean(1, keepdims=True) < 0.3
    )
    return rollout.observations.transpose(0, 2, 1)[kept], successes[kept]
