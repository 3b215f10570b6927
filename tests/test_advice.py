import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from gbwm_gym import Problem, solve
from gbwm_gym.analysis.advice import Clients, advise, read_recent
from gbwm_gym.markets import draw
from gbwm_gym.problem.books import invest
from gbwm_gym.strategies import GlidePath, equal_weights
from tests.made_up import FAMILY, random_policy

STRATEGY = random_policy(FAMILY.replace(limits=Problem.built_in("thesis-limits").limits))
ASSETS, PAST = STRATEGY.assets, draw(FAMILY, 1, seed=3).future[0, :5].round(4)
RECENT = pd.DataFrame(PAST, columns=[*ASSETS, "inflation"]).assign(year=range(2020, 2025))
ONE = ("--year", 3, "--price-level", 1.1, "--holding", "cash=60000", "--holding", "Equity World=40000")


@pytest.fixture
def command(gbwm):
    STRATEGY.save("s.gbwm")
    RECENT.to_csv("recent.csv", index=False)
    return lambda *arguments: gbwm("advise", "s.gbwm", "--recent", "recent.csv", *arguments)


def test_a_row_without_a_name_is_not_advised(tmp_path):
    (path := tmp_path / "c.csv").write_text("Customer,cash\nAl,100000\nBo,50000\n,150000\n")
    with pytest.raises(ValueError, match="row 4, Customer: the cell is empty"):
        Clients.read(path, STRATEGY, year=0)


def test_an_asset_may_begin_with_an_equals_sign(gbwm):
    equal_weights(Problem(inflation=0), ("=cmd", "<b>")).save("s.gbwm")
    result = gbwm("advise", "s.gbwm", "--year", 0, "--holding", "=cmd=1000", "--out", "a.csv")
    assert result.status == 0 and pd.read_csv("a.csv")["trade_=cmd"][0] == -502.5


def test_a_worked_example():
    problem = Problem(
        years=4, trading_cost=0.01, goals=[{"year": 2, "amount": 1000}, {"year": 4, "amount": 1}]
    )
    half = np.array([0.5, 0.5])
    strategy = GlidePath(problem=problem, assets=("a", "b"), first=half, last=half)
    advice = advise(
        strategy, Clients.of(strategy, 2, holdings={"b": 9000, "a": 2100}, price_level=1.1)
    ).to_dict()
    # The goal takes 1,100 and leaves 10,000, of which 9 / 11.1 is in b.
    cost = 0.01 * 2 * (10_000 * 9 / 11.1 - 5000)
    assert advice["goals"] == [{"goal": "Goal 1 (year 2)", "amount": 1100, "fund": True}]
    assert advice["cost"] == pytest.approx(cost)
    assert advice["trades"] == pytest.approx({"a": 2900 - cost / 2, "b": -4000 - cost / 2})
    assert advice["chance"] is None


@given(st.integers(0, 10**6))
def test_advice_is_the_strategy_in_current_money(seed):
    rng = np.random.default_rng(seed)
    years, real = rng.integers(0, 7, 8), rng.uniform(21_000, 400_000, 8)
    levels, holdings = rng.uniform(1, 1.05, 8) ** years, rng.dirichlet(np.ones(7), 8)
    money = dict(reversed(list(zip(ASSETS, holdings.T * real * levels, strict=True))))
    advice = advise(STRATEGY, Clients.of(STRATEGY, years, None, money, levels), PAST)
    np.testing.assert_allclose(advice.trades.sum(1), -advice.paid - advice.cost, atol=1e-6)
    for i, year in enumerate(years):
        state = (year, real[i], holdings[i], PAST[None])
        weights, funded = STRATEGY.decide(*state)
        weights = weights[0] if year < 6 else holdings[i]
        np.testing.assert_allclose(advice.weights[i], weights, atol=1e-5)
        assert list(advice.funded[i]) == list(funded[0])
        assert advice.chance[i] == pytest.approx(STRATEGY.chance(*state)[0], abs=1e-5)
        left = (real[i] - funded[0] @ FAMILY.schedule.amounts) * invest(
            holdings[i], weights, 0, 0, 0.005
        ).growth
        assert advice.amounts[i].sum() == pytest.approx(left * levels[i])


@given(st.integers(1000, 1400))
def test_exactly_the_amount_of_a_goal_funds_it(level):
    clients = Clients.of(STRATEGY, 6, 110 * level, {"cash": 1}, level / 1000)
    assert advise(STRATEGY, clients, PAST).funded[0, 2]


def test_later_goals_keep_their_chance_when_one_is_passed_over(gbwm):
    market = {"model": "frontier", "mu": [0.0], "sigma": [0.2]}
    goals = [{"name": "Boat", "year": 0, "amount": 500}, {"year": 1, "amount": 100}]
    solve(Problem(years=1, initial_wealth=100, goals=goals, market=market)).strategy.save("f.gbwm")
    arguments = ("advise", "f.gbwm", "--year", 0, "--wealth", 100)
    result = gbwm(*arguments, "--json").json()
    assert (result["chance"], result["later_chance"]) == (0, pytest.approx(norm.cdf(-0.1), abs=0.002))
    assert "Do not fund Boat (year 0)" in gbwm(*arguments).out
    assert "every later goal, without ruin: 46%" in gbwm(*arguments).out


def test_shared_returns_are_forecast_once():
    class Counting:
        memory, rows = 2, 0

        def predict(self, past):
            self.rows += len(past)
            return np.full((len(past), 8), 0.05)

    strategy = random_policy(forecaster=(counting := Counting()))
    counting.rows = 0
    advise(strategy, Clients.of(strategy, np.arange(10_000) % 7, 1e5, {"cash": 1}, 1), PAST)
    assert counting.rows == 1


def test_one_client_by_money_weights_or_percent(command):
    by_money = command(*ONE, "--json").json()
    assert by_money["recent_years"] == [2022, 2023, 2024]
    assert [(goal["amount"], goal["fund"]) for goal in by_money["goals"]] == [(33_000, True), (11_000, False)]
    for cash, equity in (("0.6", "0.4"), ("60%", "40%"), ("60", "40")):
        holdings = ("--holding", f"cash={cash}", "--holding", f"equity_world={equity}")
        assert command(*ONE[:4], "--wealth", 1e5, *holdings, "--json").json() == by_money
    text = command(*ONE).out
    assert "after this year's cash flow of 5,500.00" in text
    assert "Fund Car (year 3) with 33,000.00" in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--holding cash=1e5", "--year"),
        ("--year 3 --holding cash=1e5", "--price-level"),
        ("--year 3 --holding cash=1e5 --price-level 110", "cannot be 110"),
        ("--year 3 --holding cash=1e5 --price-level 0.1", "cannot be 0.1"),
        ("--year 0 --holding cash=1e5 --price-level 1.1", "cannot be 1.1"),
        ("--year 2027 --holding cash=1e5", "from 0 to 6"),
        ("--year 0 --wealth 1e5", "holdings are missing"),
        ("--year 0 --wealth nan --holding cash=1", "wealth must be"),
        ("--year 0 --holding cash=1", "give the wealth"),
        ("--year 0 --holding csh=1e5", "did you mean 'cash'"),
        ("--year 0 --holding cash=1e5 --holding CASH=1", "twice"),
        ("--year 0 --holding cash=100,000", "expected a number"),
        ("--year 0 --holding cash=1e5 --holding high_yield=-5", "zero or more"),
        ("--year 0 --wealth 1e5 --holding cash=0.9", "neither 1, 100 nor the wealth"),
        ("--year 0 --holding cash=19000", "20,000 to 500,000"),
        ("--year 3 --holding cash=560000 --price-level 1.1", "22,000 to 550,000"),
        ("--year 0 --holding cash=1e5 --out recent.csv", "also uses it"),
    ],
)
def test_a_bad_request_is_refused(command, arguments, cause):
    result = command(*arguments.split())
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


def test_recent_returns_are_needed(command, gbwm):
    assert "the last 3 years' returns" in gbwm("advise", "s.gbwm", *ONE).err
    for wrong in (100 * PAST, 1 + PAST, PAST[:, :3], PAST * np.nan):
        with pytest.raises(ValueError, match="return"):
            advise(STRATEGY, Clients.of(STRATEGY, 0, 1e5, {"cash": 1}), wrong)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (RECENT[:2], "has been given 2"),
        (RECENT.drop(columns="cash"), "no column 'cash'"),
        (RECENT.drop(columns="year"), "needs a column 'year'"),
        (RECENT.drop(index=3), "2024 follows 2022"),
        (RECENT.assign(year=2024), "2024 follows 2024"),
        (RECENT.assign(cash=[0, 0, 0, 0, np.nan]), "row 6, cash"),
        (RECENT.assign(cash=[0, 0, 0, 0, -99.99]), "code for a missing value"),
        (RECENT.assign(cash=0.3), "cash returned 30.00%"),
        (RECENT.assign(inflation=2.5), "--values"),
    ],
)
def test_bad_recent_returns_are_refused(command, table, cause):
    table.to_csv("recent.csv", index=False)
    assert cause in command(*ONE).err


def test_recent_returns_are_read_by_name_and_year(tmp_path):
    table = (100 * RECENT).assign(year=range(-4, 1)).rename(columns=str.upper).iloc[::-1, ::-1]
    table.to_csv(tmp_path / "r.csv", index=False, sep=";", decimal=",")
    years, returns = read_recent(tmp_path / "r.csv", STRATEGY, "percent")
    assert list(years) == [-2, -1, 0]
    np.testing.assert_allclose(returns, PAST[-3:])


def test_a_plan_that_fixes_inflation_needs_none(tmp_path):
    strategy = random_policy(FAMILY.replace(inflation=0))
    RECENT.drop(columns="inflation").to_csv(tmp_path / "r.csv", index=False)
    advice = advise(
        strategy, Clients.of(strategy, 2, 1e5, {"cash": 1}), read_recent(tmp_path / "r.csv", strategy)[1]
    )
    expected = strategy.decide(2, 1e5, np.eye(7)[4], (PAST * [*[1] * 7, 0])[None])
    np.testing.assert_allclose(advice.weights, expected.weights, atol=1e-6)


def test_a_file_of_clients(command):
    Path("c.csv").write_text(
        "Our clients\n\nCash;Client;Wealth ;Year;Price level;equity_world;Age\n"
        "60.000,00;=HYPERLINK(1);100.000,00;3;1,1;40.000,00;50\n1;007;50.000,00;0;1;;61\n"
    )
    for name in ("c-advice.csv", "c-advice-2.csv"):
        assert name in command("--clients", "c.csv").out
    table, alone = pd.read_csv("c-advice.csv", dtype={"client": str}), command(*ONE, "--json").json()
    assert list(table.client) == ["'=HYPERLINK(1)", "007"]
    assert table.fund[0] == "Car (year 3), alternative 1"
    assert {name: table[f"trade_{name}"][0] for name in ASSETS} == pytest.approx(alone["trades"], abs=0.006)
    assert command("--clients", "c.csv", "--json").json()["clients"][0]["weights"] == alone["weights"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,year,cash\nA,0,1e5\nB,0,1e7\nC,0,1e8", "c.csv, row 3, id B (and 1 more like it): a wealth"),
        ("year,cash,equity_wrld\n0,1e5,1e5", "did you mean 'equity_world'"),
        ("year,wealth,cash,gold\n0,1e5,9e4,1e4", "sum to 90,000"),
        ("year,cash,high_yield\n0,1e5,", "row 2, high_yield"),
        ("year,wealth,cash\n0.5,1e5,1", "whole years"),
        ("wealth,cash\n1e5,1", "no column 'year'"),
    ],
)
def test_a_bad_file_of_clients_is_refused(command, text, cause):
    Path("c.csv").write_text(text)
    assert cause in command("--clients", "c.csv").err
    assert not Path("c-advice.csv").exists()


def test_clients_outside_the_range_can_be_left_out(command):
    Path("c.csv").write_text("id,cash\nA,1e7\nB,1e5")
    result = command("--clients", "c.csv", "--year", 0, "--skip-outside", "--json").json()
    assert (result["skipped"], [row["client"] for row in result["clients"]]) == (["A"], ["B"])


def test_a_frontier_needs_only_year_and_wealth(gbwm):
    solution = solve(Problem.built_in("frontier"), 1e-3)
    solution.strategy.save("f.gbwm")
    result = gbwm("advise", "f.gbwm", "--year", 0, "--wealth", 100, "--json").json()
    assert result["chance"] == pytest.approx(0.670, abs=0.003)  # the published optimum
    assert sorted(result["weights"].values()) == [0] * 14 + [1]


def test_a_client_with_nothing_yet():
    strategy = equal_weights(FAMILY, ASSETS)
    assert not advise(strategy, Clients.of(strategy, 0, 0, {"cash": 0})).trades.any()


def test_advice_never_imports_torch(command):
    Path("c.csv").write_text("year,cash\n0,1e5")
    arguments = [
        "-X",
        "importtime",
        "-m",
        "gbwm_gym.cli",
        "advise",
        "s.gbwm",
        "--recent",
        "recent.csv",
        "--clients",
        "c.csv",
    ]
    imports = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stderr
    assert "gbwm_gym.analysis.clients" in imports
    assert not [name for name in ("torch", "cvxpy", "matplotlib") if f" {name}\n" in imports]
