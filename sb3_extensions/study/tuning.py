"""Searching Table C1's settings of the thesis's agent, on validation scenarios only."""

from typing import Any, NamedTuple

import numpy as np

from gbwm_gym.files import PathLike
from gbwm_gym.imports import require
from gbwm_gym.problem.section import unknown
from sb3_extensions.study.description import Recipe, Study
from sb3_extensions.study.inputs import Inputs, Job, key_of
from sb3_extensions.study.running import check_runs, job_key, runner

TABLE_C1: dict[str, list[float]] = {
    "actor_width": [64, 128],
    "critic_width": [128, 256],
    "actor_rate": [1e-3, 1e-4, 1e-5],
    "critic_rate": [1e-3, 1e-4, 1e-5],
    "gamma": [0.99, 1.0],
    "n_envs": [25, 50, 75, 100],
    "clip_range": [0.05, 0.1, 0.15, 0.2],
    "batch_size": [32, 64],
    "alpha_1": [0.01, 0.05, 0.1, 0.5],
    "alpha_2": [0.1, 0.5, 1.0],
}
CLONING_WEIGHTS = [0.001, 0.0025, 0.01, 0.05, 0.1, 0.2]
SAMPLERS = ("tpe", "random")


class Trial(NamedTuple):
    number: int
    parameters: dict[str, float]
    recipe: Recipe
    score: float | None  # mean validation utility, which for one goal of utility 1 is success
    error: str | None


def recipe_for(parameters: dict[str, Any], base: Recipe) -> Recipe:
    """`base` with a choice from Table C1. Whatever the batch of scenarios, it trains on as many episodes."""
    settings = base.settings()
    ppo = {name: parameters[name] for name in ("gamma", "clip_range", "batch_size")} | {
        "learning_rate": parameters["actor_rate"],
        "policy_kwargs": {
            "net_arch": {"pi": [parameters["actor_width"]] * 2, "vf": [parameters["critic_width"]] * 2},
            "critic_rate_ratio": float(f"{parameters['critic_rate'] / parameters['actor_rate']:g}"),
        },
    }
    own = {name: value for name, value in parameters.items() if name in Recipe.model_fields}
    return base.replace(ppo=ppo, n_rollouts=settings.n_rollouts * settings.n_envs // own["n_envs"], **own)


def tune(
    study: Study | None = None,
    folder: PathLike | None = None,
    *,
    n_trials: int = 24,
    sampler: str = "tpe",
    seed: int = 0,
    forecaster: str = "none",
    expert: str | None = None,
    batch: int = 4,
    n_workers: int | None = None,
    cluster: str | None = None,
    progress: bool = False,
) -> list[Trial]:
    """The trials, best first. The same call resumes, since the sampler then repeats itself.

    Args:
        study: gives the plan, data, effort and the seeds that each trial is averaged over; one unless given.
        seed: the sampler's.
        expert: also clone this expert, and search the weight of its loss.
        batch: how many trials TPE proposes before it sees their scores; at least one for each worker.
    """
    if sampler not in SAMPLERS:
        raise ValueError(unknown("sampler", sampler, SAMPLERS))
    optuna = require("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = study or Study(seeds=1)
    study = study.replace(
        runs={"tuned": {"method": "thesis", "forecaster": forecaster, "expert": expert}}, tables={}
    )
    inputs, base = Inputs.read(study), study.runs["tuned"]
    check_runs(study, inputs)
    space = TABLE_C1 | ({"cloning_weight": CLONING_WEIGHTS} if expert else {})
    drawing = optuna.samplers.RandomSampler(seed)
    if sampler == "tpe":
        drawing = optuna.samplers.TPESampler(seed=seed, n_startup_trials=8)
    search = optuna.create_study(direction="maximize", sampler=drawing)
    batch = batch if sampler == "tpe" else n_trials
    trials: list[Trial] = []
    folder = f"tuning-{key_of(inputs.describe(base))[:8]}" if folder is None else folder
    with runner(inputs, folder, n_workers, cluster, progress) as running:
        for first in range(0, n_trials, batch):
            asked = []
            jobs: dict[str, Job] = {}
            names: dict[str, str] = {}
            for _ in range(min(batch, n_trials - first)):
                trial = search.ask()
                recipe = recipe_for(
                    {name: trial.suggest_categorical(name, space[name]) for name in space}, base
                )
                own = [Job(recipe, each, validation_only=True) for each in range(study.seeds)]
                keyed = {job_key(inputs.describe(recipe), job): job for job in own}
                jobs |= keyed
                names |= dict.fromkeys(keyed, f"trial {trial.number}")
                asked.append((trial, recipe, keyed))
            running.complete(jobs, names)
            for trial, recipe, keyed in asked:
                outcomes = [running.store.read(f"runs/{key}.json") or {} for key in keyed]
                error = next((each["error"] for each in outcomes if "error" in each), None)
                score = (
                    None
                    if error
                    else float(np.mean([each["views"]["validation"]["utility"] for each in outcomes]))
                )
                search.tell(trial, score, optuna.trial.TrialState.FAIL if error else None)
                trials.append(Trial(trial.number, trial.params, recipe, score, error))
    return sorted(trials, key=lambda trial: np.inf if trial.score is None else -trial.score)
