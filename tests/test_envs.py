import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_env_for_sb3

from gbwm_gym import Problem, Scenarios
from gbwm_gym.forecasts import fit_forecaster
from gbwm_gym.markets import draw
from gbwm_gym.wrappers import GoalOnlyReward, interface_of
from sb3_extensions import make_vec_env

IDS = [name for name in gym.registry if name.startswith("GBWM")]


@pytest.fixture(scope="module")
def scenarios():
    return draw(Problem(), 100)


def arguments(name, scenarios):
    return {} if "Frontier" in name else {"scenarios": scenarios}


@pytest.mark.parametrize("name", IDS)
def test_both_checkers_are_silent(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(name).unwrapped)
        check_env_for_sb3(gym.make(name))


@pytest.mark.parametrize("name", IDS)
def test_vector_and_one_path_agree_whatever_ran_before(name, scenarios):
    one, many = (
        gym.make(name, **arguments(name, scenarios)),
        gym.make_vec(name, 2, **arguments(name, scenarios)),
    )
    one.reset(seed=0)
    one.step(one.action_space.sample())
    one = pickle.loads(pickle.dumps(one))
    assert one.reset(options={"scenario": 7})[0] == pytest.approx(
        many.reset(options={"scenario": [3, 7]})[0][1]
    )
    many.action_space.seed(0)
    for _ in range(interface_of(one).problem.years):
        actions = many.action_space.sample()
        single, batch = one.step(actions[1]), many.step(actions)
        assert single[0] == pytest.approx(batch[0][1], abs=1e-6)
        assert single[0] in one.observation_space
        assert (single[1], single[4]["wealth"]) == pytest.approx((batch[1][1], batch[4]["wealth"][1]))
    assert single[2] and batch[2].all() and not batch[3].any()
    _, rewards, terminated, _, info = many.step(actions)
    assert not rewards.any() and not terminated.any()
    assert (info["wealth"] == interface_of(one).problem.initial_wealth).all()


def test_the_observation_is_the_thesis_s_state_for_the_year_just_ended(scenarios):
    env = gym.make("GBWM-v0", scenarios=scenarios)
    observation, _ = env.reset(options={"scenario": 4})
    assert observation == pytest.approx([*scenarios.past(0)[4, -1], *[1 / 7] * 7, -0.75, 0.5])
    weights = np.array([0.5, 0, 0, 0.25, 0.25, 0, 0])
    observation, *_, info = env.step(weights)
    grown = weights * (1 + scenarios.future[4, 0, :7])
    assert info["weights"] == pytest.approx(weights, abs=1e-15)
    assert observation == pytest.approx(
        [*scenarios.future[4, 0], *grown / grown.sum(), info["wealth"] / 400_000 - 1, 0.475]
    )


def test_changing_the_future_changes_no_observation(scenarios):
    changed = scenarios.returns.copy()
    changed[:, scenarios.n_past + 3 :] *= 0.5
    forecaster, seen = fit_forecaster("var3", scenarios), []
    for market in (scenarios, Scenarios(changed, scenarios.series, scenarios.n_past)):
        env = gym.make("GBWM-v0", scenarios=market, forecaster=forecaster)
        seen.append([env.reset(options={"scenario": 1})[0], *(env.step(np.ones(7))[0] for _ in range(4))])
    assert np.array_equal(seen[0][:4], seen[1][:4])
    assert not np.array_equal(seen[0][4], seen[1][4])
    assert seen[0][2][-7:] == pytest.approx(forecaster.predict(scenarios.past(2)[1:2])[0, :7])


def test_a_plan_s_limits_bind_under_any_id(scenarios):
    env = gym.make("GBWM-v0", problem=Problem.built_in("thesis-limits"), scenarios=scenarios)
    env.reset()
    assert env.step(np.eye(7)[0])[4]["weights"] == pytest.approx([0.8, 0, 0.1, 0.1, 0, 0, 0])


def test_the_shaped_reward_follows_its_formula():
    scenarios = Scenarios(np.array([[[0.1, 0], [-0.2, 0]]]), ("a", "inflation"))
    problem = Problem(years=2, initial_wealth=100, goals=[{"year": 2, "amount": 110}])
    env = gym.make("GBWM-Shaped-v0", problem=problem, scenarios=scenarios)
    env.reset()
    mean, loss = 0.96 * -0.05 + 0.04 * 0.1, 0.96 * 0.02
    assert env.step([1])[1] == pytest.approx(0.1 * mean / loss**0.5)
    mean, loss = 0.96 * mean - 0.04 * 0.2, 0.96 * loss + 0.04 * 0.04
    assert env.step([1])[1] == pytest.approx(0.1 * mean / loss**0.5 - 0.5 * (110 - 88) / 110)
    env = GoalOnlyReward(env)
    env.reset()
    assert env.step([1])[1] == 0


@pytest.mark.parametrize(("entry", "wealth", "utility"), [(-1, 100, 0), (0, 100, 1), (1, 100, 3), (1, 50, 1)])
def test_the_last_entry_picks_an_affordable_set_of_goals(entry, wealth, utility):
    goals = [
        {"year": 0, "name": "car", "amount": cost, "utility": worth} for cost, worth in [(80, 3), (20, 1)]
    ]
    market = {"model": "frontier", "mu": [0, 0.1], "sigma": [0, 0]}
    problem = Problem(years=2, initial_wealth=wealth, goals=goals, market=market)
    for name, action in [("GBWM-v0", [0, 1, entry]), ("GBWM-Frontier-v0", 1 + 2 * (entry + 1))]:
        env = gym.make(name, problem=problem)
        env.reset()
        _, reward, *_, info = env.step(action)
        assert (reward, info["wealth"]) == pytest.approx(
            (utility, (wealth - {0: 0, 1: 20, 3: 80}[utility]) * np.exp(0.1))
        )


@pytest.mark.parametrize(("action", "message"), [([np.nan] * 7, "NaN"), ([1, 0], "shape")])
def test_bad_actions_are_refused(action, message, scenarios):
    env = gym.make("GBWM-Limited-v0", scenarios=scenarios)
    env.reset()
    with pytest.raises(ValueError, match=message):
        env.step(action)


def test_the_sb3_vector_reports_the_last_step_and_resets_in_it(scenarios):
    env = make_vec_env(n_envs=3, problem=Problem(years=2, initial_wealth=1e7), scenarios=scenarios)
    first = env.reset()
    env.step(np.ones((3, 7)))
    observations, _, dones, infos = env.step(np.ones((3, 7)))
    assert dones.all() and observations[0, -1] == first[0, -1] == 0.5
    assert infos[0]["terminal_observation"][-1] == -0.5
    assert infos[0]["episode"] == {"r": 1, "l": 2} and infos[0]["is_success"] and infos[0]["wealth"] > 1e6


def test_rendering_shows_the_episode(scenarios):
    env = gym.make("GBWM-v0", scenarios=scenarios, render_mode="rgb_array")
    env.reset()
    before = env.render()
    env.step(np.eye(7)[0])
    assert before.shape == (240, 640, 3) and (before != env.render()).any()


def test_an_environment_loads_no_heavy_library():
    code = (
        "import sys, gymnasium; gymnasium.make('gbwm_gym:GBWM-Limited-v0', forecaster='var3');"
        "print({'torch', 'cvxpy', 'statsmodels', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_without_past_years_the_first_observation_shows_no_returns(scenarios):
    env = gym.make("GBWM-v0", scenarios=Scenarios(scenarios.future, scenarios.series))
    assert not env.reset()[0][:8].any()
