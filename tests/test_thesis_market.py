import numpy as np
import pytest

from benchmarks import calibrate_market, yardstick
from gbwm_gym import Problem
from gbwm_gym.forecasts import fit_forecaster, forecast_error
from gbwm_gym.markets import draw, thesis_market


@pytest.fixture(scope="module")
def market():
    return draw(Problem(), 15_000)


def test_it_has_the_moments_of_table_2(market):
    years = market.future[:, [0, 19, 39]]
    mean, deviation = yardstick.MEAN_PERCENT / 100, yardstick.DEVIATION_PERCENT / 100
    assert market.series == tuple(yardstick.SERIES)
    assert (np.abs(years.mean(0) - mean) <= 4 * deviation / np.sqrt(len(market)) + 1e-12).all()
    np.testing.assert_allclose(years.std(0), deviation, rtol=0.03, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "table_7"), [("random_walk", 0.206), ("ar1", 0.141), ("ar3", 0.141), ("var3", 0.135)]
)
def test_it_has_the_forecast_errors_of_table_7(market, name, table_7):
    assert forecast_error(fit_forecaster(name, market), market) == pytest.approx(table_7, rel=0.02)


def test_its_draws_have_the_models_autocorrelations(market):
    logs = np.log1p(market.future[:, 2:])
    logs = (logs - logs.mean(0)) / logs.std(0)
    expected = calibrate_market.autocorrelations(thesis_market.LOADINGS, thesis_market.CORRELATIONS)
    for lag in range(4):
        later, earlier = logs[:, lag:].reshape(-1, 8), logs[:, : 38 - lag].reshape(-1, 8)
        np.testing.assert_allclose(later.T @ earlier / len(later), expected[lag], atol=0.015)


def test_its_parameters_are_those_that_the_history_gives(shared):
    returns = np.loadtxt(shared / "data" / "history_annual.csv", delimiter=",", skiprows=1)[:, 1:]
    np.testing.assert_allclose(thesis_market.CORRELATIONS, np.corrcoef(np.log1p(returns).T), atol=0.005)
    np.testing.assert_allclose(thesis_market.LOADINGS, calibrate_market.calibrate(returns)[1], atol=0.02)


@pytest.mark.parametrize("years", [1, 200])
def test_any_horizon_is_drawn_and_the_seed_decides(years):
    first, again, other = (draw(Problem(years=years), 3, seed) for seed in (1, 1, 2))
    assert (first.n_past, first.n_years) == (6, years)
    assert first.digest == again.digest != other.digest
