"""The nonlinear Gaussian dynamic Boltzmann machine (thesis 5.5.2), with the settings of its Table E1.

Next year's mean is linear in a constant, the last `DELAY - 1` years, eligibility traces of all earlier
years, and the state of a fixed random reservoir. All of these start from zero in each scenario.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.forecasts.regression import RMSProp, Scatter
from gbwm_gym.forecasts.windows import chunks, moments, reciprocal
from gbwm_gym.markets import Scenarios
from gbwm_gym.stored import Stored

DELAY = 4
DECAY_RATES = (0.1, 0.2, 0.5, 0.8)
RESERVOIR_SIZE, SPARSITY, SPECTRAL_RADIUS, LEAK = 50, 0.9, 0.95, 0.5
LEARNING_RATE = 1e-3
_INPUT_DEVIATION = 0.3  # of what a year adds to a reservoir unit, so that tanh bends without saturating
_BATCH_SCENARIOS, _MOST_UPDATES, _MOST_PASSES = 64, 6000, 10


@dataclass(frozen=True, eq=False)
class DyBM(Stored, kind="dybm"):
    """Reads all the years it is given, standardised by `mean` and `deviation`, both `(n_series,)`.

    Attributes:
        into_reservoir: `(n_series, n_units)`.
        within_reservoir: `(n_units, n_units)`.
        readout: `(n_features, n_series)`, for the lags (newest first), the traces and the reservoir.
        bias: `(n_series,)`.
    """

    memory: ClassVar[int] = 10  # earlier years still count, but little

    mean: Array
    deviation: Array
    into_reservoir: Array
    within_reservoir: Array
    readout: Array
    bias: Array

    def predict(self, past: Array) -> Array:
        return self._forecast(next(self.features(past, first=past.shape[1])))

    def predict_along(self, scenarios: Scenarios) -> Array:
        forecasts = np.empty((len(scenarios), scenarios.n_years + 1, len(self.mean)))
        for chunk in chunks(scenarios, rows=256 * scenarios.n_years):
            for year, features in enumerate(self.features(scenarios.returns[chunk], scenarios.n_past)):
                forecasts[chunk, year] = self._forecast(features)
        return forecasts

    def features(self, returns: Array, first: int) -> Iterator[Array]:
        """`(n, n_features)` after `first` of the years `(n, n_years, n_series)`, and after each later one."""
        inputs = self.standardised(returns)
        nothing = np.zeros((len(returns), len(self.mean)))
        lags, traces = [nothing] * (DELAY - 1), [nothing] * len(DECAY_RATES)
        reservoir = np.zeros((len(returns), len(self.within_reservoir)))
        for year in range(returns.shape[1]):
            if year >= first:
                yield np.concatenate([*lags, *traces, reservoir], axis=1)
            traces = [decay * trace + lags[-1] for decay, trace in zip(DECAY_RATES, traces, strict=True)]
            lags = [inputs[:, year], *lags[:-1]]
            drive = np.tanh(reservoir @ self.within_reservoir + lags[0] @ self.into_reservoir)
            reservoir = (1 - LEAK) * reservoir + LEAK * drive
        yield np.concatenate([*lags, *traces, reservoir], axis=1)

    def standardised(self, returns: Array) -> Array:
        return (returns - self.mean) * reciprocal(self.deviation)

    def _forecast(self, features: Array) -> Array:
        return self.mean + self.deviation * (features @ self.readout + self.bias)


def learn_online(scenarios: Scenarios, rng: np.random.Generator) -> DyBM:
    """The online rule: after each year of a batch of scenarios, one step up the Gaussian log-likelihood."""
    machine = _untrained(scenarios, rng)
    n_features, n_series = machine.readout.shape
    # One array takes one step: the read-out, then the bias, then the log of each unit's deviation.
    parameters = np.zeros((n_features + 2, n_series))
    readout, bias, log_deviation = parameters[:-2], parameters[-2], parameters[-1]
    optimiser, gradient = RMSProp(parameters), np.empty_like(parameters)
    order = np.concatenate([rng.permutation(len(scenarios)) for _ in range(_MOST_PASSES)])
    order = order[: _BATCH_SCENARIOS * -(-_MOST_UPDATES // scenarios.n_years)]
    for start in range(0, len(order), _BATCH_SCENARIOS):
        batch = scenarios.returns[order[start : start + _BATCH_SCENARIOS]]
        average = np.full(len(batch), 1 / len(batch))
        for features, outcome in _examples(machine, batch, scenarios.n_past):
            error = outcome - features @ readout - bias
            score = error * np.exp(-2 * log_deviation)
            gradient[:-2] = features.T @ score / len(batch)
            gradient[-2], gradient[-1] = average @ score, average @ (score * error) - 1
            optimiser.ascend(gradient, LEARNING_RATE)
    return replace(machine, readout=readout.copy(), bias=bias.copy())


def fit_beforehand(scenarios: Scenarios, rng: np.random.Generator) -> DyBM:
    """The same likelihood maximised at once, which is least squares; a ridge steadies small sets."""
    machine = _untrained(scenarios, rng)
    n_features, n_series = machine.readout.shape
    scatter = Scatter.of(
        np.concatenate(example, axis=1)
        for chunk in chunks(scenarios, rows=256 * scenarios.n_years)
        for example in _examples(machine, scenarios.returns[chunk], scenarios.n_past)
    )
    ridge = n_features / (len(scenarios) * scenarios.n_years)
    readout, bias = scatter.regress(np.arange(n_features), n_features + np.arange(n_series), ridge)
    return replace(machine, readout=readout, bias=bias)


def _examples(machine: DyBM, returns: Array, n_past: int) -> Iterator[tuple[Array, Array]]:
    """For each year from 1 on, the features known before it and its standardised returns."""
    outcomes = machine.standardised(returns[:, n_past:]).swapaxes(0, 1)
    return zip(machine.features(returns[:, :-1], n_past), outcomes, strict=True)


def _untrained(scenarios: Scenarios, rng: np.random.Generator) -> DyBM:
    mean, deviation = moments(scenarios)
    n_series, square = len(mean), (RESERVOIR_SIZE, RESERVOIR_SIZE)
    within = rng.standard_normal(square) * (rng.random(square) >= SPARSITY)
    within *= SPECTRAL_RADIUS / np.abs(np.linalg.eigvals(within)).max()
    into = rng.normal(0, _INPUT_DEVIATION / np.sqrt(n_series), (n_series, RESERVOIR_SIZE))
    n_features = (DELAY - 1 + len(DECAY_RATES)) * n_series + RESERVOIR_SIZE
    return DyBM(mean, deviation, into, within, np.zeros((n_features, n_series)), np.zeros(n_series))
