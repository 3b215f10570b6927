import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback

from gbwm_gym import Problem, Scenarios, Strategy, evaluate, solve
from gbwm_gym.markets import draw
from gbwm_gym.optimum import policy_value
from gbwm_gym.strategies import GlidePath
from gbwm_gym.strategies.simulation import simulate
from sb3_extensions import Settings, preset, train
from sb3_extensions.baselines import fit_baselines
from sb3_extensions.tradeoff import shortfall_tradeoff

LIMITS = {
    "equity": {"assets": ["equity_world", "equity_emerging"], "min": 0.2, "max": 0.7},
    "emerging": {"assets": ["equity_emerging"], "max": 0.3},
}
PLAN = Problem(
    years=8,
    initial_wealth=100,
    cash_flows=[{"first_year": 1, "last_year": 4, "amount": 5}],
    goals=[{"year": 4, "amount": 20}, {"year": 8, "amount": 130, "utility": 3}],
    limits=LIMITS,
)
TWO_ASSETS = {
    "model": "lognormal",
    "assets": ["stocks", "bills"],
    "means": [0.07, 0.01],
    "deviations": [0.2, 0.01],
}
SIMPLE = Problem(
    years=8, initial_wealth=100, goals=[{"year": 8, "amount": 140}], inflation=0, market=TWO_ASSETS
)
BARE = Settings(effort=0.02, baselines=False, critic=False)


@pytest.fixture(scope="module")
def scenarios():
    return draw(PLAN, 4000, seed=1)


@pytest.fixture(scope="module")
def training(scenarios):
    return train(PLAN, scenarios, settings=Settings(effort=0.1))


def test_it_beats_every_baseline_within_the_limits(training):
    gains = training.comparison.gains()
    assert len(gains) == 4 and all(gain.low > 0 for gain in gains.values())
    for strategy in (training.strategy, *training.strategy.record.baselines.values()):
        weights = simulate(strategy, PLAN, training.split.test, keep_weights=True).weights
        assert 0.2 - 1e-6 < weights[..., :2].sum(2).min() <= weights[..., :2].sum(2).max() < 0.7 + 1e-6
        assert weights[..., 1].max() < 0.3 + 1e-6


def test_decide_repeats_the_simulation_and_responds_to_wealth(training):
    strategy, test = training.strategy, training.split.test
    paths = simulate(strategy, PLAN, test, keep_weights=True)
    grown = paths.weights[:, 3] * (1 + test.future[:, 3, :-1])
    state = {"holdings": grown / grown.sum(1, keepdims=True), "past": test.past(4)}
    decision = strategy.decide(year=4, wealth=paths.wealth[:, 4], **state)
    assert decision.weights == pytest.approx(paths.weights[:, 4], abs=1e-4)
    assert (decision.funded[:, 0] == paths.funded[:, 0]).all() and not decision.funded[:, 1].any()
    assert (
        np.abs(strategy.decide(4, 2 * paths.wealth[:, 4], **state).weights - decision.weights).mean() > 0.02
    )
    assert strategy.decide(8, [129, 130]).funded.tolist() == [[False, False], [False, True]]


def test_the_stated_chance_is_calibrated(training):
    fresh = draw(PLAN, 20_000, seed=2)
    for wealth in (70, 100, 150):
        problem = PLAN.replace(initial_wealth=wealth)
        stated = training.strategy.chance(0, np.full(len(fresh), wealth), past=fresh.past(0)).mean()
        assert stated == pytest.approx(evaluate(training.strategy, problem, fresh).success_rate, abs=0.03)


def test_evaluation_leaves_out_what_training_saw_however_the_file_was_rewritten(training, scenarios):
    expected = evaluate(training.strategy, PLAN, training.split.test)
    reordered = scenarios.select(scenarios.series[::-1])
    rounded = replace(reordered[::-1], returns=reordered.returns[::-1].round(3))
    for copy in (scenarios, reordered, rounded):
        result = evaluate(training.strategy, PLAN, copy)
        assert result.n_scenarios == 600
        assert result.success_rate == pytest.approx(expected.success_rate, abs=0.01 * (copy is rounded))
    with pytest.raises(ValueError, match="every one"):
        evaluate(training.strategy, PLAN, training.split.train)


def test_a_saved_strategy_acts_the_same_in_a_new_process_without_torch(training, tmp_path):
    training.strategy.save(tmp_path / "plan.gbwm")
    code = (
        "import sys; from gbwm_gym import Strategy; s = Strategy.load('plan.gbwm');"
        "print(*s.decide(2, [90.0]).weights[0],"
        "len({'torch', 'cvxpy', 'scipy', 'pandas'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert list(map(float, printed.split())) == [*training.strategy.decide(2, [90.0]).weights[0], 0]


def test_the_same_seed_gives_the_same_strategy_in_another_process(tmp_path):
    code = "from tests.test_training import *;"
    code += "train(PLAN, draw(PLAN, 200), 3, settings=BARE).strategy.save(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path / "other.gbwm"], check=True)
    ours, different = (train(PLAN, draw(PLAN, 200), seed, settings=BARE).strategy for seed in (3, 4))
    assert np.array_equal(Strategy.load(tmp_path / "other.gbwm").actor.weights[0], ours.actor.weights[0])
    assert not np.array_equal(different.actor.weights[0], ours.actor.weights[0])


@pytest.mark.parametrize(("method", "effort", "share"), [("default", 0.1, 0.975), ("ppo", 0.15, 0.8)])
def test_it_nears_the_optimum_of_a_plan_with_a_choice(method, effort, share):
    goals = [{"year": 5, "amount": 100}, {"year": 10, "amount": 150, "utility": 2}]
    problem = Problem.built_in("frontier").replace(goals=goals)
    strategy = train(problem, settings=preset(method, effort=effort, baselines=False, critic=False)).strategy
    assert share < policy_value(strategy, problem) / solve(problem).value < 1.001


def test_the_best_constant_mix_is_as_good_as_a_search():
    problem = SIMPLE.replace(goals=[{"year": 8, "amount": 110}])
    scenarios = draw(problem, 10_000).with_inflation(0)
    mixes = [
        GlidePath(problem=problem, assets=scenarios.assets, first=w, last=w)
        for w in np.linspace([0, 1], [1, 0], 21)
    ]
    best = max(evaluate(mix, problem, scenarios).success_rate for mix in mixes)
    baselines = fit_baselines(problem, scenarios)
    for name in ("best constant mix", "best glide path"):
        assert evaluate(baselines[name], problem, scenarios).success_rate > best - 0.005


def test_a_floor_is_honoured_or_said_to_be_out_of_reach():
    settings = replace(BARE, effort=0.4)
    free, bound, hopeless = (
        train(SIMPLE.replace(downside={"floor": floor}), settings=settings).comparison
        for floor in (None, 85, 130)
    )
    assert free.evaluation.floor_wealth.value < 70 and bound.floor_met
    assert bound.evaluation.success_rate > 0.25
    assert not hopeless.floor_met and "cannot be met" in hopeless.notes[-1]
    assert hopeless.evaluation.floor_wealth.value > 101  # bills alone give about 102


def test_a_penalty_trades_success_for_shortfall():
    (_, free), (_, careful) = shortfall_tradeoff(SIMPLE, penalties=[0, 16], effort=0.05)
    assert careful.shortfall < free.shortfall and careful.success_rate < free.success_rate


@pytest.mark.parametrize(
    ("wealth", "note"), [(0, "cannot succeed"), (1e-3, "cannot succeed"), (1e9, "does not fail")]
)
def test_hopeless_and_certain_plans_train_and_say_so(wealth, note):
    problem = SIMPLE.replace(initial_wealth=wealth)
    training = train(problem, draw(problem, 200), settings=Settings(effort=0.01))
    assert note in training.comparison.notes[0]
    assert np.isfinite(training.strategy.decide(0, [wealth]).weights).all()
    assert training.strategy.chance(0, [wealth]) == pytest.approx(float(wealth > 1), abs=0.02)


def test_it_learns_a_pattern_that_the_fitted_model_cannot_hold():
    """Stocks do well after a calm year, whichever its sign: no linear forecast sees that."""
    rng = np.random.default_rng(0)
    signal = rng.normal(0, 0.02, (6000, 9))
    stocks = np.where(np.abs(np.roll(signal, 1, axis=1)) < 0.0135, 0.15, -0.13) + rng.normal(
        0, 0.1, signal.shape
    )
    scenarios = Scenarios(np.stack([stocks, signal], axis=2), ("stocks", "bills"), n_past=1)
    training = train(SIMPLE, scenarios, settings=replace(BARE, effort=0.2))
    assert (
        training.comparison.evaluation.success_rate > 0.65 > 0.5 > training.comparison.shuffled.success_rate
    )


def test_ctrl_c_keeps_the_best_so_far(scenarios):
    class CtrlC(BaseCallback):
        def _on_step(self):
            if self.n_calls > 2 * PLAN.years:
                raise KeyboardInterrupt
            return True

    with pytest.raises(KeyboardInterrupt) as stop:
        train(PLAN, scenarios, settings=replace(BARE, effort=0.1), callbacks=[CtrlC()])
    training = stop.value.training
    assert len(training.strategy.record.curve["utility"]) == 2
    assert "interrupted" in training.comparison.notes[0]
    assert training.comparison.gains()["equal weights"].low > 0


def test_a_device_that_is_absent_is_refused():
    with pytest.raises(ValueError, match="device 'cuda:99'"):
        train(device="cuda:99")


def test_ctrl_c_after_the_last_rollout_keeps_the_strategy(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("sb3_extensions.training.fit_critic", interrupt)
    with pytest.raises(KeyboardInterrupt) as stop:
        train(SIMPLE, settings=replace(BARE, critic=True))
    assert stop.value.training.comparison.gains()["equal weights"].low > 0


def stocks_and_cash(rate):
    stocks = np.random.default_rng(0).normal(0.07, 0.2, (2000, 8, 1)).clip(-0.9)
    return Scenarios(np.concatenate([stocks, 0 * stocks + rate], axis=2), ("stocks", "cash"))


def test_a_series_that_was_constant_in_training_does_not_steer_the_policy():
    strategy = train(SIMPLE, stocks_and_cash(0.02), settings=BARE).strategy
    usual, other = (
        strategy.decide(3, [110], past=[[[0.1, *rates]] * 3]).weights for rates in [(0.02, 0), (0.021, 0.03)]
    )
    assert other == pytest.approx(usual, abs=1e-4)


def test_a_floor_that_only_cash_meets_is_met():
    problem = SIMPLE.replace(downside={"floor": 114})  # cash gives 100 * 0.995 * 1.02 ** 8 = 116.6
    assert train(problem, stocks_and_cash(0.02), settings=BARE).comparison.floor_met


def test_scenarios_replace_a_frontier_market():
    problem = Problem.built_in("frontier").replace(years=8, goals=SIMPLE.goals)
    strategy = train(problem, stocks_and_cash(0.02).with_inflation(0), settings=BARE).strategy
    assert strategy.assets == ("stocks", "cash") and strategy.problem.trading_cost == 0.005
