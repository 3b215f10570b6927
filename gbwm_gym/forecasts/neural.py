"""A neural network of the last three years, fitted with NumPy alone."""

from dataclasses import dataclass

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.forecasts.regression import RMSProp
from gbwm_gym.forecasts.windows import WindowForecaster, moments, reciprocal, sampled_rows
from gbwm_gym.markets import Scenarios
from gbwm_gym.network import Network

LAGS, N_HIDDEN = 3, 32
_MOST_ROWS, _HELD_OUT = 200_000, 0.1
_N_ROUNDS, _STEPS_PER_ROUND, _BATCH_ROWS, _PEAK_RATE = 40, 50, 256, 4e-3


@dataclass(frozen=True, eq=False)
class NetworkForecaster(WindowForecaster, kind="network_forecaster"):
    """`network` takes the window and gives the returns less their mean; the scaling is in its weights."""

    network: Network

    def from_window(self, window: Array) -> Array:
        return self.network(window) + self.mean


def fit_network(scenarios: Scenarios, rng: np.random.Generator) -> NetworkForecaster:
    """One hidden layer, kept as it was when it did best on a tenth of the scenarios that it does not fit."""
    mean, deviation = moments(scenarios)
    scale = np.tile(reciprocal(deviation), LAGS + 1)
    rows = np.multiply(sampled_rows(scenarios, LAGS, mean, _MOST_ROWS, rng), scale, dtype=np.float32)
    n_inputs, n_held = LAGS * len(mean), int(_HELD_OUT * len(rows))
    held_out = rows[: n_held or None]
    parameters = [
        rng.normal(0, 0.5 / np.sqrt(n_inputs), (n_inputs, N_HIDDEN)).astype(np.float32),
        *(np.zeros(shape, np.float32) for shape in (N_HIDDEN, (N_HIDDEN, len(mean)), len(mean))),
    ]
    network = Network(tuple(parameters[::2]), tuple(parameters[1::2]), "tanh")
    optimisers = [RMSProp(array) for array in parameters]
    best, best_error = parameters, np.inf
    for rate in np.linspace(_PEAK_RATE, 0, _N_ROUNDS, endpoint=False).tolist():
        for positions in rng.integers(n_held, len(rows), (_STEPS_PER_ROUND, _BATCH_ROWS)):
            batch = rows.take(positions, axis=0)
            gradients = _gradients(network, batch[:, :n_inputs], batch[:, n_inputs:])
            for optimiser, gradient in zip(optimisers, gradients, strict=True):
                optimiser.ascend(gradient, rate)
        error = np.square(network(held_out[:, :n_inputs]) - held_out[:, n_inputs:]).mean()
        if error < best_error:
            best, best_error = [array.astype(float) for array in parameters], error
    weights = (scale[:n_inputs, None] * best[0], best[2] * deviation)
    return NetworkForecaster(LAGS, mean, Network(weights, (best[1], best[3] * deviation), "tanh"))


def _gradients(network: Network, inputs: Array, outcomes: Array) -> tuple[Array, ...]:
    """Of minus half the summed squared error, for each layer's weights and then its biases."""
    hidden = np.tanh(inputs @ network.weights[0] + network.biases[0])
    error = outcomes - hidden @ network.weights[1] - network.biases[1]
    hidden_error = (error @ network.weights[1].T) * (1 - hidden * hidden)
    ones = np.ones(len(inputs), inputs.dtype)
    return inputs.T @ hidden_error, ones @ hidden_error, hidden.T @ error, ones @ error
