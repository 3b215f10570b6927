from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.suites.forecasts import enumerated_shapley
from gbwm_gym import Problem
from gbwm_gym.analysis.shapley import explain, shapley_values
from gbwm_gym.arrays import softmax
from gbwm_gym.envs.interface import Interface
from gbwm_gym.forecasts import fit_forecaster
from gbwm_gym.markets import draw
from gbwm_gym.network import Network
from gbwm_gym.strategies import equal_weights
from gbwm_gym.strategies.policy import PolicyStrategy

RNG = np.random.default_rng(0)
ROWS, BACKGROUND, MIXING = RNG.normal(size=(4, 6)), RNG.normal(size=(8, 6)), RNG.normal(size=(6, 3))


def shares(inputs):
    return softmax(inputs @ MIXING)


@pytest.mark.parametrize("columns", [[[0], [1], [2], [3], [4], [5]], [[0, 3], [1], [2, 4, 5]], [range(6)]])
def test_sampling_agrees_with_enumeration_through_a_softmax(columns):
    groups = {f"group {number}": [str(c) for c in group] for number, group in enumerate(columns)}
    found = shapley_values(shares, ROWS, BACKGROUND, groups=groups, n_samples=4000)
    exact = enumerated_shapley(shares, ROWS, BACKGROUND, columns)
    assert found.names == tuple(groups)
    assert (np.abs(found.values - exact) <= 4 * found.errors + 1e-12).all()
    assert found.errors.max() < 0.01 < np.abs(exact).max() / 10


def test_a_linear_function_is_exact():
    found = shapley_values(lambda x: x @ MIXING[:, 0], ROWS, BACKGROUND, n_samples=8)
    np.testing.assert_allclose(found.values[..., 0], (ROWS - BACKGROUND.mean(0)) * MIXING[:, 0], atol=1e-12)


@given(st.integers(0, 999), st.integers(2, 700))
def test_values_add_up_and_an_unread_feature_gets_nothing(seed, n_samples):
    def function(inputs):
        return shares(inputs * [1, 1, 0, 1, 1, 1])

    found = shapley_values(function, ROWS, BACKGROUND, n_samples=n_samples, seed=seed)
    np.testing.assert_allclose(found.values.sum(1) + found.base, function(ROWS), atol=1e-12)
    np.testing.assert_allclose(found.values[:, 2], 0, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"a": ["9"]}}, "names '9'"),
        ({"groups": {"a": ["0"], "b": ["0"]}}, "two groups"),
        ({"groups": {"1": ["0"]}}, "name of a feature"),
        ({"names": ["a"]}, "one for each column"),
        ({"n_samples": 1}, "at least 2"),
        ({"background": BACKGROUND[:, :2]}, "same columns"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        shapley_values(shares, ROWS, **{"background": BACKGROUND} | options)


def test_explain_finds_what_the_actor_and_the_critic_read():
    plan = Problem(years=6)
    market = draw(plan, 100)
    interface = Interface.thesis_state(
        plan, market, forecaster=fit_forecaster("var1", market), actions="logits"
    )

    def reading(feature, n_outputs):
        weights = np.zeros((len(interface.feature_names), n_outputs))
        weights[interface.feature_names.index(feature), 0] = 10
        return Network((weights,), (np.zeros(n_outputs),), "tanh")

    networks = {"actor": reading("forecast:real_estate", 7), "critic": reading("wealth", 1)}
    strategy = PolicyStrategy(problem=plan, assets=market.assets, interface=interface, **networks)
    found = explain(strategy, market, n_states=20, n_samples=16)
    assert found.actor.names == ("returns", "holdings", "wealth", "time", "forecasts")
    assert [name for name, size in found.actor.importance.items() if size > 1e-12] == ["forecasts"]
    assert [name for name, size in found.critic.importance.items() if size > 1e-12] == ["wealth"]
    weights = softmax(strategy.actor(found.observations))
    np.testing.assert_allclose(found.actor.values.sum(1) + found.actor.base, weights, atol=1e-9)

    alone = explain(replace(strategy, critic=None), market, groups={}, n_states=5, n_samples=4)
    assert next(iter(alone.actor.importance)) == "forecast:real_estate"
    assert alone.critic is None
    with pytest.raises(ValueError, match="only a trained network"):
        explain(equal_weights(plan, market.assets))
