"""Array types, and two functions that would otherwise load SciPy."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
AnyArray: TypeAlias = Any  # a NumPy array or scalar, or a torch tensor


def softmax(logits: Array) -> Array:
    """Shares that sum to one along the last axis."""
    shares = np.exp(logits - logits.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)
