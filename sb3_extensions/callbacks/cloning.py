"""The cloning loss, added to an on-policy model's own."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

from gbwm_gym.arrays import Array, softmax
from gbwm_gym.envs.episodes import Episodes
from gbwm_gym.problem.section import unknown
from sb3_extensions.agents import actor_layers, agent_interface
from sb3_extensions.callbacks.rollouts import RolloutCallback
from sb3_extensions.expert.cloning import EXPERTS, Expert, States, cloning_loss
from sb3_extensions.vec_env import BatchedVecEnv


class CloningCallback(RolloutCallback):
    """Adds `weight` times the cloning loss to every batch of PPO or A2C, at the states that the agent visits.

    Args:
        expert: `hindsight`, `goal-aware`, or a function from `States` to weights.

    Attributes:
        losses: the mean cloning loss of each update, also logged as `train/cloning_loss`.
    """

    def __init__(self, expert: str | Expert = "hindsight", weight: float = 0.05) -> None:
        super().__init__()
        if isinstance(expert, str) and expert not in EXPERTS:
            raise ValueError(unknown("expert", expert, EXPERTS))
        if not 0 <= weight < np.inf:
            raise ValueError(f"weight must be 0 or more, not {weight}")
        self.expert, self.weight = expert, weight
        self.losses: list[float] = []
        self._hooks = ExitStack()

    def _on_training_start(self) -> None:
        actor = actor_layers(self.model.policy)
        if actor is None or not hasattr(self.model, "rollout_buffer"):
            raise ValueError("CloningCallback needs PPO or A2C with an MLP policy")
        self._episodes = _episodes_of(self.training_env.unwrapped)
        self._interface = replace(agent_interface(self.training_env), limited=False)
        self._ends_in_softmax = isinstance(actor[-1], nn.Softmax)
        market = self._interface.problem, self._episodes[0].scenarios
        self._expert = EXPERTS[self.expert](*market) if isinstance(self.expert, str) else self.expert

    def _on_rollout_start(self) -> None:
        self._hooks.close()
        self._visited = self._states()

    def _on_step(self) -> bool:
        self._visited += self._states()
        return True

    def _on_rollout_end(self) -> None:
        visited = self._visited[: -len(self._episodes)]  # the last states begin the next rollout
        weights = self._expert(States(*map(np.concatenate, zip(*visited, strict=True))))
        # The buffer orders its rows by path, then by step.
        by_asset = weights.reshape(-1, self.training_env.num_envs, weights.shape[1]).T
        self._join_next_update(np.ascontiguousarray(by_asset, dtype=np.float32).reshape(len(by_asset), -1))

    def _on_training_end(self) -> None:
        self._hooks.close()

    def _states(self) -> list[tuple[Array, ...]]:
        states: list[tuple[Array, ...]] = []
        for each in self._episodes:
            wealth = np.atleast_1d(each.wealth)
            coming = each.scenarios.future[np.atleast_1d(each.scenario), each.year, :-1]
            states.append((np.full(len(wealth), each.year), wealth, np.atleast_2d(each.holdings), coming))
        return states

    def _join_next_update(self, targets: Array) -> None:
        """Note the rows of each batch, and add the loss's gradient to that of the actor's outputs."""
        model: Any = self.model
        buffer = model.rollout_buffer
        sample, rewards, batches, losses = buffer._get_samples, buffer.rewards, [], []

        def noted_sample(rows: Array) -> Any:
            # Each rollout has new arrays, so hooks that an interrupted `learn` left behind do nothing.
            if buffer.rewards is rewards:
                batches.append(rows)
            return sample(rows)

        def add_gradient(_layer: nn.Module, _inputs: Any, outputs: torch.Tensor) -> None:
            if not batches:
                return
            scores = np.ascontiguousarray(outputs.numpy(force=True).T)
            loss, gradient = self._loss(scores, targets.take(batches.pop(), axis=1))
            extra = torch.from_numpy(self.weight * gradient).to(outputs).T
            outputs.register_hook(lambda own: own + extra)
            losses.append(loss)
            self.logger.record_mean("train/cloning_loss", loss)

        buffer._get_samples = noted_sample
        self._hooks.callback(vars(buffer).pop, "_get_samples", None)
        self._hooks.enter_context(model.policy.action_net.register_forward_hook(add_gradient))
        self._hooks.callback(lambda: self.losses.append(float(np.mean(losses))) if losses else None)

    def _loss(self, scores: Array, target: Array) -> tuple[float, Array]:
        """The loss, and its gradient in the actor's outputs `(n_outputs, n)`. Autograd takes far longer."""
        kind, n_assets = "softmax" if self._ends_in_softmax else self._interface.actions, len(target)
        gradient = np.zeros_like(scores)
        if kind == "softmax":
            loss, gradient[:n_assets] = cloning_loss(scores[:n_assets], target)
        elif kind == "weights":
            # The projection's own gradient could never bring back an asset whose weight is zero.
            loss, slopes = cloning_loss(self._interface.allowed(scores[:n_assets].T.astype(float)).T, target)
            gradient[:n_assets] = slopes - slopes.mean(0)
        else:
            n_scores = len(scores) if kind == "discrete" else n_assets  # a portfolio for each set of goals
            shares = softmax(scores[:n_scores].T).T.reshape(-1, *target.shape)
            loss, slopes = cloning_loss(weights := shares.sum(0), target)
            gradient[:n_scores] = (shares * (slopes - (weights * slopes).sum(0))).reshape(n_scores, -1)
        return loss, gradient


def _episodes_of(env: Any) -> list[Episodes]:
    if isinstance(env, BatchedVecEnv):
        return env.get_attr("episodes", 0)
    if isinstance(env, DummyVecEnv):
        return env.get_attr("episodes")
    raise ValueError(
        f"CloningCallback reads the paths in this process, so it cannot use a {type(env).__name__}; "
        "sb3_extensions.make_vec_env is also faster"
    )
