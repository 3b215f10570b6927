"""Actions projected onto the plan's limits."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorActionWrapper

from gbwm_gym.arrays import Array
from gbwm_gym.envs import Interface
from gbwm_gym.wrappers.chain import interface_of


def _within_limits(interface: Interface, action: Any) -> Array:
    action, n_assets = np.array(action, dtype=float), len(interface.assets)
    if action.shape[-1:] == (n_assets + interface.chooses_goals,):  # the environment names any other shape
        action[..., :n_assets] = interface.weights(action)
    return action


class ProjectLimits(gymnasium.ActionWrapper, RecordConstructorArgs):
    """Executes the nearest portfolio within the plan's limits."""

    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.interface = replace(interface_of(env), limited=True)

    def action(self, action: Any) -> Array:
        return _within_limits(self.interface, action)


class VectorProjectLimits(VectorActionWrapper):
    """`ProjectLimits` for the vector environment."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.interface = replace(interface_of(env), limited=True)

    def actions(self, actions: Any) -> Array:
        return _within_limits(self.interface, actions)
