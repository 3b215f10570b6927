"""Do members aim at the goal that they state? Estimate the goal that their choices reveal."""

from gbwm_gym import Problem
from gbwm_gym.markets import draw
from sb3_extensions.expert import Decisions, WealthModel, infer

problem = Problem.built_in("frontier")
stated = WealthModel.from_plan(problem)

# These simulated members state a goal of 200 and invest for 160.
members = Decisions.of_strategy(stated.with_goal(160).strategy(beta=80), stated, draw(problem, 200))

result = infer(stated, members, noise=0, goal=True)
print(f"Judged by the stated goal of {stated.goal:g}, beta is {result.beta:.1f}.")
print(f"They act as if their goal were {result.goal.amount:.1f}, with beta {result.goal.beta:.1f}.")
print(f"Test of the stated goal: p = {result.goal.p_planned:.2g}")
