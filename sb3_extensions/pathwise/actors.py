"""Actors' weights as differentiable functions of their observations."""

from typing import Any

import numpy as np
import torch

from gbwm_gym.envs import Interface
from gbwm_gym.problem import FrontierMarket, Projection

_PROBE = 0.02


class _Project(torch.autograd.Function):
    """The projection is piecewise linear with a symmetric Jacobian, so a second one gives its gradient.

    A finite probe also lets an action that lies a little outside the limits find its way back.
    """

    @staticmethod
    def forward(context: Any, actions: torch.Tensor, projection: Projection) -> torch.Tensor:
        context.projection, context.actions = projection, actions.numpy(force=True).astype(float)
        context.weights = projection(context.actions)
        return torch.from_numpy(context.weights).to(actions)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        direction = np.asfortranarray(gradient.numpy(force=True), dtype=float)
        step = _PROBE / (np.ptp(direction, axis=1, keepdims=True) + 1e-30)
        moved = context.weights - context.projection(context.actions - step * direction)
        return torch.from_numpy(moved / step).to(gradient), None


def weights_of(actions: torch.Tensor, interface: Interface) -> torch.Tensor:
    """`Interface.weights` for outputs `(n, n_outputs)`, except that a frontier's portfolios may mix."""
    n_assets, projection = len(interface.assets), interface.allowed.projection
    outputs = actions.T.contiguous()  # torch is slow along a short last axis
    if interface.actions == "discrete":
        return outputs.softmax(0).unflatten(0, (-1, n_assets)).sum(0).T
    if interface.actions == "weights":
        return _Project.apply(outputs[:n_assets].T, projection)
    shares = outputs[:n_assets].softmax(0).T
    if interface.problem.frontier:
        return _along_frontier(shares, interface.problem.frontier)
    return _Project.apply(shares, projection) if projection.nested else shares


def _along_frontier(shares: torch.Tensor, frontier: FrontierMarket) -> torch.Tensor:
    """The mix of two neighbouring portfolios that is as risky as `shares`, and so like the one held."""
    order = np.lexsort(np.array([np.negative(frontier.mu), frontier.sigma]))
    risks, first = np.unique(np.take(frontier.sigma, order), return_index=True)
    portfolios = shares.new_tensor(np.eye(len(order))[order[first]].T)
    risk = shares.new_tensor(frontier.sigma) @ shares.T
    passed = ((risk - shares.new_tensor(risks[:-1, None])) / shares.new_tensor(np.diff(risks)[:, None])).clip(
        0, 1
    )
    return (portfolios[:, :1] + portfolios.diff() @ passed).T
