from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import A2C, DQN, PPO

from gbwm_gym import Problem, Strategy, evaluate
from gbwm_gym.analysis.probe import evaluate_with_perfect_predictions
from gbwm_gym.markets import draw
from gbwm_gym.optimum import frontier_strategy
from gbwm_gym.strategies import equal_weights
from sb3_extensions import as_strategy, make_vec_env, preset, train
from sb3_extensions.callbacks import CloningCallback
from sb3_extensions.expert.cloning import States, cloning_loss, goal_aware_expert
from sb3_extensions.floor import FloorPenalty
from sb3_extensions.policy import ThesisPolicy
from sb3_extensions.trainer_view import TrainerView
from sb3_extensions.vec_env import BatchedVecEnv

PLAN = Problem(years=4, goals=[{"year": 4, "amount": 110_000}])
MARKET = draw(PLAN, 200)
BRIEF = {"baselines": False, "critic": False, "n_envs": 16}


def model_on(policy="MlpPolicy", problem=PLAN, **options):
    env = make_vec_env(n_envs=8, problem=problem, scenarios=MARKET)
    return PPO(policy, env, **{"n_steps": 6, "batch_size": 16, "n_epochs": 2, "seed": 0} | options)


def by_year(states):
    return np.eye(7)[states.year]


def torch_loss(weights, expert_weights):
    return torch.nn.functional.binary_cross_entropy(0.001 + 0.998 * weights, 0.001 + 0.998 * expert_weights)


@given(st.integers(0, 1000), st.sampled_from([0.01, 1, 20]))
def test_the_loss_and_its_gradient_are_torchs_binary_cross_entropy(seed, concentration):
    ours, theirs = np.random.default_rng(seed).dirichlet(np.full(4, concentration), (2, 5))
    tensor = torch.tensor(ours, requires_grad=True)
    (expected := torch_loss(tensor, torch.tensor(theirs))).backward()
    loss, gradient = cloning_loss(ours, theirs)
    assert loss == pytest.approx(expected.item())
    np.testing.assert_allclose(gradient, tensor.grad, atol=1e-9)
    assert cloning_loss(theirs, theirs)[0] <= loss


@pytest.mark.parametrize("kind", ["softmax", "logits", "discrete"])
def test_the_gradient_is_that_of_ppo_plus_the_weighted_loss(kind):
    def step(callback, n_steps=48):
        if kind == "discrete":
            goals = [{"year": 2, "amount": 10}, {"year": 4, "amount": 100}]
            market = {"model": "frontier", "mu": [0.05] * 7, "sigma": [0.1] * 7}
            plan = Problem(years=4, initial_wealth=100, goals=goals, market=market)
            env = make_vec_env("GBWM-Frontier-v0", 8, problem=plan)
        else:
            env = make_vec_env(n_envs=8, problem=PLAN, scenarios=MARKET)
        if kind == "logits":
            logits = replace(env.env.interface, actions="logits")
            env = BatchedVecEnv(TrainerView(env.env, logits, FloorPenalty(PLAN)))
        options = {"n_steps": 6, "batch_size": 48, "n_epochs": 1, "max_grad_norm": 1e9, "learning_rate": 1.0}
        policy = ThesisPolicy if kind == "softmax" else "MlpPolicy"
        model = PPO(policy, env, policy_kwargs={"optimizer_class": torch.optim.SGD}, seed=0, **options)
        return model.learn(n_steps, callback)

    before, plain, taught = step(None, 0), step(None), step(CloningCallback(by_year, weight=3.0))
    observations = torch.tensor(taught.rollout_buffer.observations)
    years = (PLAN.years / 2 - observations[:, -1] * PLAN.years).round().long()  # from the state's clock
    outputs = before.policy.action_net(before.policy.mlp_extractor.forward_actor(observations))
    weights = outputs if kind == "softmax" else outputs.softmax(1).reshape(48, -1, 7).sum(1)
    (3 * torch_loss(weights, torch.eye(7)[years])).backward()
    layers = [next(model.policy.action_net.parameters()) for model in (before, plain, taught)]
    assert layers[0].grad.abs().max() > 1e-3
    torch.testing.assert_close(layers[1] - layers[2], layers[0].grad, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("kind", ["batched", "one path", "softmax", "a2c"])
def test_an_agent_takes_up_its_experts_weights(kind):
    if kind == "one path":
        env = gym.make("GBWM-v0", problem=PLAN, scenarios=MARKET)
        model = PPO("MlpPolicy", env, n_steps=48, batch_size=16, n_epochs=2, learning_rate=3e-3, seed=0)
    elif kind == "a2c":
        model = A2C("MlpPolicy", make_vec_env(n_envs=2, problem=PLAN, scenarios=MARKET), n_steps=4, seed=0)
    else:
        model = model_on(ThesisPolicy if kind == "softmax" else "MlpPolicy", learning_rate=3e-3)
    cloning = CloningCallback(lambda states: np.eye(7)[0 * states.year + 2], weight=100)
    model.learn(240, cloning)
    assert as_strategy(model).decide(1, [100_000.0]).weights[0, 2] > 0.8
    assert cloning.losses[-1] < cloning.losses[0] / 2


def test_the_expert_is_shown_the_state_of_the_decision_and_the_returns_that_followed():
    seen = []
    model = model_on().learn(48, CloningCallback(lambda states: seen.append(states) or states.holdings))
    observations = model.rollout_buffer.observations.reshape(8, 6, -1).swapaxes(0, 1)
    (states,) = seen
    assert states.year[::8].tolist() == [0, 1, 2, 3, 0, 1]
    np.testing.assert_allclose(states.holdings, observations[..., 8:15].reshape(48, 7), atol=1e-6)
    np.testing.assert_allclose(states.coming_returns[:24], observations[1:4, :, :7].reshape(24, 7), atol=1e-6)


def test_cloning_leaves_nothing_behind(tmp_path):
    model = model_on().learn(48, cloning := CloningCallback())
    model.learn(48).save(tmp_path / "model")
    assert len(cloning.losses) == 1 and not model.policy.action_net._forward_hooks
    assert "_get_samples" not in vars(model.rollout_buffer)


def test_the_goal_aware_expert_is_the_programme():
    years, wealth = np.array([3, 0, 3]), np.array([90_000.0, 100_000, 125_000])
    weights = goal_aware_expert(PLAN, MARKET)(States(years, wealth, np.zeros((3, 7)), np.zeros((3, 7))))
    programme = frontier_strategy(PLAN, MARKET)
    for row in range(3):
        np.testing.assert_allclose(weights[row], programme.decide(int(years[row]), wealth[[row]]).weights[0])
    assert weights[0, :2].sum() > weights[2, :2].sum()  # more equity when behind


@pytest.mark.parametrize(
    "method, expert", [("default", "hindsight"), ("ppo", "goal-aware"), ("thesis", "hindsight")]
)
def test_cloning_joins_train(method, expert):
    cloning = CloningCallback(expert)
    train(PLAN, MARKET, settings=preset(method, effort=0.01, **BRIEF), callbacks=[cloning])
    assert len(cloning.losses) >= 2 and np.isfinite(cloning.losses).all()


def test_what_cannot_be_cloned_is_refused():
    with pytest.raises(ValueError, match="did you mean 'hindsight'"):
        CloningCallback("hindsite")
    with pytest.raises(ValueError, match="needs PPO or A2C"):
        DQN("MlpPolicy", gym.make("GBWM-Frontier-v0"), buffer_size=10).learn(1, CloningCallback())


def test_the_thesis_method_has_table_c1_and_meets_limits_at_test_time_only(tmp_path):
    plan = PLAN.replace(limits={"cash": {"assets": ["cash"], "max": 0.02}})
    training = train(plan, MARKET, settings=preset("thesis", effort=0.005, baselines=False, critic=False))
    model, strategy = training.model, training.strategy
    assert [len(biases) for biases in strategy.actor.biases] == [128, 128, 7]
    assert (model.policy.value_net.in_features, model.n_envs) == (256, 50)
    assert (model.gamma, model.learning_rate, model.clip_range(1)) == (0.99, 1e-4, 0.1)
    mean = model.predict(model.get_env().reset(), deterministic=True)[0]
    np.testing.assert_allclose(mean.sum(1), 1, atol=1e-6)
    cash = MARKET.assets.index("cash")
    assert mean[:, cash].min() > 0.1
    strategy.save(tmp_path / "thesis.gbwm")
    weights = Strategy.load(tmp_path / "thesis.gbwm").decide(0, [100_000.0]).weights
    assert weights[0, cash] == pytest.approx(0.02)


def test_the_softmax_policy_is_its_strategy_and_survives_saving(tmp_path):
    plan = PLAN.replace(goals=[{"year": 2, "amount": 10_000}, {"year": 4, "amount": 90_000}])
    options = {"chooses_goals": True, "critic_rate_ratio": 10}
    model = model_on(ThesisPolicy, plan, policy_kwargs=options).learn(48)
    assert [group["lr"] for group in model.policy.optimizer.param_groups] == pytest.approx([3e-4, 3e-3])
    model.save(tmp_path / "model")
    observations = model.get_env().reset()
    mean = PPO.load(tmp_path / "model").predict(observations, deterministic=True)[0]
    weights, _ = as_strategy(model).respond(0, np.full(8, 1e5), observations)
    np.testing.assert_allclose(weights, mean[:, :-1], atol=1e-6)


def test_the_probe_shows_the_coming_year_and_leaves_the_strategy_blind():
    trained = train(PLAN, MARKET, settings=preset("ppo", effort=0.01, state="thesis", **BRIEF)).strategy
    believer = replace(trained, actor=lambda observations: 1e5 * observations[:, -7:].astype(float))
    test = draw(PLAN, 50, seed=1)
    honest = evaluate(believer, scenarios=test).mean_wealth
    probed = evaluate_with_perfect_predictions(replace(believer, problem=PLAN.replace(trading_cost=0)), test)
    best = 100_000 * ((1 + test.future[..., :-1].max(2)) / (1 + test.future[..., -1])).prod(1)
    np.testing.assert_allclose(probed.paths.wealth[:, -1], best, rtol=1e-4)
    assert evaluate(believer, scenarios=test).mean_wealth == honest < 0.8 * best.mean()
    with pytest.raises(ValueError, match="reads no forecasts"):
        evaluate_with_perfect_predictions(equal_weights(PLAN, MARKET.assets), test)
    with pytest.raises(ValueError, match="unknown forecaster"):
        train(PLAN, MARKET, settings=preset("ppo", forecaster="perfect"))
