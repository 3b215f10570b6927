"""Forecasters, the built-in market, the hindsight expert, Shapley values and the backtest."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from math import comb

import numpy as np
from scipy.optimize import linprog

from benchmarks.calibrate_market import TABLE_7
from benchmarks.harness import SCRATCH, Result, gbwm, python, seconds, yardstick_scenarios
from gbwm_gym import Problem, Scenarios
from gbwm_gym.analysis.backtest import backtest
from gbwm_gym.analysis.shapley import shapley_values
from gbwm_gym.arrays import softmax
from gbwm_gym.forecasts import fit_forecaster, forecast_error, forecasts_along
from gbwm_gym.markets import draw
from gbwm_gym.markets.thesis_market import SERIES
from gbwm_gym.network import Network
from gbwm_gym.problem.limits import Limit, limit_arrays
from gbwm_gym.strategies import equal_weights
from sb3_extensions.expert import hindsight_weights

ASSETS = SERIES[:-1]
MANDATE = Problem.built_in("thesis-limits").limits
NESTED = MANDATE | {"emerging": Limit(assets=["equity_emerging"], min=0.05, max=0.15)}
CROSSING = NESTED | {"risky": Limit(assets=["equity_world", "high_yield", "real_estate"], max=0.5)}
CHAINED = MANDATE | {"a": Limit(assets=ASSETS[1:4], max=0.4), "b": Limit(assets=ASSETS[3:6], min=0.3)}
LIMITS = {"no": {}, "disjoint": MANDATE, "nested": NESTED, "crossing": CROSSING, "twice crossing": CHAINED}


def run(quick: bool) -> Iterator[Result]:
    usual = 3000 if quick else 15_000
    yield from _market(usual, quick)
    yield from _pooled_var(usual, quick)
    yield from _forecasters(usual)
    yield from _hindsight(quick)
    yield from _shapley(quick)
    yield from _backtest()


def _sizes(usual, quick):
    return (usual // 10, usual) if quick else (usual // 10, usual, 10 * usual)


def _market(usual, quick):
    market = draw(Problem(), usual)
    for name, published in TABLE_7.items():
        error = forecast_error(fit_forecaster(name, market), market)
        bounds = round(0.98 * published, 4), round(1.02 * published, 4)
        yield Result(f"Built-in market: error of {name}", error, "quality", *bounds, f"Table 7: {published}")
    for size in _sizes(usual, quick):
        ours = seconds(partial(draw, Problem(), size), 2)
        noise = seconds(partial(np.random.default_rng(0).standard_normal, (size, 46, 8)), 2)
        name = f"Built-in market, {size:,} scenarios: time over that of as many normal numbers"
        yield Result(name, ours / noise, "speed", beside=f"{ours:.3f} s against {noise:.3f} s")


def _pooled_var(usual, quick):
    from statsmodels.tsa.api import VAR

    from benchmarks.suites.training import default_training_seconds

    path = draw(Problem(years=200), 2).future[:, 20:].reshape(1, -1, len(SERIES))
    ours = forecasts_along(fit_forecaster("var3", Scenarios(path, SERIES)), Scenarios(path, SERIES))
    gap = np.abs(ours[0, 3:-1] - VAR(path[0]).fit(3).fittedvalues).max()
    yield Result("Pooled VAR(3) on one path: largest gap from statsmodels", gap, "quality", at_most=1e-8)

    training = default_training_seconds(quick)
    fit = seconds(partial(fit_forecaster, "var3", yardstick_scenarios(usual, 1)))
    name = f"Pooled VAR(3), {usual:,} scenarios: fitting time over one default training run"
    yield Result(name, fit / training, "speed", at_most=0.1, beside=f"{fit:.3f} s against {training:.1f} s")

    # statsmodels cannot pool, so its nearest job is one path with as many years.
    joined = yardstick_scenarios(usual, 1).future.reshape(-1, len(SERIES))
    peer = seconds(lambda: VAR(joined).fit(3), 1)
    name = f"Pooled VAR(3), {usual:,} scenarios: speed over statsmodels on as many years"
    yield Result(name, peer / fit, "speed", at_least=2, beside=f"{fit:.3f} s against {peer:.3f} s")

    for size in _sizes(usual, quick):
        scenarios = draw(Problem(), size)
        for name in ("var3", "dybm"):
            ours = seconds(partial(_fit_and_forecast, name, scenarios), 1)
            noise = seconds(partial(np.random.default_rng(0).standard_normal, scenarios.returns.shape), 1)
            label = (
                f"{name}, {size:,} scenarios: time to fit and forecast over that of as many normal numbers"
            )
            yield Result(label, ours / noise, "speed", beside=f"{ours:.3f} s against {noise:.3f} s")


def _fit_and_forecast(name, scenarios):
    forecasts_along(fit_forecaster(name, scenarios), scenarios)


def _forecasters(usual):
    training, _, test = yardstick_scenarios(usual, 1).split(0)
    var3 = forecast_error(fit_forecaster("var3", training), test)
    for name in (
        "random_walk", "ar1", "ar3", "ar1-history", "var1-history",
        "dybm", "dybm-fitted", "forest", "network", "combination",
    ):  # fmt: skip
        error = forecast_error(fit_forecaster(name, training), test)
        yield Result(
            f"Yardstick market: test error of {name} over that of var3",
            error / var3,
            "quality",
            at_most=1.03 if "dybm" in name else None,
            beside=f"{error:.4f} against {var3:.4f}",
        )


def _hindsight(quick):
    usual, n_solved = 20_000, 30 if quick else 200
    returns = draw(Problem(), usual // 4).future[..., :-1].reshape(-1, len(ASSETS))
    holdings = np.random.default_rng(0).dirichlet(np.ones(len(ASSETS)), len(returns))
    for kind, limits in LIMITS.items():
        rows = returns[:n_solved], holdings[:n_solved]
        best = []
        solve = partial(solver_objective, cost=0.005, limits=limits, assets=ASSETS)
        solver = seconds(lambda: best.extend(map(solve, *rows)), 1) / n_solved  # noqa: B023
        gap = np.abs(
            hindsight_objective(hindsight_weights(*rows, 0.005, limits, ASSETS), *rows, 0.005) - best
        )
        yield Result(f"Hindsight, {kind} limits: largest gap from HiGHS", gap.max(), "quality", at_most=1e-9)
        for size in _sizes(usual, quick) if kind == "disjoint" else [usual]:
            job = partial(hindsight_weights, returns[:size], holdings[:size], 0.005, limits, ASSETS)
            ours = seconds(job) / size
            name = f"Hindsight, {kind} limits, {size:,} rows: speed over SciPy's HiGHS"
            beside = f"{ours * 1e6:.2f} µs against {solver * 1e6:.0f} µs a row"
            yield Result(name, solver / ours, "speed", at_least=500, beside=beside)


def _shapley(quick):
    rng = np.random.default_rng(0)
    layers = [(10, 64), (64, 64), (64, 7)]
    weights = tuple(rng.normal(0, np.sqrt(2 / shape[0]), shape) for shape in layers)
    network = Network(weights, tuple(np.zeros(shape[1]) for shape in layers), "relu")

    def actor(inputs):
        return softmax(network(inputs))

    rows, background = rng.normal(size=(1000, 10)), rng.normal(size=(64, 10))
    exact = enumerated_shapley(actor, rows[:5], background, np.arange(10)[:, None])
    error = np.abs(shapley_values(actor, rows[:5], background).values - exact).mean() / np.abs(exact).mean()
    name = "Shapley values of a softmax network: mean error over mean size, against enumeration"
    yield Result(name, error, "quality", at_most=0.15)
    one_batch = seconds(partial(actor, rows)) / len(rows)
    for size in _sizes(100, quick):
        ours = seconds(partial(shapley_values, actor, rows[:size], background), 1)
        calls = one_batch * size * 128 * 2 * 9
        name = f"Shapley values, {size:,} rows: time over that of the network's own evaluations"
        yield Result(name, ours / calls, "speed", beside=f"{ours:.3f} s against {calls:.3f} s")


def _backtest():
    start = python("-c", "import gymnasium").seconds
    for years in (4, 40, 95):
        strategy = equal_weights(Problem(years=years), ("stocks", "treasury_10y"))
        strategy.save(SCRATCH / "backtest.gbwm")
        ours, inside = gbwm("backtest", "backtest.gbwm").seconds, seconds(partial(backtest, strategy))
        name = f"gbwm backtest, {years} years: time over that of importing Gymnasium"
        beside = f"{ours:.2f} s against {start:.2f} s; {inside * 1e3:.0f} ms through Python"
        yield Result(name, ours / start, "speed", beside=beside)


def hindsight_objective(weights, returns, holdings, cost):
    return (weights * returns - cost * np.abs(weights - holdings)).sum(-1)


def solver_objective(returns, holdings, cost, limits, assets):
    """The thesis's linear programme 5.26 for one row, in weights, purchases and sales, by HiGHS."""
    members, lower, upper = limit_arrays(limits, assets)
    identity, trades = np.eye(len(assets)), np.zeros(2 * len(assets))
    solved = linprog(
        np.concatenate([-returns, trades + cost]),
        A_ub=np.pad(np.vstack([members, -members]), [(0, 0), (0, len(trades))]),
        b_ub=np.concatenate([upper, -lower]),
        A_eq=np.vstack([np.hstack([identity, -identity, identity]), np.append(np.ones(len(assets)), trades)]),
        b_eq=np.append(holdings, 1),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    return -solved.fun


def enumerated_shapley(function, rows, background, columns):
    """Shapley's formula, over every coalition of the groups of `columns` and every background row."""
    n_players = len(columns)
    values = np.zeros((len(rows), n_players, function(rows).shape[1]))
    for coalition in product([False, True], repeat=n_players):
        present = [
            column for group, plays in zip(columns, coalition, strict=True) if plays for column in group
        ]
        mixed = np.where(np.isin(np.arange(rows.shape[1]), present), rows[:, None], background)
        worth = function(mixed.reshape(-1, rows.shape[1])).reshape(*mixed.shape[:2], -1).mean(1)
        for player, plays in enumerate(coalition):
            values[:, player] += (
                (1 if plays else -1) * worth / n_players / comb(n_players - 1, sum(coalition) - plays)
            )
    return values
