"""Training on the GBWM environments with Stable-Baselines3."""

from typing import TYPE_CHECKING

from gbwm_gym.imports import lazy_names

if TYPE_CHECKING:
    from sb3_extensions.agents import as_strategy
    from sb3_extensions.presets import Settings, preset
    from sb3_extensions.training import TrainingInterrupted, train
    from sb3_extensions.vec_env import make_vec_env

__all__ = ["Settings", "TrainingInterrupted", "as_strategy", "make_vec_env", "preset", "train"]
__getattr__ = lazy_names(
    __name__,
    Settings="presets",
    TrainingInterrupted="training",
    preset="presets",
    as_strategy="agents",
    make_vec_env="vec_env",
    train="training",
)
