"""The likelihood against brute force and hmmlearn, the intervals' coverage, and `gbwm infer`."""

import json
import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import softmax

from benchmarks.harness import SCRATCH, Result, gbwm, seconds
from gbwm_gym import Problem
from gbwm_gym.arrays import Array
from gbwm_gym.markets import draw
from gbwm_gym.tables import write_table
from sb3_extensions.expert import ControlledHMM, Decisions, WealthModel, fit_beta, fit_each_beta, infer

BETA, NOISE = 50.0, 0.05


def random_parts(
    rng: np.random.Generator, x: int, u: int, y: int, n_steps: int | None = None, zeros: float = 0.0
) -> dict[str, Array]:
    """The arguments of a `ControlledHMM`, with about a share `zeros` of impossible events."""

    def rows(*shape: int) -> Array:
        draws = rng.exponential(size=shape)
        draws *= (rng.random(shape) >= zeros) | (draws == draws.max(-1, keepdims=True))
        return draws / draws.sum(-1, keepdims=True)

    steps = () if n_steps is None else (n_steps,)
    return {
        "initial": rows(x),
        "transitions": rows(*steps, u, x, x),
        "emissions": rows(x, y),
        "terminal": rng.random(x),
        "rewards": rng.random((*steps, u, x)),
    }


def every_path(parts: dict[str, Array], actions: Array, observations: Array, beta: float) -> Array:
    """The chance `(T + 1, x)` of the record and each state, by listing every hidden path."""
    n_steps, (u, x) = len(actions), parts["rewards"].shape[-2:]
    moves = np.broadcast_to(parts["transitions"], (n_steps, u, x, x))
    rewards = np.broadcast_to(parts["rewards"], (n_steps, u, x))
    values, policy = parts["terminal"], np.empty((n_steps, u, x))
    for t in reversed(range(n_steps)):
        worth = rewards[t] + moves[t] @ values
        policy[t] = worth == worth.max(0) if beta == np.inf else softmax(beta * worth, axis=0)
        values = (policy[t] * worth).sum(0)
    joint = np.zeros((n_steps + 1, x))
    for path in product(range(x), repeat=n_steps + 1):
        chance = parts["initial"][path[0]]
        for t, action in enumerate(actions):
            taken = range(u) if action < 0 else [action]
            chance *= sum(policy[t, a, path[t]] * moves[t, a, path[t], path[t + 1]] for a in taken)
        for state, seen in zip(path, observations, strict=True):
            chance *= parts["emissions"][state, seen] if seen >= 0 else 1
        joint[range(n_steps + 1), path] += chance
    return joint


def hmmlearn_twin(model: ControlledHMM, transitions: Array, implementation: str) -> Any:
    from hmmlearn.hmm import CategoricalHMM

    twin = CategoricalHMM(model.n_states, n_features=model.emissions.shape[1], implementation=implementation)
    twin.startprob_, twin.transmat_, twin.emissionprob_ = model.initial, transitions, model.emissions
    return twin


def run(quick: bool) -> Iterator[Result]:
    yield from _exactness(quick)
    yield from _against_hmmlearn(quick)
    yield from _long_record(quick)
    yield from _coverage(quick)
    yield from _speed(quick)


def _exactness(quick: bool) -> Iterator[Result]:
    rng, errors = np.random.default_rng(0), []
    for beta in [0, 1, 30, np.inf] * (3 if quick else 25):
        parts = random_parts(rng, 3, 3, 3, n_steps=4)
        model = ControlledHMM(**parts)
        _, actions, observations = model.simulate(1, beta, seed=len(errors))
        actions[0, rng.integers(4)] = observations[0, rng.integers(5)] = -1
        listed = np.log(every_path(parts, actions[0], observations[0], beta)[0].sum())
        errors.append(abs(model.log_likelihood(actions, observations, beta)[0] - listed))
    name = "Log-likelihood: largest gap to listing every hidden path"
    yield Result(name, max(errors), "quality", at_most=1e-10, beside=f"{len(errors)} random models")


def _against_hmmlearn(quick: bool) -> Iterator[Result]:
    n, n_steps = 1000, 20 if quick else 100
    for n_states, target in ((10, 2), (100, 8)):
        rng = np.random.default_rng(n_states)
        parts = random_parts(rng, n_states, 1, 20)
        model, observations = ControlledHMM(**parts), rng.integers(0, 20, (n, n_steps + 1))
        twin = hmmlearn_twin(model, parts["transitions"][0], "scaling")
        ours = partial(model.log_likelihood, np.zeros((n, n_steps), int), observations, 1.0)
        theirs = partial(twin.score, observations.reshape(-1, 1), [n_steps + 1] * n)
        gap = abs(ours().sum() / theirs() - 1)
        yield Result(f"One action, {n_states} states: relative gap to hmmlearn", gap, "quality", at_most=1e-8)
        our_time, their_time = seconds(ours), seconds(theirs)
        beside = (
            f"{our_time:.4f} s; hmmlearn's faster form {their_time:.4f} s; {n} records of {n_steps} steps"
        )
        name = f"One action, {n_states} states: speed over hmmlearn's"
        yield Result(name, their_time / our_time, "speed", at_least=target, beside=beside)


def _long_record(quick: bool) -> Iterator[Result]:
    rng = np.random.default_rng(1)
    parts, n_steps = random_parts(rng, 5, 1, 4), 100_000
    model, observations = ControlledHMM(**parts), rng.integers(0, 4, (1, n_steps + 1))
    actions = np.zeros((1, n_steps), int)
    expected = hmmlearn_twin(model, parts["transitions"][0], "log").score(observations.T)
    gap = abs(model.log_likelihood(actions, observations, 1.0)[0] / expected - 1)
    yield Result("100,000 steps: relative gap to hmmlearn", gap, "quality", at_most=1e-8)
    peaks, longer = [], 5_000 if quick else n_steps
    for steps in (1000, longer):
        tracemalloc.start()
        model.log_likelihood(actions[:, :steps], observations[:, : steps + 1], 1.0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    name = f"Working memory at {longer:,} steps over that at 1,000"
    yield Result(
        name, peaks[1] / peaks[0], "quality", at_most=1.5, beside=f"{peaks[1]:,} and {peaks[0]:,} bytes"
    )


def _covered(name: str, intervals: Array, truth: float) -> Result:
    share = float(np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])))
    return Result(
        f"Coverage of 95% intervals, {name}", share, "quality", 0.93, 0.97, f"{len(intervals):,} data sets"
    )


def _coverage(quick: bool) -> Iterator[Result]:
    model = ControlledHMM(**random_parts(np.random.default_rng(2), 4, 3, 4))
    fits = fit_each_beta(model, *model.simulate(1000, 4.0, n_steps=60)[1:])
    yield _covered("general model, one record of 60 steps", np.array([fit.beta[1:] for fit in fits]), 4.0)
    wealth_model, decisions = _book(2000)
    fits = infer(wealth_model, decisions, NOISE).each
    yield _covered("one investor over 40 years", np.array([fit.beta[1:] for fit in fits]), BETA)
    if not quick:
        fits = [fit_beta(model, *model.simulate(40, 4.0, 5, seed)[1:]) for seed in range(600)]
        yield _covered("general model, 40 records pooled", np.array([fit.beta[1:] for fit in fits]), 4.0)


def _plan_text() -> str:
    """The built-in frontier over 40 years, with a goal that the optimum reaches about 69% of the time."""
    market = Problem.built_in("frontier").frontier
    assert market is not None
    return (
        "years = 40\ninitial_wealth = 100\n[[goals]]\nyear = 40\namount = 1500\n"
        f'[market]\nmodel = "frontier"\nmu = {list(market.mu)}\nsigma = {list(market.sigma)}\n'
    )


def _book(n_investors: int) -> tuple[WealthModel, Decisions]:
    (SCRATCH / "infer.toml").write_text(_plan_text())
    model = WealthModel.from_plan(Problem.load(SCRATCH / "infer.toml"))
    strategy, parts = model.strategy(BETA), []
    for first in range(0, n_investors, 10_000):
        scenarios = draw(model.problem, min(10_000, n_investors - first), seed=first)
        parts.append(Decisions.of_strategy(strategy, model, scenarios))
    book = Decisions(
        np.vstack([part.wealth for part in parts]), np.vstack([part.portfolios for part in parts])
    )
    return model, book.with_noise(NOISE, seed=1)


def _speed(quick: bool) -> Iterator[Result]:
    from benchmarks.suites.training import default_command_seconds

    baseline = default_command_seconds(quick)

    def beside_training(name: str, taken: float, at_most: float | None = None, more: str = "") -> Result:
        beside = f"{taken:.1f} s; `gbwm train` {baseline:.1f} s{more}"
        return Result(
            f"{name}: time over `gbwm train`'s", taken / baseline, "speed", at_most=at_most, beside=beside
        )

    usual = 1000 if quick else 10_000
    model, book = _book(usual if quick else 10 * usual)
    for n in (100,) if quick else (100, usual):
        yield beside_training(f"infer(), {n:,} investors", seconds(partial(infer, model, book[:n]), 1))
    given = ("--noise", str(NOISE))
    runs = [(usual, ()), (100, ()), (usual, ("--each", "--goal")), (usual, given), (10 * usual, given)]
    for n, options in runs[: 1 if quick else None]:
        table = SCRATCH / f"investors-{n}.csv"
        if not table.exists():
            write_table(book[:n].to_frame(), table)
        done = gbwm("infer", table, "infer.toml", "--json", *options)
        beta = json.loads(done.output)["beta"]
        more = f"; {done.peak_megabytes:.0f} MB; beta {beta['value']:.1f}, truly {BETA:g}"
        name = f"`{' '.join(('gbwm infer', *options))}`, {n:,} investors over 40 years"
        yield beside_training(name, done.seconds, 1 if n == usual else None, more)
