"""The main job: from a plan and scenarios to a strategy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

import gbwm_gym
from gbwm_gym.analysis.comparison import Comparison, compare
from gbwm_gym.envs import GBWMVectorEnv, Interface
from gbwm_gym.markets import Scenarios, Split, scenarios_for
from gbwm_gym.markets.history import History
from gbwm_gym.problem import LognormalMarket, Problem
from gbwm_gym.strategies import PolicyStrategy, Record
from gbwm_gym.strategies.seen import signatures
from gbwm_gym.strategies.simulation import simulate
from gbwm_gym.wrappers import VectorShapedReward
from sb3_extensions.baselines import fit_baselines
from sb3_extensions.callbacks import (
    FloorCallback,
    GradientCallback,
    LearningCurveCallback,
    ProgressCallback,
    ValidationCallback,
)
from sb3_extensions.critic import fit_critic
from sb3_extensions.floor import FloorPenalty
from sb3_extensions.pathwise.coverage import wealth_range
from sb3_extensions.pathwise.pool import PathPool, Source
from sb3_extensions.presets import Settings, ppo_arguments, preset
from sb3_extensions.safety import made_safer
from sb3_extensions.threads import second_core, unsplit
from sb3_extensions.trainer_view import TrainerView, trainer_interface
from sb3_extensions.vec_env import BatchedVecEnv

_LIBRARIES = ("numpy", "torch", "gymnasium", "stable-baselines3")
_MOST_FOR_PPO = 30_000  # scenarios; its rollouts are too few to gain from more


@dataclass(frozen=True, eq=False)
class Training:
    """What `train` gives."""

    strategy: PolicyStrategy
    model: PPO
    split: Split

    @cached_property
    def comparison(self) -> Comparison:
        """The strategy beside its baselines on the test scenarios."""
        return compare(self.strategy, scenarios=self.split.test)


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C ended training early. `training` has the best strategy up to then."""

    def __init__(self, training: Training) -> None:
        self.training = training


def train(
    problem: Problem | None = None,
    scenarios: Scenarios | None = None,
    seed: int = 0,
    method: str | None = None,
    *,
    settings: Settings | None = None,
    device: str = "cpu",
    history: History | None = None,
    callbacks: Sequence[BaseCallback] = (),
    progress: bool = False,
) -> Training:
    """Train on 70% of the scenarios, choose on 15% and leave 15% for testing.

    Args:
        scenarios: drawn from the plan's market unless given.
        method: a method's name; or give `settings`, such as `preset("ppo", effort=2)`.
        device: torch's device, for PPO and the gradient steps.
        history: what a forecaster that is fitted on history reads.
        callbacks: more SB3 callbacks.
    """
    if settings is not None and method not in (None, settings.method):
        raise ValueError(f"the settings are for the method {settings.method!r}; use preset({method!r}, ...)")
    problem, settings = problem or Problem(), settings or preset(method or "default")
    problem = problem if scenarios is None else problem.on_assets(scenarios.assets)
    torch_device = _checked_device(device)
    fitted = scenarios_for(problem, scenarios, seed=seed)
    split = fitted.split(seed)
    # Reused years could be learnt by heart, through the returns or the holdings, so hide their order.
    resampled = fitted.repeats_years
    independent = problem.frontier or (scenarios is None and isinstance(problem.market, LognormalMarket))
    training = split.train.shuffled(seed) if resampled else split.train
    floor = FloorPenalty(problem)
    validation = ValidationCallback(split.validation, keep_best=settings.keep_best)
    curve = LearningCurveCallback(validation)
    interface = trainer_interface(
        problem, training, settings, history, seed, blind=resampled or bool(independent)
    )
    model = _model(interface, training, settings, floor, seed, torch_device)

    n_rollouts, _, n_steps = settings.lengths
    gradient = GradientCallback(n_steps, extra_paths=settings.extra_paths, floor=floor)
    bar = ProgressCallback(validation)
    ours: list[BaseCallback] = [validation, curve, FloorCallback(validation, floor)]
    ours += [gradient] * (n_steps > 0) + [bar] * progress
    interrupted = False
    try:
        with unsplit():
            model.learn(n_rollouts * model.n_steps * model.n_envs, [*ours, *callbacks])
    except KeyboardInterrupt:
        if validation.best is None:
            raise
        interrupted = True
    finally:
        if progress:
            bar.bar.stop()

    best = validation.best
    assert best is not None
    strategy, wealth, baselines = best.strategy, best.evaluation.paths.wealth, {}
    model.get_env().set_attr("interface", replace(interface, funding=strategy.interface.funding))  # type: ignore[union-attr]
    effort = min(settings.effort, 0.25) if interrupted else settings.effort
    try:
        with second_core() as beside:
            fitting = (
                beside.submit(fit_baselines, problem, split.train, seed, effort)
                if settings.baselines
                else None
            )
            if best.floor_gap:
                strategy = made_safer(strategy, training)
                wealth = simulate(strategy, problem, validation.scenarios).wealth
            if settings.critic:
                pool = getattr(gradient, "pool", None) or PathPool(
                    strategy, training, np.random.default_rng(seed)
                )
                # The last ending is on extra paths, so validation trusts them if it kept that one.
                source: Source = "mix" if best is validation.latest else "given"
                strategy = replace(
                    strategy, critic=fit_critic(strategy, pool, wealth_range(problem, wealth), source, effort)
                )
            baselines = fitting.result() if fitting else {}
    except KeyboardInterrupt:
        interrupted = True
    record = Record(
        method=settings.method,
        seed=seed,
        versions={"gbwm-gym": gbwm_gym.__version__} | {name: version(name) for name in _LIBRARIES},
        data_digest=fitted.digest,
        drawn=scenarios is None,
        split_sizes=(len(split.train), len(split.validation), len(split.test)),
        seen=np.concatenate([signatures(split.train), signatures(split.validation)]),
        typical_wealth=np.median(wealth, axis=0),
        curve=curve.curve,
        baselines=baselines,
        notes=(
            *["Training was interrupted; this is the best strategy up to then."] * interrupted,
            *[_RESAMPLED_NOTE] * resampled,
        ),
    )
    result = Training(
        replace(strategy, wealth_range=wealth_range(problem, wealth), record=record), model, split
    )
    if interrupted:
        raise TrainingInterrupted(result)
    return result


_RESAMPLED_NOTE = (
    "The scenarios reuse the years of a short history, so the strategy reads no past returns. "
    "The intervals leave out the doubt about that history itself."
)


def _model(
    interface: Interface,
    scenarios: Scenarios,
    settings: Settings,
    floor: FloorPenalty,
    seed: int,
    device: torch.device,
) -> PPO:
    problem, arguments = interface.problem, ppo_arguments(settings)
    n_envs = settings.lengths[1]
    env = GBWMVectorEnv(n_envs, problem, scenarios[:_MOST_FOR_PPO])
    shaped = (
        VectorShapedReward(env, settings.alpha_1, settings.alpha_2) if settings.reward == "shaped" else env
    )
    # Equal batches: a short last one would weigh as much as the others, and SB3 warns of it.
    n_samples = n_envs * problem.years
    sizes = [size for size in range(2, n_samples + 1) if n_samples % size == 0]
    arguments["batch_size"] = min(sizes, key=lambda size: abs(size - arguments["batch_size"]))
    model = PPO(
        env=BatchedVecEnv(TrainerView(shaped, interface, floor)),
        n_steps=problem.years,
        seed=int(np.random.SeedSequence(seed).generate_state(1)[0]),
        device=device,
        **arguments,
    )
    model.set_logger(Logger(None, []))  # SB3's own makes a folder for each run
    return model


def _checked_device(name: str) -> torch.device:
    try:
        probe = torch.zeros(1, device=name)
        probe.cpu()  # some devices make tensors that hold no values
        return probe.device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"the device {name!r} cannot be used: {str(error).splitlines()[0]}") from None
