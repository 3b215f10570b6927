"""Callbacks for `model.learn(callback=...)` on any GBWM environment."""

from sb3_extensions.callbacks.cloning import CloningCallback
from sb3_extensions.callbacks.floor import FloorCallback
from sb3_extensions.callbacks.gradient import GradientCallback
from sb3_extensions.callbacks.learning_curve import LearningCurveCallback
from sb3_extensions.callbacks.progress import ProgressCallback
from sb3_extensions.callbacks.validation import ValidationCallback

__all__ = [
    "CloningCallback",
    "FloorCallback",
    "GradientCallback",
    "LearningCurveCallback",
    "ProgressCallback",
    "ValidationCallback",
]
