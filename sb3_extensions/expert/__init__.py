"""Expert actions, near-optimal policies, and the likelihood of observed decisions under them."""

from typing import TYPE_CHECKING

from gbwm_gym.imports import lazy_names

if TYPE_CHECKING:
    from sb3_extensions.expert.hindsight import hindsight_weights
    from sb3_extensions.expert.hmm import ControlledHMM

__all__ = ["ControlledHMM", "hindsight_weights"]
__getattr__ = lazy_names(__name__, ControlledHMM="hmm", hindsight_weights="hindsight")
