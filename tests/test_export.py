import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gbwm_gym import Problem, solve
from gbwm_gym.analysis.export import policy_table, to_onnx
from gbwm_gym.cli.advise import STARTER_PLAN
from gbwm_gym.funding import FundingRule
from gbwm_gym.markets import draw, scenarios_for
from gbwm_gym.problem import InfeasibleLimitsError, Projection
from gbwm_gym.strategies import GlidePath, equal_weights
from tests.made_up import FAMILY, random_policy

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

ASSETS = draw(FAMILY, 1).assets
DISJOINT = Problem.built_in("thesis-limits").limits
NESTED = {"risky": {"assets": ASSETS[:3], "min": 0.5, "max": 0.6}, "one": {"assets": ASSETS[:1], "max": 0.1}}
CROSSING = NESTED | {"bonds": {"assets": ASSETS[2:5], "min": 0.55, "max": 0.55}}
FRONTIER = FAMILY.replace(market={"model": "frontier", "mu": [0.03, 0.05, 0.08], "sigma": [0.02, 0.08, 0.2]})


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        model if isinstance(model, str) else model.SerializeToString(), options
    )


def run(running, year, wealth, holdings, past):
    results = running.run(
        None, {"year": np.array(year), "wealth": wealth, "holdings": holdings, "past": past}
    )
    return dict(zip((output.name for output in running.get_outputs()), results, strict=True))


def assert_same_rule(strategy, has_chance=True):
    model, problem, rng = to_onnx(strategy), strategy.problem, np.random.default_rng(0)
    onnx.checker.check_model(model, full_check=True)
    running, scenarios = session(model), scenarios_for(problem, draw(problem, 200, seed=1))
    for year in range(problem.years + 1):
        wealth = problem.initial_wealth * np.exp(rng.normal(-0.5, 1.2, 200))
        wealth[:6] = -1, 0, 10_000, 30_000, 110_000, 1e12
        past = scenarios.past(year)[:, -year:] if year else scenarios.past(0)[:, :0]  # too short at first
        state = (year, wealth, rng.dirichlet(np.ones(len(strategy.assets)), 200), past)
        results, expected = run(running, *state), strategy.decide(*state)
        np.testing.assert_allclose(results["weights"], expected.weights, atol=1e-5, rtol=0)
        np.testing.assert_array_equal(results["funded"], expected.funded)
        assert ("chance" in results) == has_chance
        if has_chance:
            np.testing.assert_allclose(results["chance"], strategy.chance(*state), atol=1e-5, rtol=0)


@pytest.mark.parametrize("forecaster", [None, "random_walk", "var3", "dybm", "forest", "combination"])
def test_onnx_holds_every_forecaster(forecaster):
    assert_same_rule(random_policy(forecaster=forecaster))


@pytest.mark.parametrize("limits", [DISJOINT, NESTED, CROSSING])
@pytest.mark.parametrize(("actions", "trained_state"), [("logits", True), ("weights", False)])
def test_onnx_holds_limits_of_every_kind(limits, actions, trained_state):
    assert_same_rule(
        random_policy(FAMILY.replace(limits=limits), None, trained_state, "tanh", actions=actions)
    )


@pytest.mark.parametrize("actions", ["logits", "weights", "discrete"])
@pytest.mark.parametrize("trained_state", [True, False])
def test_onnx_rounds_to_a_frontier(actions, trained_state):
    assert_same_rule(random_policy(FRONTIER, None, trained_state, actions=actions))


def test_onnx_holds_tables_and_glide_paths():
    assert_same_rule(solve(FRONTIER, 1e-3).strategy)
    glide = GlidePath(
        problem=FAMILY.replace(limits=CROSSING), assets=ASSETS, first=np.eye(7)[0], last=np.eye(7)[4]
    )
    assert_same_rule(glide, has_chance=False)
    assert_same_rule(glide.with_funding(FundingRule.never(FAMILY.years)), has_chance=False)


@given(
    st.lists(
        st.tuples(st.sets(st.sampled_from(ASSETS), min_size=1), st.integers(0, 6), st.integers(0, 4)),
        max_size=5,
    )
)
def test_onnx_projects_onto_any_limits(groups):
    limits = {
        str(i): {"assets": sorted(assets), "min": low / 10, "max": (low + room) / 10 if low else 0.6}
        for i, (assets, low, room) in enumerate(groups)
    }
    try:
        problem = Problem(years=1, limits=limits)
        projection = Projection(problem.limits, ASSETS)
    except InfeasibleLimitsError:
        assume(False)
    holdings = np.random.default_rng(0).dirichlet(np.full(7, 0.1), 100)
    results = run(
        session(to_onnx(equal_weights(problem, ASSETS))), 1, np.ones(100), holdings, np.empty((100, 0, 8))
    )
    np.testing.assert_allclose(results["weights"], projection(holdings), atol=1e-7)


class Own:
    def predict(self, past):
        return np.zeros((len(past), 8))


def test_what_cannot_be_exported_is_refused():
    for strategy, cause in [
        (random_policy(forecaster=Own()), "your own forecaster, Own"),
        (replace(random_policy(), actor=np.tanh), "another model"),
        (replace(solve(FRONTIER, 1e-3).strategy, seed=1), "at random"),
    ]:
        with pytest.raises(ValueError, match=cause):
            to_onnx(strategy)


def test_export_command(gbwm):
    strategy = random_policy(
        FAMILY.replace(goals=[{"name": "=1+1", "year": 3, "amount": 50_000}, *FAMILY.goals[2:]])
    )
    strategy.save("s.gbwm")
    assert (
        gbwm("export", "s.gbwm", "--onnx", "s.onnx", "--table", "s.csv", "--json").json()["years_of_past"]
        == 3
    )
    running = session("s.onnx")
    assert json.loads(running.get_modelmeta().custom_metadata_map["assets"]) == list(ASSETS)
    table = pd.read_csv("s.csv")
    assert set(table.year) == set(range(6))
    rows = table[table.year == 3]
    state = (rows.wealth.to_numpy(float), np.full((len(rows), 7), 1 / 7), np.empty((len(rows), 0, 8)))
    results = run(running, 3, *state)
    np.testing.assert_allclose(rows[[f"weight_{name}" for name in ASSETS]], results["weights"], atol=1e-5)
    assert results["in_range"].all()
    assert not run(running, 3, 100 * state[0], *state[1:])["in_range"].any()
    assert list(rows.fund == "'=1+1 (year 3)") == list(rows.wealth >= 50_000)
    for year in (-1, 7):
        with pytest.raises(Exception, match="out of data bounds"):
            run(running, year, *state)
    for arguments in (
        [],
        ["--onnx", "s.gbwm"],
        ["--table", "s.txt"],
        ["--onnx", "a.csv", "--table", "a.csv"],
    ):
        assert gbwm("export", "s.gbwm", *arguments).status == 2


def test_the_table_spans_the_plan_for_a_strategy_without_a_range():
    table = policy_table(equal_weights(FAMILY, ASSETS)).to_pandas()
    assert table.wealth.min() < 5_000 < 1_000_000 < table.wealth.max()
    assert "chance" not in table


def test_init_never_overwrites(gbwm, tmp_path):
    assert [gbwm("init", "--json").json()["plan"] for _ in range(2)] == ["plan.toml", "plan-2.toml"]
    (tmp_path / "mine.toml").write_text("mine")
    assert gbwm("init", "mine.toml").status == 2
    assert (tmp_path / "mine.toml").read_text() == "mine"


def test_the_starter_plan_trains(gbwm):
    gbwm("init")
    assert 0.3 < gbwm("train", "plan.toml", "--effort", 0.005, "--json").json()["success_rate"] < 1


@pytest.mark.parametrize(
    "option", re.findall(r"(?m)(?:^#> .*\n)+", STARTER_PLAN.read_text()), ids=lambda text: text[3:16]
)
def test_each_option_of_the_starter_plan_works(option, tmp_path):
    (tmp_path / "plan.toml").write_text(STARTER_PLAN.read_text().replace(option, option.replace("#> ", "")))
    problem = Problem.load(tmp_path / "plan.toml")
    assert problem != Problem.load(STARTER_PLAN)
    assert scenarios_for(problem, draw(problem, 20)).n_years == 25
