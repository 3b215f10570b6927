"""The nearest allowed portfolio as ONNX.

ONNX has no solver, so one loop serves limits of every kind. With a multiplier for each limit and one for the
total, the nearest portfolio is `max(action - multipliers @ groups, 0)`. The multipliers are found by
accelerated proximal gradient steps (FISTA), whose momentum restarts whenever it points uphill.
"""

from collections.abc import Sequence

import numpy as np

from gbwm_gym.analysis.export.graph import Value
from gbwm_gym.problem import Projection
from gbwm_gym.problem.portfolios import AllowedPortfolios

_TOLERANCE, _MOST_STEPS = 1e-12, 100_000


def nearest_allowed(allowed: AllowedPortfolios, actions: Value) -> Value:
    """`allowed(actions)`."""
    weights = project(allowed.projection, actions)
    if (frontier := allowed.frontier) is None:
        return weights
    weights = (weights * 2.0**30).op("Round") / 2.0**30  # or the loop's last digits would settle ties
    nearness = weights @ frontier @ frontier.T - (frontier**2).sum(1) / 2 + 1e-14 * weights
    return nearness.op("ArgMax", axis=1, keepdims=0).pick(np.eye(len(frontier)))


def project(projection: Projection, actions: Value) -> Value:
    groups = np.vstack([np.ones(projection.members.shape[1]), projection.members])
    # Rows of equal length converge alike, and a largest singular value of one allows a step of one.
    scales = 1 / np.sqrt(groups.sum(1))
    scales /= np.linalg.norm(groups * scales[:, None], 2)
    groups *= scales[:, None]
    lower, upper = (scales * np.append(1, bounds) for bounds in (projection.lower, projection.upper))

    def weights(multipliers: Value) -> Value:
        return (actions - multipliers @ groups).op("Max", 0.0)

    def step(_: Value, last: Value, ahead: Value, run: Value) -> tuple[Value, Sequence[Value]]:
        moved = ahead + weights(ahead) @ groups.T
        new = moved - moved.clip(lower, upper)
        change, stride = new - ahead, new - last
        run = ((change * stride).op("ReduceSum", [1]) > 0.0).where(run + 1.0, 0.0)
        going = change.op("Abs").op("ReduceMax", keepdims=0) > _TOLERANCE
        return going, [new, new + run / (run + 3.0) * stride, run]

    none = actions.repeated(np.zeros(len(groups)))
    return weights(actions.graph.loop(_MOST_STEPS, [none, none, actions.repeated([0.0])], step)[0])
