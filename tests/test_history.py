from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gbwm_gym import History, Problem, Scenarios, evaluate
from gbwm_gym.markets import draw
from gbwm_gym.markets.resampling import block_bootstrap, fit_var, var_scenarios

DATES = pd.date_range("1999-10-31", "2003-02-28", freq="ME")
MONTHS = pd.Series(np.random.default_rng(0).normal(0.006, 0.04, len(DATES)), DATES, name="fund")
PRICES = 100 * (1 + MONTHS).cumprod()
RIGHT = [PRICES[f"{year}-12-31"] / PRICES[f"{year - 1}-12-31"] - 1 for year in (2000, 2001, 2002)]
PLAN = Problem(years=8, inflation=0, goals=[{"year": 8, "amount": 180_000}])


@pytest.fixture
def csv(tmp_path):
    def write(frame, name="file", **options):
        frame.to_csv(path := tmp_path / f"{name}.csv", **{"index_label": "Date"} | options)
        return path

    return write


def noise(seed, n_years=35, n_series=4):
    logs = np.random.default_rng(seed).normal(0.05, 0.16, (n_years, n_series))
    return History(np.expm1(logs), tuple("abcdefgh"[:n_series]), 1990 + np.arange(n_years))


def forecast_skill(train, test):
    """The share of variance that a VAR(1), fitted to one set of scenarios, explains in the other."""

    def pairs(scenarios):
        values = scenarios.returns - train.returns.mean(axis=(0, 1))
        return values[:, :-1].reshape(-1, values.shape[2]), values[:, 1:].reshape(-1, values.shape[2])

    before, after = pairs(test)
    return 1 - np.var(after - before @ np.linalg.lstsq(*pairs(train))[0]) / np.var(after)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "01/%m/%Y", "%m/01/%Y", "%Y%m", "%b-%y", "%d %B %Y", "%YM%m"],
)
@pytest.mark.parametrize("column", [MONTHS, 100 * MONTHS, PRICES[::-1]], ids=["returns", "percent", "levels"])
def test_months_compound_to_full_years(csv, column, spelling):
    history = History.read(csv(column, date_format=spelling))
    assert list(history.years) == [2000, 2001, 2002]
    np.testing.assert_allclose(history.returns[:, 0], RIGHT)


def test_other_frequencies_and_layouts(csv, tmp_path):
    daily = PRICES.resample("B").last().reindex(pd.bdate_range("1999-11-01", "2003-02-28")).ffill()
    quarters = PRICES.resample("QE").last().to_period("Q")
    split = pd.DataFrame({"Year": DATES.year, "Month": DATES.strftime("%b"), "fund": MONTHS})
    MONTHS.to_frame().to_excel(tmp_path / "book.xlsx")
    MONTHS.to_frame().rename_axis("date").to_parquet(tmp_path / "file.parquet")
    for path in (
        csv(daily.mask(daily.index == "2001-07-04"), "daily", na_rep="."),
        csv(daily.pct_change(), "changes"),
        csv(quarters, "quarters"),
        csv(split, "split", index=False),
        tmp_path / "book.xlsx",
        tmp_path / "file.parquet",
    ):
        np.testing.assert_allclose(History.read(path).returns[:, 0], RIGHT, err_msg=path.name)


def test_a_files_own_years_win_and_columns_are_summed(csv):
    path = csv((100 * MONTHS).to_frame("Mkt-RF").assign(RF=0.0), date_format="%Y%m")
    path.write_text(f"{path.read_text()}\n Annual\n,Mkt-RF,RF\n2001,-10.00,3.00\n")
    history = History.read(path, {"market": ["Mkt-RF", "RF"]})
    np.testing.assert_allclose(history.to_frame()["market"], [RIGHT[0], -0.07, RIGHT[2]])
    with pytest.raises(ValueError, match=r"'Mkt-RF' is not an asset's total return.*--column"):
        History.read(path)


def test_a_part_of_a_year_is_not_a_year(csv):
    ends = pd.concat([PRICES[DATES.month == 12], PRICES[-1:]]).rename("2040")
    assert list(History.read(csv(ends)).years) == [2000, 2001, 2002]
    with pytest.raises(ValueError, match="as percent, fund would more than double"):
        History.read(csv(PRICES), values="percent")


def test_days_and_months_in_doubt_are_refused(tmp_path):
    (path := tmp_path / "file.csv").write_text("date,fund\n01/06/2000,0.1\n01/06/2001,-0.2\n01/06/2002,0.3\n")
    with pytest.raises(ValueError, match="day_first"):
        History.read(path)
    assert list(History.read(path, day_first=True).returns[:, 0]) == [0.1, -0.2, 0.3]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ((100 * MONTHS).mask(DATES == "2001-05-31", -99.99), "row 21, fund: a value of 2001 is missing"),
        (MONTHS.drop("2001-05-31"), "the year 2001 is missing"),
        (pd.concat([MONTHS, MONTHS[5:6]]), "2000-03-31 is repeated from row 7"),
        (MONTHS.mask(DATES == "2001-05-31", -1.2), "row 21, fund: -1.2 is a return below -100%"),
        (MONTHS.rename(lambda day: f"{day:%F}".replace("2001-05", "2001-15")), "'2001-15-31' is not a year"),
        (MONTHS[:9], "no full calendar year"),
        (PRICES / 100, "--values"),
        (pd.DataFrame({"fund": 100 * MONTHS, "price": PRICES / 10}), "--values"),
        (pd.DataFrame({"fund": 100 * MONTHS, "inflation": MONTHS / 10}), "--values"),
        (pd.DataFrame({"Open": PRICES, "Close": PRICES}), "'Open' is not an asset's total return"),
        (PRICES.rename("Close"), "'Close' is not an asset's total return"),
        (pd.DataFrame({"Jan": 0.01, "Feb": 0.02}, [2000, 2001]), "a column for each month"),
        (pd.Series([0.1, 0.2, 0.1, 0.3], [2000, 2001, 2003, 2004], name="fund"), "the year 2002 is missing"),
    ],
)
def test_bad_histories_name_the_cause_and_the_place(csv, frame, message):
    with pytest.raises(ValueError, match=message):
        History.read(csv(frame))


PAIR = pd.DataFrame({"fund": MONTHS, "other": MONTHS})
YEARLY = pd.DataFrame({"fund": RIGHT, "other": RIGHT}, [2000, 2001, 2002])


@pytest.mark.parametrize(
    ("frame", "option"),
    [
        (MONTHS.mask(DATES == "2000-04-30"), "first_year"),
        (MONTHS.drop("2000-04-30"), "first_year"),
        (PRICES.mask(DATES == "1999-12-31"), "first_year"),
        (MONTHS[:-2].mask(DATES[:-2] == "2002-12-31", -99.99), "last_year"),
        (MONTHS.drop("2002-04-30"), "last_year"),
        (YEARLY.assign(other=[np.nan, *RIGHT[1:]]), "first_year"),
        (YEARLY.assign(other=[*RIGHT[:2], np.nan]), "last_year"),
    ],
)
def test_a_gap_in_the_first_or_last_year_is_refused_until_that_year_is_left_out(csv, gbwm, frame, option):
    with pytest.raises(ValueError, match=rf"missing.*set {option} \(.*\) to 2001"):
        History.read(path := csv(frame))
    right = RIGHT[1:] if option == "first_year" else RIGHT[:2]
    np.testing.assert_allclose(History.read(path, **{option: 2001}).returns[:, 0], right)
    assert gbwm("history", path, f"--{option.replace('_', '-')}", 2001).status == 0


def test_a_series_may_start_years_late_and_returns_may_start_with_an_empty_row(csv):
    late = PAIR.assign(other=MONTHS.mask(DATES < "2001-06"))
    np.testing.assert_allclose(History.read(csv(late)).returns, [[RIGHT[2]] * 2])
    changes = PRICES[DATES.month == 12].pct_change()
    np.testing.assert_allclose(History.read(csv(changes)).returns[:, 0], RIGHT)


def test_the_built_in_history_is_the_published_one(shared):
    published = pd.read_csv(shared / "data" / "us_long_annual.csv", index_col="year")
    pd.testing.assert_frame_equal(History.built_in().to_frame(), published.drop(columns="real_estate"))


def test_histories_join_by_year():
    whole = History.built_in()
    joined = whole.select(["inflation"]).between(1950, 2000).join(whole.select(["gold"]).between(1990))
    pd.testing.assert_frame_equal(joined.to_frame(), whole.to_frame().loc[1990:2000, ["gold", "inflation"]])
    with pytest.raises(ValueError, match="appears twice"):
        whole.join(whole)
    with pytest.raises(ValueError, match="share no year"):
        whole.between(1990).join(whole.between(None, 1950))


def test_the_bootstrap_draws_runs_of_whole_years_evenly():
    history = noise(0, n_years=20)
    scenarios = block_bootstrap(history, 2000, 17, block_years=4)
    positions = np.abs(scenarios.returns[..., :1] - history.returns[:, 0]).argmin(axis=2)
    np.testing.assert_array_equal(scenarios.returns, history.returns[positions])
    np.testing.assert_allclose(np.bincount(positions.ravel()) / positions.size, 1 / 20, rtol=0.1)
    np.testing.assert_allclose((np.diff(positions) % 20 == 1).mean(axis=0), 3 / 4 + 1 / 4 / 20, atol=0.04)
    assert scenarios.repeats_years and (scenarios.n_years, scenarios.n_past) == (17, 3)


@pytest.mark.parametrize("method", ["bootstrap", "var"])
def test_scenarios_keep_the_risks_and_take_the_expected_returns(method):
    history = History.built_in()
    plan = Problem(market={"model": "history", "method": method, "expected_returns": {"stocks": 0.06}})
    years = draw(plan, 4000).future.reshape(-1, 6)
    np.testing.assert_allclose(years.mean(axis=0), [0.06, *history.returns.mean(axis=0)[1:]], atol=0.002)
    np.testing.assert_allclose(years.std(axis=0), history.returns.std(axis=0), rtol=0.15)
    assert np.corrcoef(years.T)[1, 2] == pytest.approx(np.corrcoef(history.returns.T)[1, 2], abs=0.08)
    assert draw(plan, 30, seed=1).digest == draw(plan, 30, seed=1).digest != draw(plan, 30, seed=2).digest


def test_the_var_keeps_true_effects_and_no_others():
    from statsmodels.tsa.ar_model import AutoReg

    logs = np.log1p(noise(1, n_years=300, n_series=3).returns)
    for year in range(1, 300):
        logs[year, :2] += np.array([0.7, -0.5]) * logs[year - 1, 0]
    history = History(np.expm1(logs), ("a", "b", "c"), np.arange(300))
    effects = fit_var(history).effects
    np.testing.assert_allclose(effects[:, 0], [0.7, -0.5, 0], atol=0.12)
    assert np.count_nonzero(effects) == 2
    assert effects[0, 0] == pytest.approx(AutoReg(logs[:, 0], 1).fit().params[1])
    for resample in (var_scenarios, block_bootstrap):
        assert forecast_skill(*resample(history, 500, 20).split()[::2]) > 0.1


def test_noise_gives_nothing_to_forecast():
    assert sum(fit_var(noise(seed)).effects.any() for seed in range(100)) <= 2
    history = noise(0)
    train, _, test = (scenarios := var_scenarios(history, 2000, 20)).split()
    assert forecast_skill(train, test) < 0.002 and not scenarios.repeats_years
    # The trap is real: runs of reused years can be forecast, and that ends once they are shuffled.
    assert forecast_skill(*block_bootstrap(history, 2000, 20).split()[::2]) < 0.002
    train, _, test = block_bootstrap(history, 2000, 20, block_years=5).split()
    assert forecast_skill(train, test) > 0.03 and forecast_skill(train.shuffled(), test) < 0.002


def trained_on(scenarios):
    from sb3_extensions import Settings, train

    return train(
        PLAN, scenarios, seed=0, settings=Settings(effort=0.1, critic=False, baselines=False)
    ).strategy


@pytest.mark.parametrize("resample", [block_bootstrap, var_scenarios])
def test_training_on_a_history_of_noise_reports_no_skill(resample):
    history = noise(3, n_years=25)  # its chance patterns are worth 5 points when runs of years are kept
    strategy, test = trained_on(resample(history, 3000, 8)), resample(history, 20_000, 8, seed=1)
    reported, blind = (evaluate(strategy, PLAN, part).success_rate for part in (test, test.shuffled()))
    assert 0.2 < blind < 0.9
    assert abs(reported - blind) < 3 * np.sqrt(2 * 0.25 / len(test))


def test_runs_of_reused_years_are_not_learnt_by_heart():
    strategy = trained_on(scenarios := block_bootstrap(noise(3, n_years=25), 3000, 8, block_years=5))
    state = {"year": 4, "wealth": np.full(50, 120_000.0), "holdings": np.full((50, 4), 0.25)}
    assert (
        np.ptp(strategy.decide(**state, past=scenarios.with_inflation(0).past(4)[:50]).weights, axis=0).max()
        < 1e-6
    )


def test_bad_requests_are_refused():
    for request, message in (
        (lambda: block_bootstrap(noise(0), 10, 5, {"aa": 0.05}), "did you mean 'a'"),
        (lambda: block_bootstrap(noise(0), 10, 5, {"a": 6}), "must be a fraction"),
        (lambda: block_bootstrap(noise(0), 10, 5, block_years=30), "block_years"),
        (lambda: block_bootstrap(noise(0), 10**7, 5), "too many scenarios"),
        (lambda: block_bootstrap(noise(0, n_years=6), 10, 5), "too short"),
        (lambda: var_scenarios(noise(0, n_years=11, n_series=8), 10, 5), "needs 13 years"),
    ):
        with pytest.raises(ValueError, match=message):
            request()


def test_from_dated_files_to_scenarios_by_command(gbwm, csv):
    whole = History.built_in().to_frame()
    returns = csv(100 * whole.loc[:2000, ["stocks", "gold"]], "returns")
    prices = csv(100 * (1 + whole.loc[1949:, "inflation"]).cumprod().rename("CPI"), "prices")
    done = gbwm(
        "history", returns, f"inflation={prices}", "--column", "equity=stocks", "--out", "h.csv", "--json"
    )
    assert (done.json()["first_year"], done.json()["last_year"]) == (1950, 2000)
    np.testing.assert_allclose(
        History.read("h.csv").returns, whole.loc[1950:2000, ["stocks", "inflation"]], atol=1e-12
    )
    options = ["--count", 1000, "--years", 20, "--expect", "equity=0.05", "--json"]
    first, second = (gbwm("generate", "--history", "h.csv", *options).json() for _ in range(2))
    assert (first["out"], second["out"]) == ("scenarios.parquet", "scenarios-2.parquet")
    assert Scenarios.read(first["out"]).future[..., 0].mean() == pytest.approx(0.05, abs=0.005)
    assert "need a history" in gbwm("generate", "--expect", "equity=0.05").err
    assert "less than 1" in gbwm("generate", "--method", "var", "--expect", "stocks=6").err


def test_generate_follows_the_plan(gbwm):
    plan = 'years = 5\ninitial_wealth = 1\n[[goals]]\nyear = 5\namount = 2\n[market]\nmodel = "history"\n'
    Path("plan.toml").write_text(plan)
    assert gbwm("generate", "plan.toml", "--count", 40, "--seed", 3, "--out", "out.csv").status == 0
    assert Scenarios.read("out.csv").digest == draw(Problem.load("plan.toml"), 40, 3).digest
