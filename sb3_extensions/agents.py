"""SB3 models as strategies."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, unwrap_vec_normalize
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from gbwm_gym.arrays import Array
from gbwm_gym.envs import Interface
from gbwm_gym.network import Network
from gbwm_gym.strategies import PolicyStrategy
from gbwm_gym.wrappers import interface_of
from sb3_extensions.vec_env import BatchedVecEnv


def as_strategy(model: BaseAlgorithm, env: Any = None) -> PolicyStrategy:
    """The model's deterministic policy, behind the environment and wrappers that it was trained on.

    A plain MLP actor-critic or DQN is copied to NumPy and can be saved. Any other model is called as it is.
    """
    env = model.get_env() if env is None else env
    interface = agent_interface(env)
    if (interface.observation_space, interface.action_space) != (model.observation_space, model.action_space):
        raise ValueError("the model was trained on other observations or actions than this environment has")
    if model.get_env() is not None and interface.forecaster is not None:  # `env` may hold test scenarios
        interface = replace(interface, forecaster=agent_interface(model.get_env()).forecaster)
    normaliser = model.get_vec_normalize_env() or (isinstance(env, VecEnv) and unwrap_vec_normalize(env))
    layers = actor_layers(model.policy)
    actor: Callable[[Array], Array] | None = None
    if layers is not None and not (normaliser and normaliser.norm_obs):
        if isinstance(layers[-1], nn.Softmax):
            interface, layers = replace(interface, actions="logits"), nn.Sequential(*list(layers)[:-1])
        actor = network_of(layers)

    def predict(observations: Array) -> Array:
        observations = observations.astype(np.float32)
        actions, _ = model.predict(
            normaliser.normalize_obs(observations) if normaliser else observations, deterministic=True
        )
        return np.eye(int(model.action_space.n))[actions] if actions.ndim == 1 else actions  # type: ignore[attr-defined]

    return PolicyStrategy(
        problem=interface.problem, assets=interface.assets, interface=interface, actor=actor or predict
    )


def agent_interface(env: Any) -> Interface:
    """What an agent sees of a Gymnasium environment, a vector environment or an SB3 `VecEnv`."""
    while isinstance(env, VecEnvWrapper):
        env = env.venv
    if isinstance(env, DummyVecEnv):
        env = env.envs[0]
    elif isinstance(env, BatchedVecEnv):
        env = env.env
    elif isinstance(env, VecEnv):
        return env.get_attr("interface", 0)[0]
    return interface_of(env, strict=True)


def actor_layers(policy: nn.Module) -> nn.Sequential | None:
    """The layers from observations to the mean action or the actions' scores, if the policy has such."""
    if isinstance(policy, DQNPolicy):
        parts = [policy.q_net.features_extractor, policy.q_net.q_net]
    elif (
        isinstance(policy, ActorCriticPolicy)
        and not policy.squash_output
        and not hasattr(policy, "lstm_actor")
    ):
        if not hasattr(policy.mlp_extractor, "policy_net"):
            return None
        parts = [policy.pi_features_extractor, policy.mlp_extractor.policy_net, policy.action_net]
    else:
        return None
    if type(parts[0]).__name__ == "FlattenExtractor":
        del parts[0]
    return nn.Sequential(
        *(layer for part in parts for layer in (part if isinstance(part, nn.Sequential) else [part]))
    )


def network_of(layers: Iterable[nn.Module]) -> Network | None:
    """A NumPy copy of linear layers with ReLU, or tanh, between them; None for anything else."""
    layers = list(layers)
    dense, between = layers[::2], {type(layer) for layer in layers[1::2]}
    if {type(layer) for layer in dense} != {nn.Linear} or between not in (set(), {nn.ReLU}, {nn.Tanh}):
        return None
    weights, biases = (
        tuple(layer.get_parameter(name).numpy(force=True).T.copy() for layer in dense)
        for name in ("weight", "bias")
    )
    return Network(weights, biases, "tanh" if nn.Tanh in between else "relu")
