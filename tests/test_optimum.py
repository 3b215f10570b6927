from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from benchmarks.dense_programme import dense_value
from gbwm_gym import Problem, Scenarios, Strategy, evaluate
from gbwm_gym.funding import FundingRule
from gbwm_gym.markets import draw
from gbwm_gym.optimum import frontier_strategy, policy_value, published_cases, solve
from gbwm_gym.optimum.frontier import Frontier, efficient_portfolios
from gbwm_gym.problem import Limit, Projection
from gbwm_gym.strategies import GlidePath, TableStrategy, equal_weights
from gbwm_gym.strategies.simulation import CHUNK_PATHS, simulate

FRONTIER_FILE = Path(__file__).parents[1] / "gbwm_gym" / "data" / "frontier.toml"
FRONTIER = Problem.load(FRONTIER_FILE)


def market(mu=(0.03, 0.05, 0.08), sigma=(0.05, 0.1, 0.2)):
    return {"model": "frontier", "mu": mu, "sigma": sigma}


def flow(first, last, amount):
    return {"first_year": first, "last_year": last, "amount": amount}


def plan(years=10, wealth=100, goal=150, **changes):
    content = {"goals": [{"year": years, "amount": goal}], "market": market()}
    return Problem(years=years, initial_wealth=wealth, **content | changes)


def lognormal_chance(ratio, mu, sigma, years):
    return ndtr((np.log(ratio) + (mu - sigma**2 / 2) * years) / (sigma * np.sqrt(years)))


FULL = plan(
    years=12,
    goals=[
        {"year": 0, "amount": 10, "utility": 0.5},
        {"year": 4, "amount": 90, "utility": 2, "name": "Car"},
        {"year": 4, "amount": 40, "utility": 1.4, "name": "Car"},
        {"year": 4, "amount": 25, "utility": 0.4},
        {"year": 12, "amount": 60, "utility": 3},
    ],
    cash_flows=[flow(0, 5, 6), flow(7, 12, -18)],
    downside={"shortfall_penalty": 1.5},
)
WITH_CASH = FULL.replace(market=market((0.02, 0.05, 0.08), (0, 0.1, 0.2)))


def test_every_published_case_reaches_its_converged_value():
    cases = published_cases()
    assert len(cases) == 125
    for case in cases:
        assert not case.problem.notes, "an implied goal would change the problem"
        solution = solve(case.problem)
        assert solution.converged
        assert solution.value == pytest.approx(case.converged, abs=1e-4 * case.total_utility), case.name


@given(st.integers(1, 60), st.floats(30, 900), st.floats(-0.05, 0.15), st.floats(0.01, 0.6))
def test_one_portfolio_has_the_closed_form(years, goal, mu, sigma):
    solution = solve(plan(years, goal=goal, market=market([mu], [sigma])))
    assert solution.value == pytest.approx(lognormal_chance(100 / goal, mu, sigma, years), abs=3e-5)


def test_shortfall_penalty_has_the_price_of_a_put():
    problem = plan(market=market([0.05], [0.15]), downside={"shortfall_penalty": 2})
    chance, forward = lognormal_chance(100 / 150, 0.05, 0.15, 10), 100 / 150 * np.exp(0.5)
    put = 1 - chance - forward * (1 - lognormal_chance(100 / 150, 0.05 + 0.15**2, 0.15, 10))
    assert solve(problem).value == pytest.approx(chance - 2 * put, abs=5e-5)


def test_a_full_plan_agrees_with_dense_matrices():
    assert solve(FULL).value == pytest.approx(dense_value(FULL, 0.5, 3000, 1500), abs=1e-3)


@pytest.mark.parametrize(
    "problem", [FULL, WITH_CASH, FULL.replace(initial_wealth=0, cash_flows=[flow(1, 6, 25)])]
)
def test_simulation_confirms_every_figure(problem):
    solution = solve(problem)
    result = evaluate(solution.strategy, problem, draw(problem, 60_000, seed=1))
    pairs = [(solution.goal_chances[label], chance) for label, chance in result.goal_chances.items()]
    pairs += [(getattr(solution, name), result.measures[name]) for name in ("success_rate", "ruin_rate")]
    for exact, estimate in [*pairs, (solution.value, result.measures["objective"])]:
        assert exact == pytest.approx(estimate.value, abs=estimate.high - estimate.low)
    start = problem.initial_wealth + problem.schedule.flows[0]
    assert solution.strategy.chance(0, start)[0] == pytest.approx(solution.success_rate, abs=2e-3)


@st.composite
def plans(draw):
    years = draw(st.integers(1, 12))
    year = st.integers(0, years)
    goal = st.fixed_dictionaries({"year": year, "amount": st.integers(0, 300), "utility": st.integers(1, 5)})
    flows = st.builds(
        lambda a, b, amount: flow(min(a, b), max(a, b), amount), year, year, st.integers(-30, 30)
    )
    return plan(
        years,
        wealth=draw(st.sampled_from([100, 0, 37.5])),
        goals=draw(st.lists(goal, min_size=1, max_size=4)),
        cash_flows=draw(st.lists(flows, max_size=2)),
        market=market(sigma=(draw(st.sampled_from([0.05, 0])), 0.1, 0.2)),
    )


@given(plans())
def test_the_optimum_is_reached_by_its_strategy_and_beaten_by_no_other(problem):
    solution, slack = solve(problem), 1e-4 * problem.schedule.total_utility
    assert solution.value == pytest.approx(solve(problem, 3e-6).value, abs=slack)
    assert policy_value(solution.strategy) == pytest.approx(solution.value, abs=slack)
    assert policy_value(equal_weights(problem, problem.frontier.assets)) <= solution.value + slack
    earned = np.dot(list(solution.goal_chances.values()), problem.schedule.utilities)
    assert earned == pytest.approx(solution.value, abs=5 * slack)


@pytest.mark.parametrize(("goal", "value"), [(50, 1), (50.001, 0)])
def test_riskless_plans_are_exact_to_the_last_unit(goal, value):
    problem = plan(goal=goal, cash_flows=[flow(1, 10, -5)], market=market([0], [0]))
    solution = solve(problem)
    assert solution.value == pytest.approx(value, abs=1e-9)
    assert solution.success_rate == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("first", [15, 40, 55, 70, 90])
def test_a_plan_that_cash_funds_with_nothing_to_spare_is_certain(first):
    goals = [{"year": 2, "amount": first}, {"year": 5, "amount": 100 - first}]
    solution = solve(plan(years=5, goals=goals, market=market((0, 0.08), (0, 0.2))))
    assert solution.value == pytest.approx(2, abs=1e-8)


def test_cash_locks_in_a_goal_exactly_when_it_can():
    strategy = solve(plan(market=market((0.02, 0.08), (0, 0.2)))).strategy
    enough = 150 * np.exp(-0.02 * 3)
    assert strategy.decide(7, [enough * 0.99999, enough * 1.00001]).weights.argmax(1).tolist() == [1, 0]


def test_plans_that_cannot_fail_or_succeed_say_so_and_choose_sensibly():
    rich, poor, ruined = (
        solve(plan(wealth=1e6)),
        solve(plan(wealth=0)),
        solve(plan(cash_flows=[flow(0, 0, -101)])),
    )
    assert (rich.value, poor.value, ruined.value) == pytest.approx((1, 0, 0), abs=1e-9)
    assert ruined.ruin_rate == 1
    assert "cannot fail" in rich.notes[0] and "cannot succeed" in poor.notes[0]
    for year in range(10):
        assert (rich.strategy.decide(year, np.geomspace(500, 1e9, 200)).weights[:, 0] == 1).all()
        assert (rich.strategy.decide(year, np.geomspace(1e-9, 1, 200)).weights[:, 2] == 1).all()


def test_a_lesser_goal_is_skipped_to_protect_a_greater():
    goals = [{"year": 1, "amount": 50}, {"year": 10, "amount": 150, "utility": 10}]
    funded = solve(plan(goals=goals)).strategy.decide(1, [100, 400]).funded
    assert funded[:, 0].tolist() == [False, True]


def test_a_risk_too_small_for_the_grid_shows_in_the_error():
    solution = solve(plan(years=2, goal=104, market=market((0.02, 0.05), (2e-5, 0.1))), 1e-6)
    assert not solution.converged and "did not reach" in solution.notes[-1]


@pytest.mark.parametrize(
    ("problem", "message"),
    [(Problem(), "no exact answer on the thesis"), (plan(downside={"floor": 50}), "floor")],
)
def test_refuses_what_has_no_exact_answer(problem, message):
    with pytest.raises(ValueError, match=message):
        solve(problem)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reckless(Strategy):
    """Takes more risk when rich, and funds nothing below 120."""

    def act(self, year, wealth, holdings, signals):
        return np.eye(3)[2 * (wealth > 110)], np.where(wealth > 120, 99, 0)


def test_policy_value_of_other_strategies():
    problem, last = plan(), np.eye(3)[2]
    constant = GlidePath(problem=problem, assets=problem.frontier.assets, first=last, last=last)
    assert policy_value(constant) == pytest.approx(lognormal_chance(100 / 150, 0.08, 0.2, 10), abs=1e-5)
    reckless = Reckless(problem=FULL, assets=FULL.frontier.assets)
    simulated = evaluate(reckless, FULL, draw(FULL, 100_000)).measures["objective"]
    assert policy_value(reckless) == pytest.approx(simulated.value, abs=simulated.high - simulated.low)
    with pytest.raises(ValueError, match="portfolios"):
        policy_value(constant, FRONTIER)


def drawing_table(seed=0):
    problem, nothing = plan(years=2, goal=105), (np.empty(0),) * 2
    return TableStrategy(
        problem=problem,
        assets=problem.frontier.assets,
        portfolios=np.eye(3),
        thresholds=nothing,
        picks=(np.array([[0.3, 0.0, 0.7]]),) * 2,
        funding=FundingRule(nothing, (np.zeros(1, int),) * 2),
        seed=seed,
    )


def test_a_drawing_table_is_reproducible_and_independent_at_equal_wealth():
    table = drawing_table()
    flat = Scenarios(np.zeros((2 * CHUNK_PATHS, 2, 4)), (*table.assets, "inflation"))

    def picks(strategy):
        return simulate(strategy, table.problem, flat, keep_weights=True).weights.argmax(2)

    drawn = picks(table)
    assert np.array_equal(drawn, picks(drawing_table()))
    assert np.bincount(drawn.ravel()) / drawn.size == pytest.approx([0.3, 0, 0.7], abs=0.015)
    today = drawn[:, 0]
    for other in (
        drawn[:, 1],
        np.roll(today, 1),
        np.roll(today, CHUNK_PATHS),
        picks(replace(table, seed=1))[:, 0],
    ):
        assert abs(np.corrcoef(today, other)[0, 1]) < 0.05
    assert table.decide(0, np.full(5000, 100.0)).weights.mean(0) == pytest.approx([0.3, 0, 0.7], abs=0.03)


def test_policy_value_of_a_drawing_table_mixes_closed_forms():
    parts = [(0.3, 0.03 - 0.05**2 / 2, 0.05), (0.7, 0.08 - 0.2**2 / 2, 0.2)]
    expected = sum(
        p * q * ndtr((m + n - np.log(1.05)) / np.hypot(s, t)) for p, m, s in parts for q, n, t in parts
    )
    assert policy_value(drawing_table()) == pytest.approx(expected, abs=1e-5)


def test_efficient_portfolios_have_the_textbook_ends_and_keep_limits():
    means, covariance = np.array([0.01, 0.05]), np.diag([0.01, 0.04])
    free = efficient_portfolios(means, covariance, Projection(None, "ab"), 3)
    assert free[:, 1] == pytest.approx([0.2, 0.6, 1], abs=1e-4)
    limits = Projection({"b": Limit(assets=("b",), min=0.3, max=0.7)}, "ab")
    assert efficient_portfolios(means, covariance, limits, 3)[:, 1] == pytest.approx(
        [0.3, 0.5, 0.7], abs=1e-4
    )


def test_the_frontier_follows_drifting_moments_inflation_and_costs():
    returns = np.random.default_rng(0).normal(0, 0.1, (4000, 2, 3)) * [1, 1, 0] + [
        [0, 0, 0.02],
        [0.1, 0.1, 0.02],
    ]
    scenarios, problem = Scenarios(returns, ("a", "b", "inflation")), Problem(years=2, trading_cost=0)
    free, costly = (Frontier.fit(problem.replace(trading_cost=cost), scenarios) for cost in (0, 0.1))
    assert free.growth.drift[:, 0] == pytest.approx(np.log([1 / 1.02, 1.1 / 1.02]) - 0.0023, abs=0.003)
    turnover = 0.1 / np.sqrt(np.pi)  # half the mean gap between two returns
    assert free.growth.drift[0, 0] - costly.growth.drift[0, 0] == pytest.approx(0.1 * turnover, rel=0.15)


def test_the_frontier_strategy_keeps_limits_and_beats_equal_weights():
    assets = ("cash", "bonds", "stocks")
    problem = FULL.replace(
        market={
            "model": "lognormal",
            "assets": assets,
            "means": (0.02, 0.04, 0.09),
            "deviations": (0, 0.06, 0.18),
        },
        inflation=0.01,
        trading_cost=0.005,
        limits={"stocks": {"assets": ["stocks"], "max": 0.7}},
        downside={"floor": 10},
    )
    strategy, test = frontier_strategy(problem, draw(problem, 2000)), draw(problem, 5000, seed=1)
    assert strategy.portfolios[:, 2].max() == pytest.approx(0.7, abs=1e-3)
    assert (
        evaluate(strategy, problem, test).minus(evaluate(equal_weights(problem, assets), problem, test)).low
        > 0
    )


def test_the_frontier_strategy_on_a_frontier_market_is_the_optimum_whatever_the_floor():
    assert policy_value(frontier_strategy(plan(downside={"floor": 50}))) == pytest.approx(
        solve(plan()).value, abs=3e-5
    )


def test_solve_command_saves_a_strategy_that_works(gbwm, tmp_path):
    done = gbwm("solve", FRONTIER_FILE, "--out", "best.gbwm", "--json")
    assert done.json()["value"] == pytest.approx(0.67011, abs=1e-4)
    assert policy_value(Strategy.load(tmp_path / "best.gbwm")) == pytest.approx(0.67011, abs=1e-4)
    assert "67.01%" in gbwm("solve", FRONTIER_FILE).out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[goals]]\nyear = 11\namount = 1", "after the horizon"),
        ("", "neither goals nor withdrawals"),
        ("[[cash_flows]]\nfirst_year = 5\nlast_year = 2\namount = -1", "run backwards"),
        ("[[goals]]\nyear = 10\namount = 1", "no exact answer"),
    ],
)
def test_solve_command_explains_bad_plans(gbwm, tmp_path, text, message):
    (tmp_path / "plan.toml").write_text(f"years = 10\ninitial_wealth = 1\n{text}")
    done = gbwm("solve", "plan.toml")
    assert (done.status, done.out) == (2, "") and message in done.err
