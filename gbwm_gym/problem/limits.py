"""Limits on the total weight of groups of assets."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from gbwm_gym.arrays import Array
from gbwm_gym.problem.section import Section


class InfeasibleLimitsError(ValueError):
    """No portfolio meets all the limits."""


class Limit(Section):
    """The weights of `assets` sum to at least `min` and at most `max`."""

    assets: tuple[str, ...] = Field(min_length=1)
    min: float = Field(default=0, ge=0, le=1)
    max: float = Field(default=1, ge=0, le=1)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not {"min", "max"} & self.model_fields_set:
            raise ValueError("a limit needs min, max or both")
        if self.min > self.max:
            raise InfeasibleLimitsError(f"min {self.min} is above max {self.max}")
        return self


def limit_arrays(limits: Mapping[str, Limit], assets: Sequence[str]) -> tuple[Array, Array, Array]:
    """Membership `(n_limits, n_assets)` as zeros and ones, and the lower and upper bounds `(n_limits,)`."""
    for name, limit in limits.items():
        if missing := [asset for asset in limit.assets if asset not in assets]:
            raise ValueError(
                f"limit {name!r} names the asset {missing[0]!r}, and the market has only {', '.join(assets)}"
            )
    members = np.array([[asset in limit.assets for asset in assets] for limit in limits.values()], float)
    lower, upper = np.array([(limit.min, limit.max) for limit in limits.values()], float).reshape(-1, 2).T
    return members.reshape(len(limits), len(assets)), lower, upper


def conflicting_limits(limits: Mapping[str, Limit], assets: Sequence[str]) -> list[str]:
    """Names of limits that no portfolio meets together, none of them needlessly; empty if there are none."""
    import cvxpy

    def feasible(names: list[str]) -> bool:
        members, lower, upper = limit_arrays({name: limits[name] for name in names}, assets)
        weights = cvxpy.Variable(len(assets), nonneg=True)
        rules = [cvxpy.sum(weights) == 1, members @ weights >= lower, members @ weights <= upper]
        problem = cvxpy.Problem(cvxpy.Minimize(0), rules)
        problem.solve(solver=cvxpy.SCIPY, scipy_options={"primal_feasibility_tolerance": 1e-10})
        return problem.status == cvxpy.OPTIMAL

    conflict = list(limits)
    if feasible(conflict):
        return []
    for name in limits:
        others = [other for other in conflict if other != name]
        if others and not feasible(others):
            conflict = others
    return conflict
