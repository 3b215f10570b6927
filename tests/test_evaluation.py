from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from gbwm_gym import Problem, Scenarios, evaluate
from gbwm_gym.analysis import intervals
from gbwm_gym.markets import draw
from gbwm_gym.strategies import equal_weights

ONE_FUND = Problem(
    years=10,
    initial_wealth=100,
    goals=[{"year": 10, "amount": 150}],
    market={"model": "frontier", "mu": [0.06], "sigma": [0.15]},
)


def test_measures_match_the_lognormal_closed_forms():
    result = evaluate(equal_weights(ONE_FUND, ["portfolio_0"]), ONE_FUND, draw(ONE_FUND, 100_000))
    wealth = stats.lognorm(0.15 * 10**0.5, scale=100 * np.exp(0.6 - 0.15**2 * 5))
    gross = stats.lognorm(0.15, scale=np.exp(0.06 - 0.15**2 / 2))
    expected = {
        "success_rate": wealth.sf(150),
        "mean_wealth": wealth.mean(),
        "median_wealth": wealth.median(),
        "value_at_risk": wealth.ppf(0.05),
        "conditional_value_at_risk": wealth.expect(ub=wealth.ppf(0.05), conditional=True),
        "shortfall": wealth.expect(lambda w: 150 - w, ub=150),
        "mean_return": gross.mean() - 1,
        "downside_deviation_ratio": (gross.mean() - 1) / gross.expect(lambda g: (1 - g) ** 2, ub=1) ** 0.5,
    }
    for name, truth in expected.items():
        value, low, high = result.measures[name]
        assert abs(value - truth) < high - low < 0.04 * truth, name
    assert result.turnover == result.ruin_rate == 0


def test_intervals_match_other_libraries():
    samples = np.random.default_rng(0).random(30)
    assert intervals.mean(samples)[1:] == pytest.approx(stats.ttest_1samp(samples, 0).confidence_interval())
    for events in (samples < 0.3, samples < 2):
        assert intervals.share(events)[1:] == pytest.approx(
            proportion_confint(events.sum(), 30, method="wilson")
        )


def test_the_tail_s_interval_covers_the_truth():
    rng, truth = np.random.default_rng(0), -stats.norm.pdf(stats.norm.ppf(0.05)) / 0.05
    bounds = np.array([intervals.tail_mean(rng.normal(size=2000), 0.05)[1:] for _ in range(500)])
    assert 0.91 < np.mean((bounds[:, 0] < truth) & (truth < bounds[:, 1])) < 0.98


def test_a_user_s_own_rule_sees_only_the_past_and_keeps_the_limits():
    problem = Problem(
        years=3, initial_wealth=1, trading_cost=0, limits={"cap": {"assets": ["a"], "max": 0.25}}
    )
    scenarios = Scenarios(np.tile([1.0, 0, 0], (2, 5, 1)), ("a", "b", "inflation"), n_past=2)
    seen = []

    def decide(year, wealth, holdings, past):
        seen.append((year, past.shape[1]))
        return SimpleNamespace(weights=np.array([[1.0, 0]] * 2), funded=np.zeros((2, 1), bool))

    assert evaluate(SimpleNamespace(decide=decide), problem, scenarios).mean_wealth == pytest.approx(1.25**3)
    assert seen == [(0, 2), (1, 3), (2, 4)]


def test_shortfall_counts_unfunded_goals_and_unpaid_withdrawals():
    flows = [{"first_year": 2, "last_year": 4, "amount": -40}]
    problem = Problem(years=4, initial_wealth=50, cash_flows=flows, goals=[{"year": 1, "amount": 70}])
    scenarios = Scenarios(np.zeros((2, 4, 2)), ("a", "inflation"))
    assert evaluate(equal_weights(problem, "a"), problem, scenarios).shortfall == pytest.approx(70 + 120 - 50)


def test_a_plan_with_other_choices_is_refused():
    other = ONE_FUND.replace(goals=[*ONE_FUND.goals, {"year": 2, "amount": 1}])
    with pytest.raises(ValueError, match="other goals"):
        evaluate(equal_weights(ONE_FUND, ["portfolio_0"]), other)


@pytest.mark.parametrize(
    ("state", "message"), [({"holdings": [[50, 50]]}, "sum to 1"), ({"past": [[[-20, 3, 2]]]}, "percent")]
)
def test_decide_refuses_other_units(state, message):
    with pytest.raises(ValueError, match=message):
        equal_weights(Problem(), "ab").decide(1, [100], **state)
