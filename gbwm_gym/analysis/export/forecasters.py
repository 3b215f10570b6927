"""Networks and the built-in forecasters as ONNX."""

from collections.abc import Sequence

import numpy as np

from gbwm_gym.analysis.export.graph import INT, Value
from gbwm_gym.arrays import Array
from gbwm_gym.forecasts import Combination, Forecaster, dybm
from gbwm_gym.forecasts.forest import Forest
from gbwm_gym.forecasts.linear import LinearForecaster
from gbwm_gym.forecasts.neural import NetworkForecaster
from gbwm_gym.forecasts.windows import reciprocal
from gbwm_gym.network import Network


def run_network(network: Network, hidden: Value) -> Value:
    for layer, (weights, biases) in enumerate(zip(network.weights, network.biases, strict=True)):
        if layer:
            hidden = hidden.op("Tanh") if network.activation == "tanh" else hidden.op("Max", 0.0)
        hidden = hidden @ weights + biases
    return hidden


def last_years(past: Value, count: int, mean: Array) -> Value:
    """`(n, count * n_series)`, oldest first, with `mean` for years that are missing."""
    padded = past.repeated(np.tile(mean, (count, 1))).op("Concat", past, axis=1)
    return padded.columns(-count).op("Flatten")


def forecast(model: Forecaster, past: Value) -> Value:
    """`model.predict(past)`. A subclass may do anything, so only the exact kinds are known."""
    if type(model) is Combination:
        first, *others = (forecast(member, past) for member in model.members)
        return sum(others, first) / float(len(model.members))
    if type(model) is dybm.DyBM:
        return _dybm(model, past)
    if not (type(model) is LinearForecaster or type(model) is NetworkForecaster or type(model) is Forest):
        raise ValueError(
            f"your own forecaster, {type(model).__name__}, cannot be written as ONNX; the table can"
        )
    window = last_years(past, model.memory, model.mean) - np.tile(model.mean, model.memory)
    if isinstance(model, Forest):
        return _forest(model, window)
    if isinstance(model, NetworkForecaster):
        return run_network(model.network, window) + model.mean
    return window @ model.weights + model.intercept


def _forest(forest: Forest, window: Value) -> Value:
    nodes = window.repeated(np.arange(len(forest.columns[0])))
    for columns, thresholds in zip(forest.columns, forest.thresholds, strict=True):
        above = window.op("GatherElements", nodes.pick(columns), axis=1) > nodes.pick(thresholds)
        nodes = 2 * nodes + above.cast(INT)
    return nodes.pick(forest.leaves).op("ReduceSum", [1], keepdims=0) / float(len(forest.columns[0]))


def _dybm(machine: dybm.DyBM, past: Value) -> Value:
    n_lags, n_series = dybm.DELAY - 1, len(machine.mean)

    def step(year: Value, *state: Value) -> tuple[bool, Sequence[Value]]:
        lags, traces, reservoir = state[:n_lags], state[n_lags:-1], state[-1]
        latest = (past.op("Gather", year, axis=1) - machine.mean) * reciprocal(machine.deviation)
        decayed = [decay * trace + lags[-1] for decay, trace in zip(dybm.DECAY_RATES, traces, strict=True)]
        drive = (reservoir @ machine.within_reservoir + latest @ machine.into_reservoir).op("Tanh")
        return True, [latest, *lags[:-1], *decayed, (1 - dybm.LEAK) * reservoir + dybm.LEAK * drive]

    sizes = [n_series] * (n_lags + len(dybm.DECAY_RATES)) + [len(machine.within_reservoir)]
    n_years = past.op("Shape").op("Gather", 1)
    state = past.graph.loop(n_years, [past.repeated(np.zeros(size)) for size in sizes], step)
    features = past.graph.op("Concat", *state, axis=1)
    return (features @ machine.readout + machine.bias) * machine.deviation + machine.mean
