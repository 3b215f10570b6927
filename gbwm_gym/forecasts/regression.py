"""The two ways in which forecasters are fitted: least squares, and gradient steps."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.forecasts.windows import reciprocal

_COLLINEAR = 1e-10  # directions of the inputs' correlations with less of the variance are ignored


class Scatter(NamedTuple):
    """All that least squares needs to know of a table: its columns' means and covariances."""

    mean: Array
    covariance: Array

    @classmethod
    def of(cls, blocks: Iterable[Array]) -> "Scatter":
        """From blocks of rows whose columns have means near zero."""
        count, sums, products = 0, np.zeros(()), np.zeros(())
        for rows in blocks:
            count += len(rows)
            sums = sums + np.ones(len(rows)) @ rows
            products = products + rows.T @ rows
        mean = sums / count
        return cls(mean, products / count - np.outer(mean, mean))

    def regress(self, inputs: Array, outputs: Array, ridge: float = 0) -> tuple[Array, Array]:
        """Weights `(n_inputs, n_outputs)` and intercepts. Collinear inputs share their weight.

        `inputs` and `outputs` are positions of columns; `ridge` is added to each standardised variance.
        """
        scale = reciprocal(np.sqrt(np.diag(self.covariance)[inputs].clip(min=0)))[:, None]
        correlation = scale * self.covariance[np.ix_(inputs, inputs)] * scale.T + ridge * np.eye(len(inputs))
        inverse = np.linalg.pinv(correlation, _COLLINEAR, hermitian=True)
        weights = scale * (inverse @ (scale * self.covariance[np.ix_(inputs, outputs)]))
        return weights, self.mean[outputs] - self.mean[inputs] @ weights


class RMSProp:
    """Moves an array in place, by steps scaled with each entry's recent gradients."""

    def __init__(self, parameters: Array) -> None:
        self.parameters = parameters
        self.squares = np.zeros_like(parameters)
        self.n_steps = 0

    def ascend(self, gradient: Array, rate: float) -> None:
        self.n_steps += 1
        self.squares += max(0.01, 1 / self.n_steps) * (gradient * gradient - self.squares)
        self.parameters += rate * gradient / np.sqrt(self.squares + 1e-12)
