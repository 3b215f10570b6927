"""Skill or luck? Ten years of a manager's decisions say far more than whether the target was met."""

import numpy as np

from gbwm_gym import Problem
from gbwm_gym.markets import draw
from sb3_extensions.expert import Decisions, WealthModel, infer

problem = Problem.built_in("frontier")
model = WealthModel.from_plan(problem)

for name, beta in {"Random": 0, "Skilled": 200}.items():
    managers = Decisions.of_strategy(model.strategy(beta), model, draw(problem, 1000, seed=beta))
    met_target = np.mean(managers.wealth[:, -1] >= model.goal)
    passed_test = np.mean([fit.p_random < 0.05 for fit in infer(model, managers, noise=0).each])
    print(
        f"{name} managers: {met_target:.0%} met the target, and {passed_test:.0%} passed the test of skill."
    )
