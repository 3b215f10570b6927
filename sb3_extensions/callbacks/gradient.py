"""Gradient steps through the books, between PPO's rollouts."""

from concurrent.futures import Future
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from gbwm_gym.strategies import PolicyStrategy
from sb3_extensions.agents import actor_layers, as_strategy
from sb3_extensions.callbacks.rollouts import RolloutCallback
from sb3_extensions.floor import FloorPenalty
from sb3_extensions.pathwise.actors import weights_of
from sb3_extensions.pathwise.objective import Batch, PathObjective
from sb3_extensions.pathwise.pool import PathPool, Source
from sb3_extensions.threads import second_core

_SHRINKAGE = 3e-4  # keeps a softmax out of the corners, where its gradient dies
_STEPS_ON_A_SAMPLE = 40
_WARM_UP = 0.01
_ENDING = 0.18  # the share of the steps that each of the two endings takes


class GradientCallback(RolloutCallback):
    """Before each rollout, moves an on-policy model's actor up the gradient of the plan's utility.

    It uses the environment's scenarios. With `extra_paths`, half of the paths come from a model fitted to
    them, and training ends twice from the same point: on the scenarios alone, then on the model's paths
    alone. A `ValidationCallback` keeps the better ending, so use the two together.

    Args:
        n_steps: steps before each rollout.
        batch_size: decisions in each step.
        learning_rate: the peak of a rate that rises briefly and then falls to zero.
        floor: the penalty that a `FloorCallback` adjusts, for a plan with a floor.
    """

    def __init__(
        self,
        n_steps: int = 40,
        batch_size: int = 2048,
        learning_rate: float = 5e-3,
        extra_paths: bool = False,
        floor: FloorPenalty | None = None,
    ) -> None:
        super().__init__()
        self.n_steps, self.batch_size, self.learning_rate = n_steps, batch_size, learning_rate
        self.extra_paths, self.floor = extra_paths, floor

    def _on_training_start(self) -> None:
        env, normaliser = self.training_env, self.model.get_vec_normalize_env()
        actor = actor_layers(self.model.policy)
        if actor is None or not hasattr(self.model, "rollout_buffer") or (normaliser and normaliser.norm_obs):
            raise ValueError(
                "GradientCallback needs PPO or A2C with an MLP policy, on unnormalised observations"
            )
        self.actor = actor[:-1] if isinstance(actor[-1], nn.Softmax) else actor
        self.optimizer = torch.optim.Adam(self.actor.parameters(), betas=(0.9, 0.99), fused=True)
        strategy, rng = as_strategy(self.model), np.random.default_rng(self.model.seed)
        self.pool = PathPool(strategy, env.get_attr("scenarios", 0)[0], rng)
        self.objective = PathObjective(
            self.pool, self.floor or FloorPenalty(strategy.problem), device=self.model.device
        )
        self.stride = self.model.n_steps * env.num_envs / self.locals["total_timesteps"]  # type: ignore[attr-defined]
        self._interface, self._n_runs = strategy.interface, -(-self.n_steps // _STEPS_ON_A_SAMPLE)
        self._upcoming: Future[list[Batch]] | None = None
        self._fork: Any = None
        self._source: Source = "given"

    def _on_rollout_start(self) -> None:
        start = self._position()
        stride = self.stride if self.pool.extra is None else self.stride / (1 - _ENDING)
        positions = start + stride * (np.arange(self.n_steps) + 0.5) / self.n_steps
        # The second core prepares the next batches, with the actor as it stands, while this one learns.
        with second_core() as beside:
            upcoming = self._upcoming or beside.submit(self._batches, as_strategy(self.model), start)
            for number, run in enumerate(np.array_split(positions, self._n_runs)):
                batches = upcoming.result()
                upcoming = beside.submit(self._batches, as_strategy(self.model), None if number else start)
                for position, batch in zip(run, batches, strict=False):
                    self._learn(batch, position)
        self._upcoming = upcoming
        upcoming.result()  # raises what went wrong there
        if self._interface.funding is not None:
            funding = self.objective.valuation.funding
            self.training_env.set_attr("interface", replace(self._interface, funding=funding))

    def _batches(self, strategy: PolicyStrategy, revalue_at: float | None) -> list[Batch]:
        if revalue_at is not None:
            # A first policy need not wait for the extra paths.
            if self.extra_paths and self.pool.n_signals and self.pool.extra is None and revalue_at > 0:
                self.pool.add_extra_paths(effort=self.n_steps / self.stride / 3000)
                self._source = "mix"
            self.objective.revalue(strategy, revalue_at)
        strategy = strategy.with_funding(self.objective.valuation.funding)
        return self.objective.batches(
            strategy, -(-self.n_steps // self._n_runs), self.batch_size, self._source
        )

    def _learn(self, batch: Batch, position: float) -> None:
        rate = self.learning_rate * min(position / _WARM_UP, max(1 - position, 0))
        self.optimizer.param_groups[0]["lr"] = float(rate)
        self.optimizer.zero_grad()
        actions = self.actor(batch.observations.T)
        value = batch.value(weights_of(actions, self._interface))
        (_SHRINKAGE * (1 - position) * actions.square().mean() - value).backward()
        self.optimizer.step()

    def _position(self) -> float:
        """How far along the schedule this rollout starts, going back to the fork for the second ending."""
        if self.pool.extra is None:
            return self.progress
        ending = self.stride * round(_ENDING / self.stride)
        left = 1 - self.progress - self.stride / 2
        if self._source == "mix" and left < 2 * ending:
            self._source = "given"
            self._fork = deepcopy((self.actor.state_dict(), self.optimizer.state_dict()))
        elif self._source == "given" and left < ending:
            self._source = "extra"
            self.actor.load_state_dict(self._fork[0])
            self.optimizer.load_state_dict(self._fork[1])
        return (self.progress - ending * (self._source == "extra")) / (1 - ending)
