"""The near-optimal choice among actions, and draws from it."""

import numpy as np

from gbwm_gym.arrays import Array

TIE = 1e-12  # action values this close, as a share of their scale, differ only by rounding


def check_beta(beta: float) -> float:
    if np.ndim(beta) or not beta >= 0:
        raise ValueError(f"beta must be one number from 0 to infinity, not {beta!r}")
    return float(beta)


def soft_choice(action_values: Array, beta: float, scale: float | Array) -> tuple[Array, Array]:
    """The log of `q = softmax(beta * Q)` over the first axis, and the value `sum(q * Q)`.

    At infinity the best actions share the probability equally, which is the limit as `beta` grows.
    `scale` is the size of the values, by which ties are judged.
    """
    best = action_values.max(0)
    gaps = action_values - best
    logits = beta * gaps if beta < np.inf else np.where(gaps >= -TIE * scale, 0.0, -np.inf)
    shares = np.exp(logits)
    total = shares.sum(0)
    return logits - np.log(total), best + (shares * gaps).sum(0) / total


def draw_from(probabilities: Array, rng: np.random.Generator) -> Array:
    """One column for each row of `(n, k)`."""
    cumulative = probabilities.cumsum(1)
    return (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(1)
