import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from gbwm_gym import Problem, Strategy, compare
from gbwm_gym.markets import draw
from gbwm_gym.strategies.simulation import simulate
from sb3_extensions import as_strategy, make_vec_env
from sb3_extensions.callbacks import (
    GradientCallback,
    LearningCurveCallback,
    ProgressCallback,
    ValidationCallback,
)

PLAN = Problem(
    years=6,
    initial_wealth=100,
    goals=[{"year": 2, "amount": 10}, {"year": 6, "amount": 120, "utility": 4}],
    limits={"cap": {"assets": ["equity_emerging"], "max": 0.5}},
)
FRONTIER = PLAN.replace(limits={}, market=Problem.built_in("frontier").market)


@pytest.mark.parametrize(
    ("algorithm", "name", "problem", "normalised"),
    [
        (PPO, "GBWM-Forecast-v0", PLAN, False),
        (PPO, "GBWM-v0", PLAN, True),
        (SAC, "GBWM-v0", PLAN, False),
        (A2C, "GBWM-Frontier-v0", FRONTIER, False),
        (DQN, "GBWM-Frontier-v0", FRONTIER, False),
    ],
)
def test_a_strategy_does_what_its_model_does(algorithm, name, problem, normalised):
    scenarios = draw(problem, 30)
    env = make_vec_env(name, 30, problem=problem, scenarios=scenarios)
    env = VecNormalize(env) if normalised else env
    model = algorithm("MlpPolicy", env, seed=0, **{"buffer_size": 100} if algorithm in (SAC, DQN) else {})
    for parameter in model.policy.parameters():
        parameter.data *= 5  # so that actions differ between states
    env.reset()
    env.training = False
    env.unwrapped.set_options({"scenario": np.arange(30)})
    observations = env.reset()
    for _ in range(problem.years):
        observations, _, _, infos = env.step(model.predict(observations, deterministic=True)[0])
    paths = simulate(as_strategy(model, env), problem, scenarios)
    assert paths.wealth[:, -1] == pytest.approx([info["wealth"] for info in infos], rel=1e-3)


def test_wrappers_that_a_strategy_cannot_repeat_are_refused():
    env = gym.wrappers.NormalizeObservation(gym.make("GBWM-Frontier-v0"))
    with pytest.raises(ValueError, match="NormalizeObservation"):
        as_strategy(PPO("MlpPolicy", env), env)


@pytest.mark.parametrize(
    ("name", "problem"), [("GBWM-Forecast-v0", PLAN), ("GBWM-Frontier-v0", Problem.built_in("frontier"))]
)
def test_the_callbacks_work_in_a_user_s_own_script(name, problem, tmp_path, capsys):
    split = draw(problem, 6000).split()
    env = sb3_make_vec_env(name, 2, env_kwargs={"problem": problem, "scenarios": split.train})
    model = PPO("MlpPolicy", env, n_steps=32, n_epochs=1, seed=0)
    validation = ValidationCallback(split.validation)
    curve = LearningCurveCallback(validation)
    model.learn(256, [GradientCallback(40), validation, curve, ProgressCallback(validation)])
    as_strategy(model, env).save(tmp_path / "own.gbwm")
    strategy = Strategy.load(tmp_path / "own.gbwm")
    assert compare(strategy, problem, split.test).gains()["equal weights"].low > 0
    assert np.array_equal(strategy.actor.weights[0], validation.best.strategy.actor.weights[0])
    assert curve.curve["steps"].tolist() == [64, 128, 192, 256]
    assert "100%" in capsys.readouterr().err


def test_validation_restores_the_best_policy():
    problem = Problem.built_in("frontier")
    model = PPO("MlpPolicy", make_vec_env("GBWM-Frontier-v0", 8), n_steps=8, learning_rate=0, seed=0)

    class Spoiler(ProgressCallback):
        def _on_rollout_start(self):
            self.model.policy.action_net.bias.data[:] = 0
            self.model.policy.action_net.bias.data[12 if self.progress < 0.5 else 0] = 99

    model.learn(256, [Spoiler(), ValidationCallback(draw(problem, 2000, seed=5))])
    assert as_strategy(model).decide(0, [100]).weights.argmax() == 12
    assert 0.3 < evaluate_policy(model, model.get_env(), 200)[0] < 0.7
