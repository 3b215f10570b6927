"""What code needs to run unchanged on NumPy arrays and torch tensors."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
AnyArray: TypeAlias = Any  # a NumPy array or scalar, or a torch tensor


def library_of(array: AnyArray) -> Any:
    """The module, numpy or torch, whose functions take this array."""
    return np if isinstance(array, (np.ndarray, np.generic)) else sys.modules["torch"]


def softmax(logits: AnyArray) -> AnyArray:
    """Shares that sum to one along the last axis."""
    if library_of(logits) is not np:
        return logits.softmax(-1)
    shares = np.exp(logits - logits.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)
