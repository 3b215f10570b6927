import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gbwm_gym import Problem, Scenarios
from gbwm_gym.problem.books import invest
from gbwm_gym.strategies import GlidePath
from gbwm_gym.strategies.simulation import simulate

SERIES = ("a", "b", "inflation")


def play(problem, returns, actions):
    env = gym.make("GBWM-v0", problem=problem, scenarios=Scenarios(np.array([returns], float), SERIES))
    env.reset()
    return [env.step(np.array(action, float)) for action in actions]


def test_a_worked_two_year_example():
    problem = Problem(years=2, initial_wealth=100, trading_cost=0.01, goals=[{"year": 2, "amount": 100}])
    steps = play(problem, [[0.1, 0, 0.02], [-0.1, 0.2, 0]], [[0.8, 0.2], [0.5, 0.5]])
    first = 100 * (1 - 0.01 * 0.6) * 1.08 / 1.02
    second = first * (1 - 0.01 * 2 * (0.88 / 1.08 - 0.5)) * 1.05
    assert [step[4]["wealth"] for step in steps] == pytest.approx([first, second])
    assert [step[1:4] for step in steps] == [(0, False, False), (1, True, False)]


def test_holding_the_drifted_weights_costs_nothing():
    problem = Problem(years=2, initial_wealth=100, trading_cost=0.2)
    steps = play(problem, [[1, 0, 0], [0, 0, 0]], [[0.5, 0.5], [2 / 3, 1 / 3]])
    assert steps[1][4]["wealth"] == pytest.approx(150)


@pytest.mark.parametrize(("withdrawal", "reward", "wealth"), [(100, 3, 500), (101, 2, 0)])
def test_ruin_is_for_good_and_zero_wealth_is_not_ruin(withdrawal, reward, wealth):
    flows = [
        {"first_year": y, "last_year": y, "amount": amount} for y, amount in [(1, -withdrawal), (2, 500)]
    ]
    goals = [{"year": 0, "amount": 10, "utility": 2}, {"year": 2, "amount": 0}]
    problem = Problem(years=2, initial_wealth=110, cash_flows=flows, goals=goals)
    steps = play(problem, np.zeros((2, 3)), [[0.5, 0.5, 1]] * 2)
    assert sum(step[1] for step in steps) == reward
    assert (steps[-1][4]["wealth"], steps[-1][4]["is_success"]) == (wealth, reward == 3)


def test_a_total_loss_leaves_finite_books():
    steps = play(Problem(years=2), [[-1, -1, 0], [0.1, 0.1, 0]], [[0.5, 0.5]] * 2)
    assert steps[-1][4]["wealth"] == pytest.approx(0, abs=1e-9)
    assert np.isfinite(steps[-1][0]).all()


@given(st.integers(0, 10**6), st.floats(0, 0.1))
def test_no_money_appears_or_vanishes_in_numpy_or_torch(seed, cost):
    rng = np.random.default_rng(seed)
    holdings, weights = rng.dirichlet(np.ones(4), (2, 3))
    returns, inflation = rng.uniform(-0.9, 2, (3, 4)), rng.uniform(-0.1, 0.3, 3)
    invested = invest(holdings, weights, returns, inflation, cost)
    positions = (1 - cost * np.abs(weights - holdings).sum(1, keepdims=True)) * weights * (1 + returns)
    assert invested.holdings * (invested.growth * (1 + inflation))[:, None] == pytest.approx(positions)
    tensors = invest(*map(torch.tensor, (holdings, weights, returns, inflation)), cost)
    for tensor, array in zip(tensors, invested, strict=True):
        assert tensor.numpy() == pytest.approx(array)


@given(st.integers(0, 10**6))
def test_one_path_vector_and_simulation_agree(seed):
    rng = np.random.default_rng(seed)
    problem = Problem(
        years=4,
        initial_wealth=100,
        cash_flows=[{"first_year": 0, "last_year": 4, "amount": rng.uniform(-30, 10)}],
        goals=[{"year": year, "amount": rng.uniform(0, 60), "utility": year} for year in (1, 3, 4)],
    )
    scenarios = Scenarios(rng.normal(0.03, 0.15, (3, 4, 3)), SERIES)
    weights = rng.dirichlet([1, 1])
    paths = simulate(
        GlidePath(problem=problem, assets=("a", "b"), first=weights, last=weights), problem, scenarios
    )
    one, many = (
        make(problem=problem, scenarios=scenarios)
        for make in (lambda **k: gym.make("GBWM-v0", **k), lambda **k: gym.make_vec("GBWM-v0", 3, **k))
    )
    one.reset(options={"scenario": 2})
    many.reset(options={"scenario": [0, 1, 2]})
    earned = 0
    for year in range(1, 5):
        single, batch = one.step([*weights, 1]), many.step([[*weights, 1]] * 3)
        assert single[0] == pytest.approx(batch[0][2])
        assert single[1] == batch[1][2]
        assert batch[4]["wealth"] == pytest.approx(paths.wealth[:, year])
        earned += batch[1]
    assert earned == pytest.approx(paths.funded @ problem.schedule.utilities)
