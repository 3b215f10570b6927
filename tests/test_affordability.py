from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtri

from gbwm_gym import Problem, Scenarios, evaluate, solve
from gbwm_gym.analysis.affordability import afford
from gbwm_gym.markets import draw
from gbwm_gym.strategies import equal_weights

FRONTIER_FILE = Path(__file__).parents[1] / "gbwm_gym" / "data" / "frontier.toml"
RISKY = {"model": "frontier", "mu": [0.06], "sigma": [0.15]}
SAFE = {"model": "frontier", "mu": [0.03], "sigma": [0]}
ONE_ASSET = {"model": "lognormal", "assets": ["stocks"], "means": [0.06], "deviations": [0.15]}
DISCOUNTS = np.exp(-0.03 * np.arange(11))


def plan(market, **changes):
    content = {"goals": [{"year": 10, "amount": 200}], "market": market, "trading_cost": 0, "inflation": 0}
    return Problem(years=10, initial_wealth=100, **content | changes)


def quantile(drift, sigma, confidence):
    return 100 * np.exp(10 * drift - ndtri(confidence) * sigma * np.sqrt(10))


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.99])
def test_the_affordable_goal_is_a_lognormal_quantile(confidence):
    answer = afford(plan(RISKY), "goal", confidence)
    assert answer.exact and answer.success_rate.value >= confidence
    assert answer.amount.value == pytest.approx(quantile(0.06 - 0.15**2 / 2, 0.15, confidence), rel=2e-4)


def test_riskless_saving_and_withdrawal_are_annuities():
    saving = afford(plan(SAFE), "saving").amount.value
    assert saving == pytest.approx((200 * DISCOUNTS[10] - 100) / DISCOUNTS[1:].sum(), rel=1e-5)
    growing = [{"first_year": 3, "last_year": 10, "amount": -1, "growth": 0.02}]
    answer = afford(plan(SAFE, goals=[], cash_flows=growing), "withdrawal")
    assert answer.amount.value == pytest.approx(100 / (DISCOUNTS[3:] @ 1.02 ** np.arange(8)), rel=1e-5)
    assert answer.plan.cash_flows[0].amount == -answer.amount.value


def test_every_goal_counts_however_small_its_utility():
    goals = [
        {"year": 4, "amount": 60, "utility": 0.02, "name": "Car"},
        {"year": 4, "amount": 30, "utility": 0.01, "name": "Car"},
        {"year": 10, "amount": 1, "utility": 9, "name": "House"},
    ]
    answer = afford(plan(SAFE, goals=goals), "goal", goal="House")
    assert answer.amount.value == pytest.approx((100 - 30 * DISCOUNTS[4]) / DISCOUNTS[10], rel=1e-5)
    assert "cheapest" in answer.notes[0]
    with pytest.raises(ValueError, match=r"name the goal.*Car \(year 4\)"):
        afford(plan(SAFE, goals=goals), "goal")


def test_the_exact_answer_gives_its_confidence_when_solved_and_simulated():
    answer = afford(Problem.load(FRONTIER_FILE), "saving", 0.9)
    assert solve(answer.plan).value == pytest.approx(0.9, abs=1e-4)
    assert evaluate(answer.strategy).success_rate == pytest.approx(0.9, abs=0.008)


def test_no_saving_needed_and_no_amount_possible():
    assert afford(plan(RISKY), "saving", 0.1).amount.value == 0
    for market in (RISKY, ONE_ASSET):
        with pytest.raises(ValueError, match="even with an amount of 0"):
            afford(plan(market), "withdrawal")
        with pytest.raises(ValueError, match="however much is saved"):
            afford(plan(market, goals=[{"year": 0, "amount": 101}, {"year": 10, "amount": 1}]), "saving")


def test_the_simulated_interval_covers_the_closed_form():
    variance = np.log(1 + (0.15 / 1.06) ** 2)
    truth = quantile(np.log(1.06) - variance / 2, np.sqrt(variance), 0.9)
    amounts = [afford(plan(ONE_ASSET), "goal", seed=seed).amount for seed in range(10)]
    assert sum(amount.low <= truth <= amount.high for amount in amounts) >= 8
    assert max(amount.high / amount.low for amount in amounts) < 1.15


def test_simulation_corrects_a_market_whose_years_are_not_independent():
    yearly = np.random.default_rng(0).normal(0.04, 0.05, (15_000, 1, 1))
    scenarios, calls = Scenarios(np.expm1(yearly.repeat(10, axis=1)), ("stocks",)), []

    def make(problem, train):
        calls.append(len(train))
        return equal_weights(problem, train.assets)

    truth = 100 * np.exp(10 * (0.04 - ndtri(0.8) * 0.05))  # independent years would give a third more
    for maker in (None, make):
        answer = afford(plan(ONE_ASSET), "goal", 0.8, scenarios, make_strategy=maker)
        assert answer.amount.value == pytest.approx(truth, rel=0.05)
        assert answer.amount.low <= truth <= answer.amount.high
    assert set(calls) == {10_500} and len(calls) <= 3


def test_too_few_scenarios_for_the_confidence():
    with pytest.raises(ValueError, match="needs about 3,333 scenarios"):
        afford(plan(ONE_ASSET), "goal", 0.99, draw(plan(ONE_ASSET), 200))


def test_command(gbwm):
    answer = gbwm("afford", FRONTIER_FILE, "--find", "goal", "--confidence", 0.67011, "--json").json()
    assert answer["amount"] == pytest.approx(200, abs=0.02)
    assert "Yearly saving in years 1 to 10: at least" in gbwm("afford", FRONTIER_FILE, "--find", "saving").out
    refused = gbwm("afford", FRONTIER_FILE, "--find", "goal", "--confidence", 90)
    assert refused.status == 2 and "such as 0.9" in refused.err
