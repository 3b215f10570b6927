import subprocess
import sys
from dataclasses import replace
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.tsa.api import VAR, AutoReg

from benchmarks.harness import yardstick_scenarios
from gbwm_gym import History, Problem, Scenarios, Strategy
from gbwm_gym.envs.interface import Interface
from gbwm_gym.forecasts import Combination, dybm, fit_forecaster, forecast_error, forecasts_along, forest
from gbwm_gym.markets import draw
from gbwm_gym.network import Network
from gbwm_gym.strategies.policy import PolicyStrategy

NAMES = [
    "random_walk", "ar1", "ar3", "var3", "ar1-history", "var1-history",
    "dybm", "dybm-fitted", "forest", "network", "combination",
]  # fmt: skip
PLAN = Problem(years=8)
MARKET = draw(PLAN, 200)
every_forecaster = pytest.mark.parametrize("name", NAMES)


@cache
def fitted(name):
    return fit_forecaster(name, MARKET)


def one_path(n_years):
    path = draw(Problem(years=200), 2, seed=5).future[:, 20:].reshape(-1, 8)[:n_years]
    return Scenarios(path[None], MARKET.series)


@every_forecaster
@settings(max_examples=10)
@given(year=st.integers(0, 7), n_past=st.integers(0, 6), seed=st.integers(0, 999))
def test_none_sees_the_future_or_another_scenario(name, year, n_past, seed):
    real = Scenarios(MARKET.returns[:5, 6 - n_past :], MARKET.series, n_past)
    changed = np.random.default_rng(seed).uniform(-0.5, 0.5, real.returns.shape)
    changed[0, : n_past + year] = real.returns[0, : n_past + year]
    before = forecasts_along(fitted(name), real)
    after = forecasts_along(fitted(name), replace(real, returns=changed))
    np.testing.assert_array_equal(before[0, : year + 1], after[0, : year + 1])
    assert not np.array_equal(before[1:, year + 1], after[1:, year + 1])
    np.testing.assert_allclose(fitted(name).predict(real.past(year)), before[:, year], atol=1e-12)


@pytest.mark.parametrize("name", [name for name in NAMES if "history" not in name])
def test_missing_years_count_as_the_training_mean(name):
    past = MARKET.future[:4, :1]
    filled = np.concatenate([np.tile(MARKET.future.mean((0, 1)), (4, 5, 1)), past], axis=1)
    np.testing.assert_allclose(fitted(name).predict(past), fitted(name).predict(filled), atol=1e-12)


@every_forecaster
@pytest.mark.parametrize("n_years", [1, 8])
def test_constant_and_collinear_series_are_forecast_as_such(name, n_years):
    stock, bond = MARKET.future[:60, :n_years, 0], MARKET.future[:60, :n_years, 3]
    series = np.stack([stock, stock, bond, (stock + bond) / 2, 0 * stock + 0.01, 0 * stock + 0.02], axis=-1)
    scenarios = Scenarios(series, ("stock", "twin", "bond", "mix", "cash", "inflation"))
    forecasts = forecasts_along(fit_forecaster(name, scenarios), scenarios)
    np.testing.assert_allclose(forecasts[..., 4:] - [0.01, 0.02], 0, atol=1e-12)
    np.testing.assert_allclose(forecasts[..., 0], forecasts[..., 1], atol=1e-6)
    assert np.abs(forecasts).max() <= np.abs(series).max() + 1e-9


@pytest.mark.parametrize("name", ["var1-history", "dybm", "dybm-fitted", "forest", "network"])
def test_the_seed_decides_the_fit(name):
    same, other = (fit_forecaster(name, MARKET, seed=seed).predict(MARKET.past(2)) for seed in (0, 1))
    np.testing.assert_array_equal(same, fitted(name).predict(MARKET.past(2)))
    assert not np.array_equal(same, other)


def test_pooled_models_equal_statsmodels_on_one_path():
    path = one_path(300)
    years = path.returns[0]
    expected = VAR(years).fit(3).forecast(years[-3:], 1)
    np.testing.assert_allclose(
        fit_forecaster("var3", path).predict(path.returns), expected, rtol=0, atol=1e-10
    )
    expected = [AutoReg(series, 2).fit().forecast(1)[0] for series in years.T]
    np.testing.assert_allclose(
        fit_forecaster("ar2", path).predict(path.returns)[0], expected, rtol=0, atol=1e-10
    )


def test_pooling_never_joins_two_scenarios():
    start = np.random.default_rng(0).uniform(-0.3, 0.3, (50, 1, 2))
    halving = Scenarios(start * 0.5 ** np.arange(3)[:, None], ("a", "inflation"))
    np.testing.assert_allclose(fit_forecaster("var1", halving).predict(start), start[:, 0] / 2, atol=1e-12)


def test_historical_models_match_the_history_by_name():
    years = one_path(34).returns[0]
    history = History(years[:, ::-1], MARKET.series[::-1], np.arange(1991, 2025))
    expected = VAR(years).fit(2).forecast(years[-2:], 1)
    np.testing.assert_allclose(fit_forecaster("var2-history", MARKET, history).predict(years[None]), expected)
    expected = [AutoReg(series, 1).fit().forecast(1)[0] for series in years.T]
    np.testing.assert_allclose(
        fit_forecaster("ar1-history", MARKET, history).predict(years[None])[0], expected
    )

    without_inflation = history.select(history.assets)
    with pytest.raises(ValueError, match="history lacks 'inflation'"):
        fit_forecaster("var1-history", MARKET, without_inflation)
    fixed = fit_forecaster("var1-history", MARKET.with_inflation(0.02), without_inflation)
    assert fixed.predict(years[None])[0, -1] == pytest.approx(0.02)
    with pytest.raises(ValueError, match="needs 38 years of history, and there are 34"):
        fit_forecaster("var4-history", MARKET, history)


def test_the_dybm_follows_its_equations():
    machine, past = fitted("dybm"), MARKET.past(4)[:1]
    x = ((past[0] - machine.mean) / machine.deviation)[::-1]  # x[0] is one year ago
    traces = [sum(decay ** (lag - 4) * x[lag - 1] for lag in range(4, 11)) for decay in (0.1, 0.2, 0.5, 0.8)]
    state = np.zeros(50)
    for year in x[::-1]:
        state = (state + np.tanh(state @ machine.within_reservoir + year @ machine.into_reservoir)) / 2
    mean = machine.bias + np.concatenate([*x[:3], *traces, state]) @ machine.readout
    np.testing.assert_allclose(machine.predict(past)[0], machine.mean + machine.deviation * mean)
    assert np.abs(np.linalg.eigvals(machine.within_reservoir)).max() == pytest.approx(dybm.SPECTRAL_RADIUS)


def test_the_dybm_is_within_three_percent_of_var3():
    training, test = yardstick_scenarios(2000, 1), yardstick_scenarios(1000, 2)
    errors = {
        n: forecast_error(fit_forecaster(n, training), test) for n in ("ar1", "var3", "dybm", "dybm-fitted")
    }
    assert max(errors["dybm"], errors["dybm-fitted"]) < 1.03 * errors["var3"] < errors["ar1"]


def test_the_forest_runs_as_scikit_learn_does():
    from sklearn.ensemble import RandomForestRegressor

    inputs, outputs = MARKET.future[:, 2], MARKET.future[:, 3]
    grown = RandomForestRegressor(5, max_depth=forest.DEPTH, min_samples_leaf=3, random_state=0).fit(
        inputs, outputs
    )
    ours = forest.Forest(1, np.zeros(8), *forest.as_levels([tree.tree_ for tree in grown.estimators_]))
    np.testing.assert_allclose(ours.predict(MARKET.past(6)), grown.predict(MARKET.past(6)[:, -1]), atol=1e-12)


@pytest.mark.parametrize("name", ["forest", "network"])
def test_nonlinear_forecasters_find_what_a_var_cannot(name):
    returns = np.random.default_rng(0).normal(0, 0.1, (1000, 10, 2))
    returns[:, 1:, 0] = returns[:, 1:, 0] / 5 + np.abs(returns[:, :-1, 1])
    scenarios = Scenarios(returns, ("a", "inflation"), n_past=3)
    linear, nonlinear = (
        forecast_error(fit_forecaster(n, scenarios[:700]), scenarios[700:]) for n in ("var3", name)
    )
    assert nonlinear < 0.6 * linear


def test_the_error_is_the_mean_over_assets_of_each_rmse():
    scenarios = Scenarios([[[0, 0, 0], [0.3, 0.1, 0.9], [-0.1, 0.1, 0]]], ("a", "b", "inflation"), n_past=1)
    expected = (np.sqrt((0.3**2 + 0.4**2) / 2) + np.sqrt(0.1**2 / 2)) / 2
    assert forecast_error(fit_forecaster("random_walk", scenarios), scenarios) == pytest.approx(expected)


class Mean:
    def fit(self, scenarios):
        self.mean = scenarios.future.mean((0, 1))

    def predict(self, past):
        return np.tile(self.mean, (len(past), 1))


def test_a_users_forecaster_is_fitted_in_place_and_can_be_combined():
    own = Mean()
    assert fit_forecaster(own, MARKET) is own
    both = forecasts_along(Combination((own, fitted("random_walk"))), MARKET)
    np.testing.assert_allclose(both, (own.mean + MARKET.returns[:, 5:]) / 2, atol=1e-12)
    assert fit_forecaster(fitted("var3"), MARKET[:20]) is fitted("var3")


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("var0", "unknown"),
        ("arima", "choose from"),
        ("var999", "too many lags"),
        (Mean, "an object"),
        (3, "predict"),
    ],
)
def test_a_bad_choice_is_refused(choice, message):
    with pytest.raises(ValueError, match=message):
        fit_forecaster(choice, MARKET)


@every_forecaster
def test_each_is_shown_by_the_wrapper(name):
    env = gym.make("GBWM-v0", problem=PLAN, scenarios=MARKET, forecaster=fitted(name))
    observation, _ = env.reset(options={"scenario": 3})
    np.testing.assert_allclose(observation[-7:], fitted(name).predict(MARKET.past(0))[3, :7], atol=1e-6)


@every_forecaster
def test_each_is_fitted_by_training_on_the_training_part_alone(name):
    from sb3_extensions import Settings, train

    settings = Settings(forecaster=name, effort=0.002, extra_paths=False, baselines=False, critic=False)
    training = train(PLAN, MARKET, settings=settings)
    expected = fit_forecaster(name, training.split.train).predict(MARKET.past(2))
    np.testing.assert_array_equal(training.strategy.interface.forecaster.predict(MARKET.past(2)), expected)


def test_each_runs_from_a_saved_strategy_on_numpy_alone(tmp_path):
    past, expected = MARKET.past(3)[:4], []
    for name in NAMES:
        interface = Interface.thesis_state(PLAN, MARKET, forecaster=fitted(name), actions="logits")
        weights = np.random.default_rng(0).normal(size=(len(interface.feature_names), 7))
        actor = Network((weights,), (np.zeros(7),), "tanh")
        strategy = PolicyStrategy(problem=PLAN, assets=MARKET.assets, interface=interface, actor=actor)
        strategy.save(tmp_path / name)
        assert Strategy.load(tmp_path / name).memory == fitted(name).memory
        expected.append(strategy.decide(3, [1e5] * 4, past=past).weights)
    np.save(tmp_path / "past", past)
    script = (
        "import sys, numpy as np; from gbwm_gym import Strategy; past = np.load('past.npy');"
        f"strategies = [Strategy.load(name) for name in {NAMES}];"
        "np.save('found', [strategy.decide(3, [1e5] * 4, past=past).weights for strategy in strategies]);"
        "assert not {'sklearn', 'torch', 'statsmodels', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "found.npy"), expected)
