"""Finding out what an agent sees through a chain of wrappers."""

from typing import Any

import gymnasium
from gymnasium import vector

from gbwm_gym.envs import Interface

_TRANSFORMING = (
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
    vector.VectorObservationWrapper,
    vector.VectorActionWrapper,
)


def interface_of(env: Any, strict: bool = False) -> Interface:
    """The interface of the outermost of our wrappers, or of the environment.

    With `strict`, other wrappers that change observations or actions are refused.
    """
    interface = None
    while True:
        own = vars(env).get("interface")
        interface = interface or own
        if not hasattr(env, "env"):
            break
        reshapes = env.observation_space != env.env.observation_space
        if strict and own is None and (isinstance(env, _TRANSFORMING) or reshapes):
            raise ValueError(
                f"the {type(env).__name__} wrapper changes observations or actions, "
                "and a strategy cannot repeat that; remove it, or use SB3's VecNormalize"
            )
        env = env.env
    if interface is None:
        raise ValueError(f"{type(env).__name__} is not one of the GBWM environments")
    return interface
