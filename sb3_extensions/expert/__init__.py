"""Expert actions, near-optimal policies, and the likelihood of observed decisions under them."""

from typing import TYPE_CHECKING

from gbwm_gym.imports import lazy_names

if TYPE_CHECKING:
    from sb3_extensions.expert.continuous import solve_continuous
    from sb3_extensions.expert.decisions import Decisions
    from sb3_extensions.expert.estimation import fit_beta, fit_each_beta
    from sb3_extensions.expert.hindsight import hindsight_weights
    from sb3_extensions.expert.hmm import ControlledHMM
    from sb3_extensions.expert.inference import infer, score
    from sb3_extensions.expert.wealth import WealthModel, expected_weights, near_optimal_strategy

__all__ = [
    "ControlledHMM",
    "Decisions",
    "WealthModel",
    "expected_weights",
    "fit_beta",
    "fit_each_beta",
    "hindsight_weights",
    "infer",
    "near_optimal_strategy",
    "score",
    "solve_continuous",
]
__getattr__ = lazy_names(
    __name__,
    ControlledHMM="hmm",
    Decisions="decisions",
    WealthModel="wealth",
    expected_weights="wealth",
    fit_beta="estimation",
    fit_each_beta="estimation",
    hindsight_weights="hindsight",
    infer="inference",
    near_optimal_strategy="wealth",
    score="inference",
    solve_continuous="continuous",
)
