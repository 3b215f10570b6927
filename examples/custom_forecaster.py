"""Your own forecaster: in the environment, in training and in a saved strategy."""

import gymnasium as gym
import numpy as np

from gbwm_gym import Problem, Strategy, evaluate
from gbwm_gym.forecasts import fit_forecaster, forecast_error
from gbwm_gym.markets import draw
from sb3_extensions import Settings, train


class Reversal:
    """Expects each series to undo a fifth of last year's surprise."""

    memory = 1  # the years that advice must be given

    def fit(self, scenarios):
        self.mean = scenarios.future.mean(axis=(0, 1))

    def predict(self, past):
        if past.shape[1] == 0:
            return np.tile(self.mean, (len(past), 1))
        return self.mean - 0.2 * (past[:, -1] - self.mean)


problem = Problem(years=10, goals=[{"year": 10, "amount": 140_000}])
scenarios = draw(problem, 3000, seed=0)
forecaster = Reversal()

env = gym.make("GBWM-v0", problem=problem, scenarios=scenarios, forecaster=forecaster)
observation, _ = env.reset(seed=0)
print("The forecasts in the first observation:", observation[-len(scenarios.assets) :].round(3))

# Training fits the forecaster again, on the training scenarios alone.
training = train(problem, scenarios, settings=Settings(forecaster=forecaster, effort=0.1))
for name, model in {"reversal": forecaster, "var3": fit_forecaster("var3", training.split.train)}.items():
    print(f"Forecast error of {name}: {forecast_error(model, training.split.test):.4f}")

# A strategy file holds no code, so the fitted forecaster is passed again.
training.strategy.save("reversal.gbwm")
strategy = Strategy.load("reversal.gbwm", forecaster=forecaster)
print(f"Success rate: {evaluate(strategy, problem, scenarios).measures['success_rate']:.3f}")
