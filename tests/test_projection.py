import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gbwm_gym.problem import InfeasibleLimitsError, Limit, Projection

ASSETS = "abcdef"
FAMILIES = {
    "none": [],
    "disjoint": ["ab", "cd", "e"],
    "nested": ["abcd", "ab", "b", "ef"],
    "crossing": ["abc", "cde", "bf", "a"],
}


def limits_around(portfolio, groups, rng):
    """Limits that the portfolio meets, some with no room at all."""
    limits = {}
    for group in groups:
        total = sum(portfolio[ASSETS.index(name)] for name in group)
        below, above = rng.uniform(0, 0.2, 2) * (rng.random() < 0.8)
        limits[group] = Limit(assets=tuple(group), min=max(total - below, 0), max=min(total + above, 1))
    return limits


def nearest_by_cvxpy(points, limits):
    weights = cp.Variable(points.shape, nonneg=True)
    rules = [cp.sum(weights, axis=1) == 1]
    for limit in limits.values():
        total = weights @ np.array([name in limit.assets for name in ASSETS], float)
        rules += [total >= limit.min, total <= limit.max]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(weights - points)), rules)
    problem.solve(solver=cp.OSQP, eps_abs=1e-10, eps_rel=1e-10, max_iter=10**6)
    return weights.value


@pytest.mark.parametrize("family", FAMILIES)
@given(seed=st.integers(0, 10**6))
def test_equals_cvxpy(family, seed):
    rng = np.random.default_rng(seed)
    limits = limits_around(rng.dirichlet(np.ones(6)), FAMILIES[family], rng)
    points = rng.uniform(-1, 1, (8, 6)).round(rng.choice([1, 9]))  # rounding makes ties
    assert Projection(limits, ASSETS)(points) == pytest.approx(nearest_by_cvxpy(points, limits), abs=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@given(action=arrays(float, 6, elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_any_finite_action_gives_an_allowed_portfolio_that_then_stays(family, action):
    projection = Projection(
        limits_around(np.full(6, 1 / 6), FAMILIES[family], np.random.default_rng(1)), ASSETS
    )
    weights = projection(action)
    assert projection.breach(weights) < 1e-6
    assert projection(weights) == pytest.approx(weights, abs=1e-6)


def test_many_rows_equal_single_rows():
    rng = np.random.default_rng(0)
    projection = Projection(limits_around(np.full(6, 1 / 6), FAMILIES["nested"], rng), ASSETS)
    points = rng.normal(size=(3, 3000, 6))
    assert projection(points)[2, -1] == pytest.approx(projection(points[2, -1]))


def test_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        Projection(None, ASSETS)(np.array([np.nan, 0, 0, 0, 0, 1]))


def test_caps_that_leave_too_little_are_refused_once_the_assets_are_known():
    limits = {"x": Limit(assets=("a",), max=0.3), "y": Limit(assets=("b",), max=0.3)}
    Projection(limits, "abc")
    with pytest.raises(InfeasibleLimitsError, match="x, y"):
        Projection(limits, "ab")
