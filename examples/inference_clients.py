"""Which clients lose the most by their own choices? Estimate each one's beta from noisy statements."""

import numpy as np
import pandas as pd

from gbwm_gym import Problem
from gbwm_gym.markets import draw
from sb3_extensions.expert import Decisions, WealthModel, infer

problem = Problem.built_in("frontier")
model = WealthModel.from_plan(problem)

# Simulated clients stand in for `Decisions.read("clients.csv", model)`.
true_betas = [5, 50, 500]
groups = [
    Decisions.of_strategy(model.strategy(beta), model, draw(problem, 100, seed=beta)) for beta in true_betas
]
clients = Decisions(
    np.vstack([group.wealth for group in groups]), np.vstack([group.portfolios for group in groups])
)

result = infer(model, clients.with_noise(0.02))
table = pd.DataFrame(result.each_table()).assign(true_beta=np.repeat(true_betas, 100))
print(f"Noise in the statements: {result.noise:.3f}")
print(table.groupby("true_beta")[["beta", "success_given_up"]].median().round(3))
print("\nClients to call first, by the chance of success that they give up at the least:")
print(table.nlargest(5, "success_given_up_low")[["investor", "beta", "beta_high", "success_given_up_low"]])
