from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbwm_gym import Problem
from gbwm_gym.problem import InfeasibleLimitsError

GOAL = "\n[[goals]]\nyear = 5\namount = 10\n"
HEAD = "years = 5\ninitial_wealth = 10\n"


def test_the_default_plan_is_the_thesis_s():
    assert Problem() == Problem.built_in("thesis")
    assert Problem(years=20).goals[0].year == 20
    assert (
        Problem().replace(cash_flows=[{"first_year": 1, "last_year": 2, "amount": -1}]).goals
        == Problem().goals
    )


@pytest.mark.parametrize("name", ["thesis", "thesis-limits", "household", "frontier"])
def test_given_plans_load_as_they_are_and_survive_a_dump(name, shared):
    problem = Problem.load(shared / "plans" / f"{name}.toml")
    assert problem == Problem.built_in(name) == Problem(**problem.model_dump(mode="json"))


def test_household_schedule():
    schedule = Problem.built_in("household").schedule
    assert schedule.flows[[0, 1, 20, 21, 40]] == pytest.approx([0, 12000, 12000 * 1.01**19, -28000, -28000])
    assert schedule.menus[10].costs.tolist() == [0, 50_000, 120_000]
    assert schedule.menus[10].complete.tolist() == [False, True, True]
    assert schedule.total_utility == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("yeers = 5\ninitial_wealth = 1" + GOAL, "unknown key 'yeers'; did you mean 'years'"),
        ("years = 5" + GOAL, "initial_wealth is missing"),
        ("years = 5\ninitial_wealth = -1" + GOAL, "initial_wealth: .* 0, not -1"),
        ("years = 5\ninitial_wealth = nan" + GOAL, "initial_wealth: .*finite"),
        ("years = 5000\ninitial_wealth = 1" + GOAL, "years: .* 200"),
        (HEAD, "neither goals nor withdrawals"),
        (HEAD + "[[goals]]\nyear = 6\namount = 1", "goals no. 1: year 6 is after the horizon"),
        (HEAD + "[[goals]]\nyear = 5\namont = 1", "goals no. 1: unknown key 'amont'"),
        (HEAD + "[[cash_flows]]\nfirst_year = 4\nlast_year = 2\namount = -1", "no. 1: .*run backwards"),
        (HEAD + "inflation = 2" + GOAL, "inflation"),
        (HEAD + "initial_weights = {a = 0.5}" + GOAL, "sum to 0.5"),
        (HEAD + GOAL + "[market]\nmodel = 'frontier'\nmu = [0.1]\nsigma = [0.1, 0.2]", "mu has 1 values"),
        (HEAD + GOAL + "[market]\nmodel = 'lognorm'", "did you mean 'lognormal'"),
        (HEAD + GOAL + "[limits.a]\nassets = ['x']", "needs min, max or both"),
        (HEAD + GOAL + "[market]\nmu = [0.1]", "model is missing"),
        (HEAD + "self = 1" + GOAL, "unknown key 'self'"),
        (HEAD + GOAL + "implied = true", "unknown key 'implied'"),
        ("years = true\ninitial_wealth = 1" + GOAL, "years must be a number"),
        (
            HEAD + "[[goals]]\nyear = 2\namount = 1\n[downside]\nshortfall_penalty = 1",
            "needs a goal at the horizon",
        ),
        ("years = = 5", "line 1"),
    ],
)
def test_bad_plans_name_the_cause_and_the_place(tmp_path, text, message):
    (path := tmp_path / "plan.toml").write_text(text)
    with pytest.raises(ValueError, match=f"plan.toml: .*{message}"):
        Problem.load(path)


def test_conflicting_limits_are_named_and_others_are_not():
    limits = {
        "equity": {"assets": ["a", "b"], "max": 0.3},
        "bystander": {"assets": ["c"], "max": 0.5},
        "emerging": {"assets": ["b"], "min": 0.4},
    }
    with pytest.raises(InfeasibleLimitsError, match=r"together: equity, emerging$"):
        Problem(limits=limits)


def test_withdrawals_after_the_last_goal_imply_a_goal_of_solvency():
    flows = [{"first_year": 3, "last_year": 8, "amount": -5}]
    problem = Problem(years=10, cash_flows=flows, goals=[{"year": 2, "amount": 1, "utility": 3}])
    assert (problem.goals[-1].year, problem.goals[-1].amount, problem.goals[-1].utility) == (10, 0, 3)
    assert "staying solvent" in problem.notes[0]
    assert len(Problem(**problem.model_dump()).goals) == 2
    assert len(problem.replace(cash_flows=[]).goals) == 1


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9), st.integers(1, 9)), min_size=1, max_size=6)
)
def test_a_menu_holds_the_best_set_for_every_budget(goals):
    described = [{"year": 1, "name": name, "amount": cost, "utility": worth} for name, cost, worth in goals]
    menu = Problem(years=2, goals=described).schedule.menus[1]
    options = [[(0, 0)] + [goal[1:] for goal in goals if goal[0] == name] for name in "abc"]
    sets = np.array([np.sum(picks, axis=0) for picks in product(*options)])
    budgets = np.arange(30)
    best = [sets[sets[:, 0] <= budget, 1].max() for budget in budgets]
    assert menu.utilities[menu.best_affordable(budgets)].tolist() == best
    assert (np.diff(menu.costs) > 0).all()
