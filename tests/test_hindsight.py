import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.suites.forecasts import (
    ASSETS,
    CROSSING,
    LIMITS,
    MANDATE,
    hindsight_objective,
    solver_objective,
)
from gbwm_gym.problem.limits import InfeasibleLimitsError, Limit
from gbwm_gym.problem.projection import Projection
from sb3_extensions.expert import hindsight_weights


def check_against_solver(returns, holdings, cost, limits, assets, every=1):
    weights = hindsight_weights(returns, holdings, cost, limits, assets)
    assert Projection(limits, assets).breach(weights).max() < 1e-9
    expected = [
        solver_objective(*row, cost, limits, assets)
        for row in zip(returns[::every], holdings[::every], strict=True)
    ]
    found = hindsight_objective(weights, returns, holdings, cost)[::every]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


def test_it_sells_only_what_lags_by_more_than_a_round_trip():
    weights = hindsight_weights([[0.10, 0.095, 0.08]], [[0.2, 0.3, 0.5]], 0.005)
    np.testing.assert_allclose(weights, [[0.7, 0.3, 0]], atol=1e-15)


@pytest.mark.parametrize("limits", LIMITS.values(), ids=LIMITS)
def test_it_matches_a_solver_over_several_chunks(limits):
    rng = np.random.default_rng(0)
    returns, holdings = rng.normal(0.05, 0.04, (5000, 7)), rng.dirichlet(np.ones(7), 5000)
    check_against_solver(returns, holdings, 0.005, limits, ASSETS, every=100)


@settings(max_examples=120)
@given(
    st.integers(0, 10**6),
    st.integers(1, 10),
    st.integers(0, 7),
    st.sampled_from([0, 0.005, 0.1]),
    st.booleans(),
)
def test_it_matches_a_solver_on_any_limits_even_with_ties(seed, n_assets, n_limits, cost, ties):
    rng = np.random.default_rng(seed)
    assets, allowed = [f"a{i}" for i in range(n_assets)], rng.dirichlet(np.ones(n_assets))
    limits = {}
    for number in range(n_limits):
        group = rng.choice(n_assets, rng.integers(1, n_assets + 1), replace=False)
        low, high = (allowed[group].sum() + [-1, 1] * rng.choice([0, 0.05, 0.2, 1], 2)).clip(0, 1).tolist()
        limits[str(number)] = Limit(assets=[assets[i] for i in group], min=low, max=high)
    returns, holdings = rng.normal(0, 0.1, (60, n_assets)), rng.dirichlet(np.ones(n_assets), 60)
    if ties:
        returns, holdings = returns.round(1), np.eye(n_assets)[holdings.argmax(1)]
    check_against_solver(returns, holdings, cost, limits, assets, every=15)


def test_no_rows_give_no_weights():
    assert hindsight_weights(np.empty((0, 7)), np.empty((0, 7)), 0.005, CROSSING, ASSETS).shape == (0, 7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0.1, np.nan]], [[1, 0]], 0), "returns holds NaN"),
        (([[0.1, 0.2]], [[1, 0, 0]], 0), "shape"),
        (([[0.1, 0.2]], [[1, 0]], -0.1), "cost"),
        (([[0.1, 0.2]], [[1, 0]], 0, MANDATE), "pass assets="),
        (([[0.1, 0.2]], [[1, 0]], 0, MANDATE, ASSETS), "names 7 columns"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        hindsight_weights(*arguments)


def test_limits_that_no_portfolio_meets_are_refused():
    with pytest.raises(InfeasibleLimitsError):
        hindsight_weights([[0.1, 0.2]], [[1, 0]], 0, {"all": Limit(assets=["a", "b"], max=0.5)}, ["a", "b"])
