import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.suites.files import real_file_errors
from gbwm_gym import Problem, Scenarios
from gbwm_gym.markets import scenarios_for

RNG = np.random.default_rng(0)
MARKET = Scenarios(RNG.normal([0.07, 0.02], [0.17, 0.01], (12, 10, 2)), ("US Equity", "inflation"), n_past=2)
MONTHS = RNG.normal(0.006, 0.04, (12, 36))
LEVELS = 100 * np.cumprod(np.hstack([np.ones((12, 1)), 1 + MONTHS]), axis=1)
YEARS = LEVELS[:, 12::12] / LEVELS[:, :-1:12] - 1


@pytest.fixture
def csv(tmp_path):
    def write(frame, name="file", **options):
        pd.DataFrame(frame).to_csv(path := tmp_path / f"{name}.csv", **{"index": False} | options)
        return path

    return write


def long_table(numbers, clock, times):
    scenarios = np.repeat(np.arange(len(numbers)), len(times))
    return pd.DataFrame({"Trial": scenarios, clock: np.tile(times, len(numbers)), "fund": numbers.ravel()})


def test_real_files_give_their_right_values(shared):
    errors = real_file_errors(shared / "real-files")
    assert len(errors) == 31 and max(errors) < 1e-6


@given(st.integers(0, 99), st.integers(0, 3), st.sampled_from(["csv", "parquet"]), st.booleans())
def test_long_tables_come_back_whatever_the_order(tmp_path_factory, seed, n_past, kind, named):
    ids = np.array([f"s{number}" for number in range(1, 13)]) if named else np.arange(5, 17)
    market = Scenarios(MARKET.returns, MARKET.series, n_past, ids)
    frame = market.to_frame().sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    getattr(frame, f"to_{kind}")(path := tmp_path_factory.mktemp("long") / f"file.{kind}")
    read = Scenarios.read(path)
    assert (read.digest, list(read.ids), read.series) == (market.digest, list(ids), market.series)


def test_a_volatile_assets_quarters_are_not_taken_for_years(csv):
    quarters = np.random.default_rng(0).normal(0.022, 0.13, (50, 40))
    with pytest.raises(ValueError, match="--steps-per-year"):
        Scenarios.read({"emerging": csv(quarters, header=False)})


@pytest.mark.parametrize("others", [["10Y Yield"], ["Cap Price", "Cap Income"]])
def test_yields_and_parts_of_returns_are_not_taken_for_assets(csv, others):
    path = csv(MARKET.to_frame().assign(**dict.fromkeys(others, 0.03)))
    with pytest.raises(ValueError, match=f"'{others[0]}' is not an asset's total return.*--column"):
        Scenarios.read(path)
    np.testing.assert_allclose(Scenarios.read(path, columns={"sum": others}).returns, 0.03 * len(others))


@pytest.mark.parametrize("header", ["Inflation (%)", "inflation_rate"])
def test_inflation_by_a_longer_name_is_no_asset(csv, header):
    assert (
        Scenarios.read(csv(MARKET.to_frame().rename(columns={"inflation": header}))).digest == MARKET.digest
    )


def test_percent_is_recognised_and_letter_case_does_not_matter(csv):
    frame = MARKET.to_frame()
    frame[list(MARKET.series)] *= 100
    read = Scenarios.read(
        csv(frame.rename(columns=str.upper).assign(Remarks="checked"), sep=";", decimal=",")
    )
    np.testing.assert_allclose(read.returns, MARKET.returns)
    plan = Problem(years=5, limits={"cap": {"assets": ["US Equity"], "min": 0.1}})
    assert scenarios_for(plan, read).series == MARKET.series


def test_mixed_units_are_refused_until_stated(csv):
    frame = MARKET.to_frame()
    frame["inflation"] *= 100
    with pytest.raises(ValueError, match=r"inflation is typically.*--values"):
        Scenarios.read(csv(frame))
    np.testing.assert_allclose(Scenarios.read(csv(frame), {"Inflation": "percent"}).returns, MARKET.returns)


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (long_table(MONTHS, "Month", np.arange(1, 37)), {}),
        (long_table(MONTHS, "month", np.arange(36)), {}),
        (long_table(100 * MONTHS, "Time", np.arange(1, 37) / 12), {}),
        (long_table(LEVELS, "year", (np.arange(37) / 12).round(3)), {}),
        (long_table(LEVELS[:, ::3], "quarter", np.arange(13)), {}),
        (long_table(LEVELS[:, ::12], "month", [0, 12, 24, 36]), {}),
        (long_table(LEVELS, "Timestep", np.arange(37)), {"steps_per_year": 12}),
        (long_table(1 + MONTHS, "month", np.arange(1, 37)), {"values": "factors"}),
        (long_table(np.hstack([0 * YEARS[:, :1], MONTHS]), "TIME", np.arange(37)), {"steps_per_year": 12}),
        (long_table(np.hstack([np.nan * YEARS[:, :1], YEARS]), "Projection.year", np.arange(4)), {}),
        (long_table(YEARS, "year", [2031, 2032, 2033]), {}),
        (long_table(MONTHS, "date", pd.date_range("2031-01-31", periods=36, freq="ME")), {}),
        (long_table(MONTHS, "month", np.arange(36) % 12 + 1).assign(year=np.arange(432) % 36 // 12 + 1), {}),
        (
            long_table(MONTHS - 0.001, "month", np.arange(1, 37)).assign(income=0.001, spot=0.03),
            {"columns": {"equity": ["fund", "Income"]}},
        ),
    ],
)
def test_long_layouts_compound_to_years(csv, frame, options):
    read = Scenarios.read(csv(frame), **options)
    assert read.n_past == 0
    np.testing.assert_allclose(read.returns, YEARS[..., None])


@pytest.mark.parametrize(
    ("frame", "saving", "options"),
    [
        (LEVELS, {"header": False}, {"steps_per_year": 12}),
        (LEVELS.T, {"header": False}, {"steps_per_year": 12}),
        (MONTHS, {"index": True}, {"steps_per_year": 12}),
        (MONTHS, {"index": True, "header": False, "sep": ";", "decimal": ","}, {"steps_per_year": 12}),
        (MONTHS.T, {"header": False}, {"steps_per_year": 12, "transposed": True}),
        (pd.DataFrame(100 * MONTHS, columns=range(1, 37)).add_prefix("Month "), {}, {}),
        (pd.DataFrame(MONTHS).add_prefix("m")[::-1], {"index": True, "index_label": "Scenario"}, {}),
        (pd.DataFrame(LEVELS.T).add_prefix("Scenario "), {"index": True, "index_label": "month"}, {}),
        (pd.DataFrame(MONTHS, columns=pd.date_range("2031-01-31", periods=36, freq="ME")), {}, {}),
        (pd.DataFrame(YEARS, columns=[2031, 2032, 2033]), {}, {}),
        (pd.DataFrame(YEARS).map(lambda value: f"{value:.12%}"), {"header": False}, {"steps_per_year": 1}),
        (long_table(MONTHS, "month", np.arange(1, 37)), {}, {}),
    ],
)
def test_wide_layouts_compound_to_years(csv, frame, saving, options):
    path = csv(frame, **saving)
    path.write_text(f"Equity scenarios, run 7\n\n{path.read_text()}")
    np.testing.assert_allclose(Scenarios.read({"equity": path}, **options).returns, YEARS[..., None])


def test_sheets_stacked_rows_arrays_and_wide_parquet(csv, tmp_path):
    equity, inflation = MARKET.future[..., 0], MARKET.future[..., 1]
    with pd.ExcelWriter(book := tmp_path / "set.xlsx") as writer:
        for name, numbers in {"State": LEVELS, "Equity": equity, "Prices": inflation}.items():
            pd.DataFrame(numbers).to_excel(writer, sheet_name=name, header=False, index=False)
    stacked = tmp_path / "stacked.csv"
    stacked.write_text("".join(csv(part, header=False).read_text() for part in (LEVELS, equity, inflation)))
    np.save(tmp_path / "both.npy", MARKET.future)
    np.savez(tmp_path / "both.npz", equity=equity, inflation=inflation)
    pd.DataFrame(equity).to_parquet(tmp_path / "equity.parquet")
    for read in (
        Scenarios.read(book, sheet={"Inflation": "Prices", "equity": "Equity"}),
        Scenarios.read(stacked, rows={"equity": (13, 24), "inflation": (25, 36)}),
        Scenarios.read(tmp_path / "both.npy", series=["equity", "inflation"]),
        Scenarios.read(tmp_path / "both.npz"),
        Scenarios.read({"equity": tmp_path / "equity.parquet", "inflation": inflation}),
    ):
        assert read.series == ("equity", "inflation")
        np.testing.assert_allclose(read.returns, MARKET.future)


def test_labelled_files_are_matched_by_scenario(csv):
    frame = pd.DataFrame(YEARS, [f"path {number}" for number in range(12)], ["Y1", "Y2", "Y3"])
    files = {"a": csv(frame, "a", index=True), "b": csv(frame[::-1], "b", index=True)}
    np.testing.assert_allclose(Scenarios.read(files).returns, np.dstack([YEARS, YEARS]))
    with pytest.raises(ValueError, match=r"a.csv has 12 scenarios.*b.csv has 11"):
        Scenarios.read(files | {"b": csv(frame[1:], "b", index=True)})


@pytest.mark.parametrize(
    ("numbers", "options", "message"),
    [
        (MONTHS, {}, "steps_per_year"),
        (100 * MONTHS, {}, "steps_per_year"),
        (LEVELS, {}, "steps_per_year"),
        (LEVELS[:, ::3], {}, "steps_per_year"),
        (1 + MONTHS, {"steps_per_year": 12}, "--values"),
        (0.2 + MONTHS, {"steps_per_year": 12}, "--values"),  # cash in percent
        (LEVELS[:, 1:], {"steps_per_year": 12}, "35 steps do not make whole years"),
        (LEVELS, {"steps_per_year": 12, "values": "returns"}, "would more than double"),
        (MONTHS, {"steps_per_year": 12, "values": "levels"}, "a level must be above zero"),
        (100 * YEARS, {"steps_per_year": 1, "values": "returns"}, "below -100%.*percent"),
        (np.where(MONTHS > 0.1, -99.99, 100 * MONTHS), {"steps_per_year": 12}, "-99.99 is a.* missing value"),
        (MONTHS, {"steps_per_year": 0}, "whole number"),
        (MONTHS, {"values": "prices"}, "values must be"),
    ],
)
def test_doubt_is_refused_with_the_option_that_settles_it(csv, numbers, options, message):
    for source in (csv(numbers, header=False), numbers):
        with pytest.raises(ValueError, match=message):
            Scenarios.read({"equity": source}, **options)


def with_value(value):
    return lambda frame: frame.assign(**{"US Equity": frame["US Equity"].mask(frame.index == 14, value)})


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (with_value(np.nan), "scenario 2, year 3, US Equity: the value is missing"),
        (with_value(-1.5), "scenario 2, year 3, US Equity: -1.5 is a return below -100%"),
        (with_value(9999), "scenario 2, year 3, US Equity: 9999 is too large"),
        (lambda frame: frame.drop(14), "scenario 2: year 3 is missing"),
        (lambda frame: pd.concat([frame, frame[14:15]]), "scenario 2, year 3: this year is repeated"),
        (lambda frame: frame[frame.year != 4], "year 4 is missing"),
        (lambda frame: frame[frame.year > 1], "year 1 is missing"),
        (lambda frame: frame.drop(columns="year"), "no column 'year'"),
        (lambda frame: frame[["scenario", "year"]], "no series"),
        (
            lambda frame: frame.assign(scenario=frame.scenario.mask(frame.index == 3)),
            "scenario: the value is",
        ),
        (lambda _: long_table(np.tile(MONTHS, 10), "year", np.arange(1, 361)), "steps_per_year"),
    ],
)
def test_bad_long_tables_name_the_cause_and_the_place(tmp_path, kind, spoil, message):
    getattr(spoil(MARKET.to_frame()), f"to_{kind}")(path := tmp_path / f"bad.{kind}", index=False)
    with pytest.raises(ValueError, match=f"bad.{kind}.*{message}"):
        Scenarios.read(path)


def test_prices_cannot_fall_to_nothing(csv):
    frame = MARKET.to_frame()
    frame.loc[14, "inflation"] = -1
    with pytest.raises(ValueError, match="scenario 2, year 3, inflation"):
        Scenarios.read(csv(frame))


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="plain numbers"):
        Scenarios.read(tmp_path / "objects.npy")


def test_convert_shows_and_writes_what_it_read(gbwm, csv):
    path = csv(LEVELS, header=False)
    shown = gbwm("convert", f"equity={path}", "--steps-per-year", 12, "--out", "long.csv", "--json").json()
    assert (shown["scenarios"], shown["years"]) == (12, 3)
    assert shown["series"]["equity"]["deviation"] == pytest.approx(YEARS.std())
    np.testing.assert_allclose(pd.read_csv("long.csv").equity, YEARS.ravel())
    assert f"{YEARS.mean():.2%}" in gbwm("convert", "long.csv").out
    with pytest.raises(ValueError, match="state a rate"):
        scenarios_for(Problem(years=3), Scenarios.read("long.csv"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "--out", "kept.csv"], "absent.csv: No such file"),
        (["equity=file.csv", "--out", "kept.csv"], "--steps-per-year"),
        (["file.csv", "--out", "kept.csv"], "NAME=PATH"),
        (["kept.csv", "--out", "kept.csv"], "also uses it"),
        (["a=file.csv", "a=file.csv"], "twice"),
        (["file.csv", "--out", "out.xlsx"], ".csv or .parquet"),
    ],
)
def test_convert_refuses_without_touching_the_output(gbwm, csv, arguments, message):
    csv(MONTHS, header=False)
    before = (kept := csv(MARKET.to_frame(), "kept")).read_bytes()
    done = gbwm("convert", *arguments)
    assert (done.status, kept.read_bytes()) == (2, before)
    assert message in done.err


def test_low_inflation_in_percent_beside_fractions_is_not_read_as_forty_percent(tmp_path):
    returns = np.random.default_rng(0).normal([0.05, 0.4], [0.15, 0.05], (30, 5, 2))
    Scenarios(returns, ("stocks", "inflation")).to_frame().to_csv(tmp_path / "mixed.csv", index=False)
    with pytest.raises(ValueError, match="units are in doubt"):
        Scenarios.read(tmp_path / "mixed.csv")
    read = Scenarios.read(tmp_path / "mixed.csv", values={"inflation": "percent"})
    assert read.returns == pytest.approx(returns / [1, 100])
