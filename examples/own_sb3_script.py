"""Your own PPO on the batched environment, with our callbacks, judged beside equal weights."""

from stable_baselines3 import PPO

from gbwm_gym import Problem, compare
from gbwm_gym.markets import draw
from sb3_extensions import as_strategy, make_vec_env
from sb3_extensions.callbacks import GradientCallback, LearningCurveCallback, ValidationCallback

problem = Problem(years=20, goals=[{"year": 20, "amount": 200_000}])
split = draw(problem, 6000).split()

env = make_vec_env("GBWM-Forecast-v0", n_envs=128, problem=problem, scenarios=split.train)
model = PPO("MlpPolicy", env, n_steps=problem.years, batch_size=1280, n_epochs=2, gamma=1, seed=0)
validation = ValidationCallback(split.validation)
curve = LearningCurveCallback(validation)
model.learn(20_000, callback=[GradientCallback(), validation, curve])

strategy = as_strategy(model, env)
result = compare(strategy, problem, split.test)
print("Validation success by rollout:", curve.curve["success_rate"].round(2))
print(f"Test success: {result.evaluation.measures['success_rate']:.1%}")
print(f"Gain over equal weights: {result.gains()['equal weights']:+.1%}")
strategy.save("own.gbwm")
