"""A trained neural network that runs on NumPy alone."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.stored import Stored


@dataclass(frozen=True, eq=False)
class Network(Stored, kind="network"):
    """Dense layers, each with weights `(n_in, n_out)` and biases `(n_out,)`. The last one is linear."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activation: Literal["relu", "tanh"]

    def __call__(self, inputs: Array) -> Array:
        """From `(n, n_in)` to `(n, n_out)`, stored so that each output's values lie together."""
        hidden = inputs.T.astype(self.weights[0].dtype, copy=False)
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                hidden = np.tanh(hidden) if self.activation == "tanh" else np.maximum(hidden, 0)
            hidden = weights.T @ hidden
            hidden += biases[:, None]
        return hidden.T
