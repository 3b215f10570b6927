import numpy as np
import pytest

from gbwm_gym import Problem, Scenarios
from gbwm_gym.markets import draw, scenarios_for
from gbwm_gym.markets.fitted_model import paths_like


def noise(n=200, years=5, series=("a", "b", "inflation")):
    return Scenarios(np.random.default_rng(0).normal(0.03, 0.1, (n, years, len(series))), series)


def test_the_split_is_seeded_disjoint_and_stratified():
    scenarios = noise(2000)
    split = scenarios.split(1)
    assert [len(part) for part in split] == [1400, 300, 300]
    assert sorted(np.concatenate([part.ids for part in split])) == list(scenarios.ids)
    assert (split.test.ids == scenarios.split(1).test.ids).all()
    assert (split.test.ids != scenarios.split(2).test.ids).any()
    totals = [part.returns[..., :2].mean(axis=(1, 2)) for part in (scenarios, split.test)]
    assert abs(totals[0].mean() - totals[1].mean()) < 0.25 * totals[0].std() / np.sqrt(300)


def test_shuffling_keeps_each_year_and_removes_dependence():
    scenarios = Scenarios(np.repeat(noise(2000, 1).returns, 2, axis=1), ("a", "b", "inflation"))
    shuffled = scenarios.shuffled().returns
    assert (np.sort(shuffled, axis=0) == np.sort(scenarios.returns, axis=0)).all()
    assert abs(np.corrcoef(shuffled[:, 0, 0], shuffled[:, 1, 0])[0, 1]) < 0.07


def test_a_lognormal_market_has_the_stated_moments():
    market = {
        "model": "lognormal",
        "assets": ["a", "b"],
        "means": [0.08, 0.02],
        "deviations": [0.3, 0.05],
        "correlations": [[1, -0.4], [-0.4, 1]],
    }
    returns = draw(Problem(market=market), 10_000).returns.reshape(-1, 2)
    assert returns.mean(0) == pytest.approx([0.08, 0.02], abs=0.002)
    assert returns.std(0) == pytest.approx([0.3, 0.05], rel=0.01)
    assert np.corrcoef(returns.T)[0, 1] == pytest.approx(-0.4, abs=0.005)


@pytest.mark.parametrize(
    ("plan", "scenarios", "message"),
    [
        ({"years": 6}, noise(), "needs 6 years, and the scenarios have 5"),
        ({"years": 5}, noise(series=("a", "b")), "no inflation series"),
        (
            {"years": 5, "limits": {"x": {"assets": ["c"], "max": 0.5}}},
            noise(),
            "limit 'x' names the asset 'c'",
        ),
        ({"years": 5, "initial_weights": {"c": 1}}, noise(), "initial_weights names the asset 'c'"),
        ({"years": 5}, noise(10), "too few to split"),
    ],
)
def test_scenarios_that_do_not_fit_the_plan_are_refused(plan, scenarios, message):
    with pytest.raises(ValueError, match=message):
        scenarios_for(Problem(**plan), scenarios).split()


@pytest.mark.parametrize(("value", "message"), [(np.nan, "nan"), (-1.2, "below -100%")])
def test_bad_values_are_placed(value, message):
    returns = np.zeros((4, 3, 2))
    returns[2, 1, 0] = value
    with pytest.raises(ValueError, match=f"scenario 3, year 1, a: .*{message}"):
        Scenarios(returns, ("a", "inflation"), n_past=1)


def test_a_stated_inflation_replaces_the_series():
    assert (scenarios_for(Problem(years=5, inflation=0), noise()).returns[..., -1] == 0).all()


def test_a_market_past_the_limits_is_refused_before_it_is_drawn():
    with pytest.raises(ValueError, match="too many values"):
        draw(Problem(years=200), 1_900_000)


def test_extra_paths_keep_the_dependence_and_their_surprises_cannot_be_foreseen():
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.1, (4000, 8, 1))
    for year in range(1, 8):
        logs[:, year] += 0.6 * logs[:, year - 1]
    paths, surprises = paths_like(Scenarios(np.expm1(logs), ("a",)), 20_000, rng)
    drawn = np.log1p(paths.returns[..., 0])
    assert np.polyfit(drawn[:, 6], drawn[:, 7], 1)[0] == pytest.approx(0.6, abs=0.04)
    assert abs(np.corrcoef(drawn[:, 6], surprises[:, 7, 0])[0, 1]) < 0.03
    assert abs(surprises.mean()) < 1e-3


def test_resampled_years_are_told_from_rounded_returns():
    rng = np.random.default_rng(0)
    history = rng.normal(0.05, 0.2, 60)
    for n in (20, 2000):
        assert Scenarios(rng.choice(history, (n, 10, 1)), ("a",)).repeats_years
    for decimals in (2, 3, 6):
        assert not Scenarios(rng.normal(0.05, 0.07, (2000, 10, 1)).round(decimals), ("a",)).repeats_years


def test_extra_paths_of_noise_have_nothing_to_predict():
    rng = np.random.default_rng(0)
    paths, surprises = paths_like(
        Scenarios(rng.normal(0, 0.1, (100, 8, 20)), tuple("abcdefghijklmnopqrst")), 5000, rng
    )
    foreseen = np.log1p(paths.returns[:, -1]) - np.log1p(surprises[:, -1])
    assert foreseen.std(axis=0).mean() < 0.008  # least squares would give 0.1 * (60 / 800) ** 0.5 = 0.027
