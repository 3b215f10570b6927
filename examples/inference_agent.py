"""Audit a learning agent: how near to optimal are its decisions, before and after some training?"""

import gymnasium as gym
from stable_baselines3 import PPO

from gbwm_gym import evaluate
from sb3_extensions import as_strategy
from sb3_extensions.expert import score

env = gym.make("GBWM-Frontier-v0")
agent = PPO("MlpPolicy", env, n_steps=1024, batch_size=256, gamma=1, learning_rate=3e-3, seed=0)

for steps in (0, 6144):
    strategy = as_strategy(agent.learn(steps), env)
    result = score(strategy)
    print(
        f"After {steps:,} steps: beta {result.beta:.1f}; success {evaluate(strategy).success_rate:.1%}, "
        f"against the optimum's {result.optimum.success_rate:.1%}"
    )
