"""What is advice worth? The extra capital that an imperfect investor needs to match the optimum's chance."""

from scipy.optimize import brentq

from gbwm_gym import Problem
from sb3_extensions.expert import WealthModel

problem = Problem.built_in("frontier")
optimum = WealthModel.from_plan(problem).outcome(float("inf")).success_rate


def chance(capital: float, beta: float) -> float:
    return WealthModel.from_plan(problem.replace(initial_wealth=capital)).outcome(beta).success_rate


print(f"The optimum succeeds {optimum:.1%} of the time from a capital of {problem.initial_wealth:g}.")
for beta in (0, 20, 100, 500):
    needed = brentq(lambda capital, beta=beta: chance(capital, beta) - optimum, 100, 200, xtol=0.01)
    print(f"beta {beta:>3}: {chance(100, beta):.1%}, and a capital of {needed:.1f} makes up for it")
