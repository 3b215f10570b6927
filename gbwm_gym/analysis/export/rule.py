"""`Strategy.decide` and `Strategy.chance` as an ONNX model."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, helper

import gbwm_gym
from gbwm_gym.analysis.advice import goal_labels
from gbwm_gym.analysis.export.forecasters import forecast, last_years, run_network
from gbwm_gym.analysis.export.graph import BOOL, FLOAT, INT, Graph, Value, lookup, search
from gbwm_gym.analysis.export.portfolios import nearest_allowed
from gbwm_gym.envs.features import BOUND
from gbwm_gym.envs.interface import Interface
from gbwm_gym.funding import FundingRule
from gbwm_gym.markets import INFLATION
from gbwm_gym.network import Network
from gbwm_gym.problem.schedule import Schedule
from gbwm_gym.strategies import GlidePath, PolicyStrategy, Strategy, TableStrategy

OPSET, IR_VERSION = 18, 8


class _State(NamedTuple):
    year: Value
    wealth: Value
    holdings: Value
    past: Value


class _Action(NamedTuple):
    weights: Value
    choice: Value | None  # None asks for the best affordable goals
    later_chance: Value | None


def decision_model(strategy: Strategy) -> ModelProto:
    if type(strategy) not in _RULES:
        raise ValueError(f"a {type(strategy).__name__} cannot be written as ONNX: its rule is Python code")
    problem, n_assets, graph = strategy.problem, len(strategy.assets), Graph()
    year = graph.input("year", INT, [])
    year = (year >= 0).where(year, problem.years + 1)  # so that it fails, and does not count from the end
    wealth = graph.input("wealth", FLOAT, ["n"])
    holdings = graph.input("holdings", FLOAT, ["n", n_assets])
    past = graph.input("past", FLOAT, ["n", "years_seen", n_assets + 1])

    # The rule runs at the horizon too, where its answer is set aside.
    state = _State(year.op("Min", problem.years - 1), wealth, holdings, past)
    action, over = _RULES[type(strategy)](strategy, state), year >= problem.years
    weights = over.where(
        nearest_allowed(strategy.allowed, over.where(holdings, 1 / n_assets)), action.weights
    )
    choice = _affordable(problem.schedule, year, wealth)
    if action.choice is not None:
        choice = over.where(choice, choice.op("Min", action.choice))
    menus, solvent = problem.schedule.menus, wealth >= 0.0
    sets = [np.zeros((len(menu.costs), len(problem.goals)), dtype=bool) for menu in menus]
    for table, menu in zip(sets, menus, strict=True):
        table[:, menu.due] = menu.funded
    outputs: dict[str, Any] = {
        "weights": (weights, FLOAT, ["n", n_assets]),
        "funded": (lookup(sets, year, choice) & solvent.column(), BOOL, ["n", len(problem.goals)]),
    }
    if action.later_chance is not None:
        complete = lookup([menu.complete for menu in menus], year, choice) & solvent
        outputs["chance"] = (complete.where(over.where(1.0, action.later_chance), 0.0), FLOAT, ["n"])
    if strategy.wealth_range is not None:
        low, high = (year.pick(bounds) for bounds in strategy.wealth_range.T)
        outputs["in_range"] = ((wealth >= low) & (wealth <= high), BOOL, ["n"])

    model = helper.make_model(
        graph.finish("strategy", outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="gbwm-gym",
        producer_version=gbwm_gym.__version__,
    )
    about = {
        "assets": strategy.assets,
        "series": (*strategy.assets, INFLATION),
        "goals": goal_labels(problem),
        "years_of_past": strategy.memory,
        "plan": problem.model_dump(mode="json"),
    }
    helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return model


def _affordable(schedule: Schedule, year: Value, wealth: Value) -> Value:
    return search([menu.costs[1:] for menu in schedule.menus], year, wealth)


def _chosen(funding: FundingRule, state: _State) -> Value:
    return lookup(funding.choices, state.year, search(funding.thresholds, state.year, state.wealth))


def _left(schedule: Schedule, state: _State, choice: Value) -> Value:
    """The wealth that is left after the goals."""
    choice = choice.op("Min", _affordable(schedule, state.year, state.wealth))
    return state.wealth - lookup([menu.costs for menu in schedule.menus], state.year, choice)


def _glide_path(strategy: GlidePath, state: _State) -> _Action:
    by_year = np.array([strategy.weights(year) for year in range(strategy.problem.years)])
    weights = (state.wealth.repeated(0) + state.year).pick(by_year)
    return _Action(weights, _chosen(strategy.funding, state) if strategy.funding else None, None)


def _table(strategy: TableStrategy, state: _State) -> _Action:
    if strategy.seed is not None:
        raise ValueError("the strategy draws its portfolios at random, so it cannot be written as ONNX")
    choice = _chosen(strategy.funding, state)
    left = _left(strategy.problem.schedule, state, choice)
    pick = lookup(strategy.picks, state.year, search(strategy.thresholds, state.year, left))
    chance = None
    if strategy.chances is not None and (nodes := strategy.chance_wealth) is not None:
        below = search([nodes[1:-1]], state.year * 0, left)
        share = ((left - below.pick(nodes)) / below.pick(np.diff(nodes).clip(min=1e-300))).clip(0.0, 1.0)
        chances = state.year.pick(strategy.chances)
        between = (1.0 - share) * below.pick(chances) + share * (below + 1).pick(chances)
        chance = (left >= float(nodes[0])).where(between, 0.0)
    return _Action(pick.pick(strategy.portfolios.astype(float)), choice, chance)


def _policy(strategy: PolicyStrategy, state: _State) -> _Action:
    if type(strategy.actor) is not Network:
        raise ValueError("only a plain network can be written as ONNX, and this strategy calls another model")
    interface, schedule, n_assets = strategy.interface, strategy.problem.schedule, len(strategy.assets)
    choice = state.wealth.repeated(0) if interface.funding is None else _chosen(interface.funding, state)
    observations = _observe(
        interface, state, _left(schedule, state, choice) if interface.funding else state.wealth
    )
    action = run_network(strategy.actor, observations)
    if interface.actions == "discrete":
        best = action.op("ArgMax", axis=1, keepdims=0)
        weights = best.op("Mod", n_assets).pick(np.eye(n_assets))
        choice = choice if interface.funding else best / n_assets
    else:
        wanted = action.columns(0, n_assets)
        wanted = wanted.op("Softmax", axis=1) if interface.actions == "logits" else wanted.clip(-1.0, 1.0)
        weights = nearest_allowed(interface.allowed, wanted)
        if interface.chooses_goals:
            n_sets = state.year.pick([float(len(menu.costs)) for menu in schedule.menus])
            choice = ((action.op("Gather", n_assets, axis=1).clip(-1.0, 1.0) + 1.0) / 2.0 * n_sets).cast(INT)
    if strategy.problem.limits and not interface.limited:
        weights = nearest_allowed(strategy.allowed, weights)
    if strategy.critic is None:
        return _Action(weights, choice, None)
    logits = run_network(strategy.critic, observations).op("Gather", 0, axis=1)
    return _Action(weights, choice, 0.5 + 0.5 * (0.5 * logits).op("Tanh"))


def _observe(interface: Interface, state: _State, wealth: Value) -> Value:
    def scaled(signals: Value, columns: slice) -> Value:
        if (scaling := interface.signal_scaling) is not None:
            signals = (signals - scaling[0, columns]) / scaling[1, columns]
        return signals.clip(-BOUND, BOUND)

    parts, n_assets, features = [], len(interface.assets), interface.features
    if interface.mean_returns is not None:
        parts.append(scaled(last_years(state.past, 1, interface.mean_returns), slice(n_assets + 1)))
    if interface.shows_holdings:
        parts.append(state.holdings)
    linear = wealth.op("Max", 0.0).column() * state.year.pick(features.slopes) + state.year.pick(
        features.offsets
    )
    if features.scales is None:
        parts.append(linear.op("Min", BOUND))
    else:
        parts.append((linear.op("Log") * state.year.pick(features.scales)).clip(-BOUND / 2, BOUND / 2))
    if interface.forecaster is not None:
        parts.append(
            scaled(forecast(interface.forecaster, state.past).columns(0, -1), slice(-n_assets, None))
        )
    return wealth.graph.op("Concat", *parts, axis=1)


_RULES: dict[type, Callable[[Any, _State], _Action]] = {
    GlidePath: _glide_path,
    TableStrategy: _table,
    PolicyStrategy: _policy,
}
