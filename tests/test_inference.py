import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm

from gbwm_gym import Problem, Strategy, evaluate, solve
from gbwm_gym.markets import draw
from sb3_extensions.expert import (
    Decisions,
    WealthModel,
    expected_weights,
    infer,
    near_optimal_strategy,
    score,
    solve_continuous,
)
from sb3_extensions.expert.wealth_likelihood import log_likelihoods

MU, SIGMA = np.array([0.03, 0.06, 0.09]), np.array([0.05, 0.11, 0.2])
MARKET = {"model": "frontier", "mu": MU.tolist(), "sigma": SIGMA.tolist()}
PLAN = Problem(years=5, initial_wealth=100, goals=[{"year": 5, "amount": 130}], market=MARKET)
HOUSEHOLD = PLAN.replace(
    goals=[{"year": 2, "amount": 25, "utility": 0.4}, {"year": 5, "amount": 90}],
    cash_flows=[
        {"first_year": 1, "last_year": 2, "amount": 8},
        {"first_year": 3, "last_year": 5, "amount": -12},
    ],
)
PLAN_TEXT = (
    "years = 5\ninitial_wealth = 100\n[[goals]]\nyear = 5\namount = 130\n"
    f'[market]\nmodel = "frontier"\nmu = {MU.tolist()}\nsigma = {SIGMA.tolist()}\n'
)
MODEL = WealthModel.from_plan(PLAN)


def book(problem, n, beta, noise=0.0):
    model = WealthModel.from_plan(problem)
    return Decisions.of_strategy(model.strategy(beta), model, draw(problem, n, seed=1)).with_noise(
        noise, seed=2
    )


def near(estimate, truth):
    """Within about three standard errors."""
    return (
        estimate.value - 1.5 * (estimate.value - estimate.low)
        <= truth
        <= estimate.value + 1.5 * (estimate.high - estimate.value)
    )


def test_a_one_year_policy_is_the_softmax_of_each_portfolios_chance():
    strategy = near_optimal_strategy(PLAN.replace(years=1, goals=[{"year": 1, "amount": 110}]), 8.0)
    chances = norm.cdf((np.log(100 / 110) + MU - SIGMA**2 / 2) / SIGMA)
    np.testing.assert_allclose(expected_weights(strategy, 0, [100.0])[0], softmax(8 * chances), atol=0.01)


@pytest.mark.parametrize("problem", [PLAN, HOUSEHOLD])
def test_outcomes_agree_with_the_solver_and_with_simulation(problem, tmp_path):
    model, best = WealthModel.from_plan(problem), solve(problem)
    assert model.outcome(np.inf) == pytest.approx((best.value, best.success_rate), abs=3e-4)
    model.strategy(10.0).save(tmp_path / "soft.gbwm")
    measures = evaluate(Strategy.load(tmp_path / "soft.gbwm"), problem, draw(problem, 40_000)).measures
    assert near(measures["objective"], model.outcome(10.0).objective)
    assert near(measures["success_rate"], model.outcome(10.0).success_rate)


@pytest.mark.parametrize("noise", [0.0, 0.03, 0.2])
def test_at_random_choice_the_likelihood_is_a_gaussian_density(noise):
    decisions = book(PLAN, 5, 0.0, noise)
    decisions.wealth[:, 2] = np.nan
    seen, expected = [0, 2, 3, 4], []
    for wealth, held in zip(decisions.wealth, decisions.portfolios, strict=True):
        variances = np.cumsum(SIGMA[held] ** 2)[seen]
        covariance = np.minimum.outer(variances, variances) + noise**2 * (1 + np.eye(4))
        density = multivariate_normal(np.cumsum((MU - SIGMA**2 / 2)[held])[seen], covariance)
        expected.append(density.logpdf(np.log(wealth[1:] / wealth[0])[seen]) - 5 * np.log(3))
    np.testing.assert_allclose(log_likelihoods(MODEL, decisions, [0.0], [noise])[0, 0], expected, atol=0.01)


@pytest.mark.parametrize("problem", [PLAN, HOUSEHOLD])
def test_the_likelihood_agrees_with_the_general_model_on_a_fine_grid(problem):
    model, step = replace(WealthModel.from_plan(problem), known_start=True), 0.008
    decisions, rng = book(problem, 60, 15.0, 0.06), np.random.default_rng(0)
    cells = np.round(np.log(decisions.wealth.clip(25, 330) / 100) / step).astype(int)
    cells[(rng.random(cells.shape) < 0.2) | (decisions.wealth < 25) | (decisions.wealth > 330)] = -999
    cells[:, 0] = cells[:10, 4:] = -999
    actions = np.where(rng.random((60, 5)) < 0.2, -1, decisions.portfolios)
    actions[:, 0], actions[:10, 4:] = decisions.portfolios[:, 0], -1
    hmm = model.as_hmm(100 * np.exp(step * np.arange(-250, 220)), 0.06)
    expected = hmm.log_likelihood(actions, np.where(cells > -999, cells + 251, -1), 15.0)
    records = Decisions(np.where(cells > -999, 100 * np.exp(step * cells), np.nan), actions)
    # Densities become chances of cells, and the exact start's own density drops out.
    start = log_likelihoods(model, Decisions([[100.0] + [np.nan] * 5], [[-1] * 5]), [15.0], [0.06])[0, 0]
    found = (
        log_likelihoods(model, records, [15.0], [0.06])[0, 0] + np.log(step) * (cells > -999).sum(1) - start
    )
    assert np.median(np.abs(found - expected)) < 0.02
    assert abs(np.mean(found - expected)) < 0.02


@pytest.mark.parametrize(
    ("problem", "noise"),
    [(PLAN, 0.0), (PLAN, 0.08), (HOUSEHOLD, 0.04), (PLAN.replace(goals=[{"year": 3, "amount": 110}]), 0.03)],
)
def test_beta_noise_and_cost_are_recovered(problem, noise):
    model = WealthModel.from_plan(problem)
    result = infer(model, book(problem, 1500, 20.0, noise))
    assert near(result.beta, 20) and result.beta.high < 1.2 * result.beta.low and result.fit.p_random < 1e-6
    assert near(result.noise, noise)
    assert near(result.success_given_up, solve(problem).success_rate - model.outcome(20.0).success_rate)


def test_clients_who_start_with_other_wealth_are_not_taken_to_start_with_the_plans():
    result = infer(MODEL, book(PLAN.replace(initial_wealth=115), 800, 20.0, 0.03))
    assert not result.model.known_start and near(result.beta, 20) and near(result.noise, 0.03)


def test_the_goal_that_drove_the_choices_is_recovered():
    result = infer(MODEL, book(PLAN.replace(goals=[{"year": 5, "amount": 160}]), 400, 30.0), 0.0, goal=True)
    assert near(result.goal.amount, 160) and near(result.goal.beta, 30) and result.goal.p_planned < 1e-6
    assert result.beta.high < result.goal.beta.low


def test_the_optimum_scores_infinity_and_random_choice_is_not_told_from_zero():
    best = score(solve(PLAN).strategy)
    assert best.fit.status == "infinite" and best.success_given_up.high < 1e-3
    random = infer(MODEL, book(PLAN, 300, 0.0), 0.0)
    assert random.beta.low == 0 and random.fit.p_random > 0.025


def test_a_goal_that_is_already_safe_identifies_nothing():
    result = infer(MODEL, Decisions(np.full((3, 6), 1e6), np.ones((3, 5))), 0.0)
    assert result.fit.status == "unidentified" and np.isnan(result.beta.value)


def test_each_investor_has_the_estimate_of_their_record_alone():
    decisions = book(PLAN, 4, 10.0, 0.03)
    for row, fit in enumerate(infer(MODEL, decisions, 0.03).each):
        alone = infer(MODEL, decisions[row : row + 1], 0.03)
        np.testing.assert_allclose(fit.beta, alone.beta, rtol=0.03, atol=0.02)


def test_a_market_of_many_assets_uses_its_efficient_frontier():
    market = {
        "model": "lognormal",
        "assets": ["bonds", "stocks"],
        "means": [0.03, 0.08],
        "deviations": [0.04, 0.18],
    }
    problem = Problem(years=5, initial_wealth=100, goals=PLAN.goals, inflation=0, market=market)
    assert score(near_optimal_strategy(problem, 40.0)).beta.value == pytest.approx(40, rel=0.1)


def test_the_continuous_optimum_is_mertons():
    shares, rate, premium, sigma = np.linspace(0, 1, 41), 0.02, 0.05, 0.2
    solution = solve_continuous(
        rate + premium * shares, sigma * shares, lambda w: -1 / w, 5, np.inf, (0.02, 50)
    )
    share = premium / (2 * sigma**2)
    assert solution.value_at(1.0) == pytest.approx(-np.exp(-5 * (rate + share * premium / 2)), rel=1e-3)
    assert shares @ solution.probabilities[:, 200] == pytest.approx(share, abs=0.025)


def test_the_continuous_optimum_is_brownes():
    def browne(wealth, years):
        return norm.cdf(norm.ppf(np.minimum(wealth, 1)) + 0.3 * np.sqrt(years))

    # Browne's leverage has no bound at the horizon, so start from his value a year before it.
    shares = np.linspace(0, 10, 41)
    solution = solve_continuous(
        0.06 * shares, 0.2 * shares, lambda w: browne(w, 1), 1, np.inf, (0.01, 1.2), 200
    )
    np.testing.assert_allclose(
        solution.value_at([0.3, 0.5, 0.7]), browne(np.array([0.3, 0.5, 0.7]), 2), atol=3e-3
    )


def test_beta_must_grow_as_the_step_shrinks():
    def discrete(steps, beta):
        market = {
            "model": "frontier",
            "mu": (MU / steps).tolist(),
            "sigma": (SIGMA / np.sqrt(steps)).tolist(),
        }
        problem = PLAN.replace(years=5 * steps, goals=[{"year": 5 * steps, "amount": 130}], market=market)
        return WealthModel.from_plan(problem).outcome(beta).success_rate

    limit, random = (
        solve_continuous(MU, SIGMA, lambda w: w >= 130, 5, rate, (10, 1000), 600).value_at(100)
        for rate in (20, 0)
    )
    gaps = [abs(discrete(steps, 20 * steps) - limit) for steps in (2, 8, 32)]
    assert gaps[2] < 0.6 * gaps[1] < 0.36 * gaps[0]
    assert abs(discrete(32, 20) - random) < (limit - random) / 4


@pytest.fixture
def files(gbwm):
    Path("plan.toml").write_text(PLAN_TEXT)
    frame = book(PLAN, 60, 20.0).to_frame()
    frame.to_csv("book.csv", index=False)
    return frame


def test_the_command_prints_plots_and_writes(gbwm, files):
    done = gbwm(
        "infer", "book.csv", "plan.toml", "--goal", "--each", "--out", "each.csv", "--plot", "fit.svg"
    )
    assert (
        done.status == 0 and "Implied goal" in done.out and "###" in done.out and "first 50 of 60" in done.out
    )
    assert "<svg" in Path("fit.svg").read_text()
    each = pd.read_csv("each.csv")
    assert ((each.beta_low <= 20) & (each.beta_high >= 20)).mean() > 0.85


def test_weights_in_any_row_and_column_order_give_what_indices_give(gbwm, files):
    weights = pd.get_dummies(files.portfolio, prefix="portfolio", dtype=float) * 100
    shuffled = pd.concat([weights.iloc[:, ::-1], files.drop(columns="portfolio")], axis=1).sample(
        frac=1, random_state=0
    )
    shuffled.to_csv("weights.csv", index=False, sep=";")
    first, second = (
        gbwm("infer", name, "plan.toml", "--noise", 0, "--json").json()
        for name in ("book.csv", "weights.csv")
    )
    assert first["n_decisions"] == 300 and second["beta"] == pytest.approx(first["beta"], rel=1e-4)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("investor,year,wealth,portfolio\na,0,100,1\na,2026,100,1", "row 3, year: 2026 is outside the plan"),
        ("investor,year,wealth,portfolio\na,0,100,3", "row 2, portfolio: unknown portfolio 3"),
        ("investor,year,wealth,portfolio\na,0,100,1\na,0,90,1", "row 3, year: this investor already has"),
        ("investor,year,wealth,portfolio_0,portfolio_1\na,0,100,0.5,0.3", "row 2: the weights"),
        ("investor,year,wealth\na,0,100", "needs a column 'portfolio'"),
        ("investor,year,wealth,portfolio\na,5,100,1", "no portfolio chosen before the horizon"),
    ],
)
def test_a_bad_table_is_refused_by_place(gbwm, files, table, message):
    Path("bad.csv").write_text(table)
    done = gbwm("infer", "bad.csv", "plan.toml")
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["book.csv"], "give the plan"),
        (["book.csv", "plan.toml", "--noise", 5], "noise must be from 0 to 1"),
        (["book.csv", "plan.toml", "--out", "book.csv"], "also uses it"),
        (["agent.zip"], "as_strategy"),
    ],
)
def test_bad_arguments_are_refused(gbwm, files, arguments, message):
    done = gbwm("infer", *arguments)
    assert done.status == 2 and message in done.err


def test_scoring_a_saved_strategy_does_not_load_torch(tmp_path):
    near_optimal_strategy(PLAN, 20.0).save(tmp_path / "soft.gbwm")
    code = (
        "import atexit, sys; from gbwm_gym.cli import main;"
        "atexit.register(lambda: print('torch' in sys.modules)); main(['infer', 'soft.gbwm'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "Beta" in done.stdout and done.stdout.split()[-1] == "False"


def test_an_sb3_agent_is_scored_through_its_saved_strategy(gbwm):
    import gymnasium
    from stable_baselines3 import PPO

    from sb3_extensions import as_strategy

    env = gymnasium.make("GBWM-Frontier-v0", problem=PLAN)
    agent = as_strategy(PPO("MlpPolicy", env, seed=0), env)
    agent.save("agent.gbwm")
    result = gbwm("infer", "agent.gbwm", "--json").json()
    assert result["beta"]["high"] == pytest.approx(score(agent).beta.high) and result["beta"]["high"] < 100
