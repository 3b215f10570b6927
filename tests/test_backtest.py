from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbwm_gym import History, Problem, Strategy
from gbwm_gym.analysis.backtest import backtest, rolling_backtest
from gbwm_gym.strategies import GlidePath, equal_weights

US = History.built_in()
PAIR = ("stocks", "t_bills")


@dataclass(frozen=True, eq=False, kw_only=True)
class Momentum(Strategy):
    """Holds what did best over three years, and notes what it was told."""

    told: list = field(default_factory=list)
    memory = 3

    def signals(self, past):
        return past[:, -3:, :-1].sum(1)

    def signals_along(self, scenarios):
        return np.stack([self.signals(scenarios.past(year)) for year in range(scenarios.n_years + 1)], 1)

    def act(self, year, wealth, holdings, signals):
        self.told.append(year)
        return np.eye(len(self.assets))[signals.argmax(1)], np.zeros(len(wealth), dtype=int)


def all_stocks(problem):
    return GlidePath(problem=problem, assets=PAIR, first=np.array([1.0, 0]), last=np.array([1.0, 0]))


def test_a_worked_two_year_example():
    history = History([[0.02, 0.0, 0.3], [0.0, 0.1, -0.1]], ("inflation", "t_bills", "stocks"), [2000, 2001])
    problem = Problem(years=2, initial_wealth=100, trading_cost=0.01, goals=[{"year": 2, "amount": 113}])
    found = backtest(all_stocks(problem), history)
    first = 0.99 * 1.3  # half of the wealth is sold and half is bought
    np.testing.assert_allclose(found.strategy.wealth, [100, 100 * first / 1.02, 100 * first * 0.9 / 1.02])
    assert found.strategy.mean_return == pytest.approx((first - 1 - 0.1) / 2)
    assert found.strategy.downside_deviation_ratio == pytest.approx((first - 1.1) / 2 / np.sqrt(0.01 / 2))
    assert found.strategy.volatility == pytest.approx((first - 0.9) / np.sqrt(2))
    assert found.equal_weights.final_wealth == pytest.approx(115 / 1.02 * (1 - 0.01 * 0.15 / 1.15))
    assert (found.strategy.success, found.equal_weights.success, found.rescaled) == (True, False, False)


def test_a_short_history_rescales_the_clock_after_the_years_that_are_read():
    strategy = Momentum(problem=Problem(), assets=PAIR)
    found = backtest(strategy, US.between(1991, 2021))
    assert (found.first_year, found.last_year, found.rescaled) == (1994, 2021, True)
    np.testing.assert_allclose(strategy.told, np.arange(28) * 40 / 28, atol=0.5)
    assert found.strategy.success == (found.strategy.final_wealth >= 400_000)


@pytest.mark.parametrize(
    ("ends", "period"),
    [
        ((None, None), (1986, 2025)),
        ((1950, None), (1950, 1989)),
        ((None, 2000), (1961, 2000)),
        ((2010, None), (2010, 2025)),
        ((1930, 2020), (1930, 2020)),
    ],
)
def test_the_period_is_the_plans_unless_told(ends, period):
    found = backtest(Momentum(problem=Problem(), assets=PAIR), None, *ends)
    assert (found.first_year, found.last_year) == period
    assert len(found.strategy.wealth) == period[1] - period[0] + 2


@given(st.integers(1960, 1989), st.sampled_from([30, 40]))
def test_later_years_change_no_earlier_decision(year, horizon):
    strategy = Momentum(problem=Problem(years=horizon), assets=PAIR)
    returns = US.returns.copy()
    returns[US.years >= year, 0] = -0.5
    real, changed = (
        backtest(strategy, history, 1960, 1989).strategy for history in (US, replace(US, returns=returns))
    )
    np.testing.assert_array_equal(real.weights[: year - 1959], changed.weights[: year - 1959])
    assert real.wealth[year - 1960] == changed.wealth[year - 1960]


def test_limits_bind_both_strategies():
    problem = Problem(limits={"stocks": {"assets": ["stocks"], "max": 0.3}})
    found = backtest(Momentum(problem=problem, assets=PAIR), first_year=2000)
    assert found.strategy.weights[:, 0].max() == found.equal_weights.weights[:, 0].max() == pytest.approx(0.3)


def test_dated_cash_flows_are_paid_and_never_rescaled():
    flows = [{"first_year": 1, "last_year": 3, "amount": -40}]
    problem = Problem(years=3, initial_wealth=100, inflation=0, trading_cost=0, cash_flows=flows)
    flat = History(np.zeros((3, 2)), PAIR, [1, 2, 3])
    found = backtest(all_stocks(problem), flat).strategy
    assert (found.wealth.tolist(), found.success) == ([100, 60, 20, 0], False)
    assert np.isnan(found.downside_deviation_ratio)
    with pytest.raises(ValueError, match="needs a period of 3 years, not 2"):
        backtest(all_stocks(problem), flat, first_year=2)


def test_rolling_trains_only_on_earlier_years():
    given_years = []

    def train(problem, history):
        given_years.append(history.years.tolist())
        return equal_weights(problem, history.assets)

    found = list(rolling_backtest(Problem(), train))
    assert [(run.first_year, run.last_year) for run in found] == [
        (year, year + 39) for year in (1948, 1958, 1968, 1978)
    ]
    assert given_years == [list(range(1928, run.first_year)) for run in found]
    with pytest.raises(ValueError, match="first start is 1948, not 1940"):
        rolling_backtest(Problem(), train, starts=[1960, 1940])
    assert len(given_years) == 4


def test_rolling_keeps_to_the_assets_that_a_plan_names():
    problem = Problem(
        market={"model": "lognormal", "assets": PAIR, "means": [0.07, 0.02], "deviations": [0.2, 0]}
    )
    (run,) = rolling_backtest(
        problem, lambda plan, earlier: equal_weights(plan, earlier.assets), starts=[1970]
    )
    assert run.assets == PAIR


def test_the_command_reports_what_python_does(gbwm):
    strategy = all_stocks(Problem())
    strategy.save("stocks.gbwm")
    found = gbwm("backtest", "stocks.gbwm", "--first-year", 2000, "--json").json()
    assert found["strategy"]["wealth"] == backtest(strategy, first_year=2000).strategy.wealth.tolist()
    assert found["rescaled"]
    US.between(1991, 2021).to_frame().to_csv("history.csv")
    text = gbwm("backtest", "stocks.gbwm", "--history", "history.csv").out
    assert f"{backtest(strategy, US.between(1991, 2021)).strategy.final_wealth:,.0f}" in text
    assert "1991 to 2021" in text


def test_the_command_trains_for_each_start(gbwm, tmp_path):
    (tmp_path / "plan.toml").write_text(
        "years = 3\ninitial_wealth = 100\n[[goals]]\nyear = 3\namount = 110\n"
    )
    arguments = ("backtest", "plan.toml", "--rolling", "--first-year", 2020, "--every", 3, "--effort", 0.01)
    runs = gbwm(*arguments, "--json").json()["backtests"]
    assert [(run["first_year"], run["last_year"]) for run in runs] == [(2020, 2022), (2023, 2025)]
    assert runs[0]["strategy"]["weights"] != runs[0]["equal_weights"]["weights"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["other.gbwm"], "built-in history lacks 'bitcoin'"),
        (["frontier.gbwm"], "frontier market"),
        (["stocks.gbwm", "--first-year", 1900], "runs from 1928 to 2025"),
        (["stocks.gbwm", "--first-year", 2000, "--last-year", 1990], "backwards"),
        (["stocks.gbwm", "--history", "absent.csv"], "absent.csv"),
        (["stocks.gbwm", "--rolling", "--first-year", 1930], "first start is 1948"),
        (["stocks.gbwm", "--effort", 2], "--rolling"),
        (["plan.toml"], "--rolling"),
    ],
)
def test_the_command_names_bad_input(gbwm, arguments, message):
    frontier = Problem.built_in("frontier")
    equal_weights(frontier, frontier.market.assets).save("frontier.gbwm")
    equal_weights(Problem(), ["stocks", "bitcoin"]).save("other.gbwm")
    all_stocks(Problem()).save("stocks.gbwm")
    done = gbwm("backtest", *arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
