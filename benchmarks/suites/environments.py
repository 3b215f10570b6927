"""The environments beside CartPole, the projection beside cvxpy, and start-up beside Gymnasium's."""

from collections.abc import Callable, Iterator

import cvxpy as cp
import gymnasium as gym
import numpy as np

from benchmarks.harness import Result, gbwm, python, seconds, yardstick_scenarios
from gbwm_gym import Problem
from gbwm_gym.problem import Limit, Projection


def stepper(env: gym.Env | gym.vector.VectorEnv, n_steps: int) -> Callable[[], None]:
    env.reset(seed=0)
    env.action_space.seed(0)
    actions, resets_itself = [env.action_space.sample() for _ in range(41)], hasattr(env, "num_envs")

    def run() -> None:
        for step in range(n_steps):
            _, _, terminated, truncated, _ = env.step(actions[step % 41])
            if not resets_itself and (terminated or truncated):
                env.reset()

    return run


def run(quick: bool) -> Iterator[Result]:
    yield from _steps(quick)
    yield from _projection(quick)
    peer = min(python("-c", "import gymnasium").seconds for _ in range(5))
    for name, start in {
        "`import gbwm_gym`": lambda: python("-c", "import gbwm_gym"),
        "`gbwm --help`": lambda: gbwm("--help"),
    }.items():
        ours = min(start().seconds for _ in range(5))
        yield Result(
            f"{name} over `import gymnasium`, time",
            ours / peer,
            "speed",
            at_most=3,
            beside=f"{ours:.2f} s against {peer:.2f} s",
        )


def _steps(quick: bool) -> Iterator[Result]:
    usual = {"scenarios": yardstick_scenarios(15_000, 1)}
    cases = [("GBWM-v0", None, usual, 4), ("GBWM-v0", 4096, usual, 10)]
    if not quick:
        cases += [
            ("GBWM-v0", 64, usual, None),
            ("GBWM-v0", 40_960, {"scenarios": yardstick_scenarios(150_000, 1)}, None),
        ]
        others = {
            "GBWM-Forecast-v0": usual,
            "GBWM-Limited-v0": usual,
            "GBWM-Shaped-v0": usual,
            "GBWM-Frontier-v0": {},
        }
        cases += [(name, n, arguments, None) for name, arguments in others.items() for n in (None, 4096)]
    for name, n_paths, arguments, target in cases:
        n_steps = 4100 if n_paths is None else 123
        envs = [
            gym.make_vec(each, n_paths, **given) if n_paths else gym.make(each, **given)
            for each, given in [(name, arguments), ("CartPole-v1", {})]
        ]
        ours, peer = (1e6 * seconds(stepper(env, n_steps), 5) / n_steps for env in envs)
        label = f"`{name}` step, {f'{n_paths:,} paths' if n_paths else 'one path'}, over CartPole's"
        yield Result(
            label, ours / peer, "speed", at_most=target, beside=f"{ours:.1f} µs against {peer:.1f} µs"
        )


def _projection(quick: bool) -> Iterator[Result]:
    assets, disjoint = yardstick_scenarios(15_000, 1).assets, Problem.built_in("thesis-limits").limits
    families = {
        "disjoint": disjoint,
        "nested": disjoint | {"emerging": Limit(assets=("equity_emerging",), max=0.15)},
        "crossing": disjoint | {"risky": Limit(assets=("equity_emerging", "high_yield"), max=0.4)},
    }
    points = np.random.default_rng(0).uniform(-1, 1, (10_000 if quick else 50_000, len(assets)))
    for family, limits in families.items():
        projection = Projection(limits, assets)
        point, weights = cp.Parameter(len(assets)), cp.Variable(len(assets), nonneg=True)
        sums = projection.members @ weights
        rules = [cp.sum(weights) == 1, sums >= projection.lower, sums <= projection.upper]
        programme = cp.Problem(cp.Minimize(cp.sum_squares(weights - point)), rules)

        def by_cvxpy(
            programme: cp.Problem = programme, point: cp.Parameter = point, weights: cp.Variable = weights
        ) -> np.ndarray:
            solved = []
            for point.value in points[:200]:
                programme.solve(solver=cp.OSQP, eps_abs=1e-8, eps_rel=1e-8)
                solved.append(weights.value)
            return np.array(solved)

        error = np.abs(by_cvxpy() - projection(points[:200])).max()
        ours, peer = (
            1e6 * seconds(lambda project=projection: project(points)) / len(points),
            1e6 * seconds(by_cvxpy) / 200,
        )
        yield Result(f"Projection, {family} groups: largest gap from cvxpy", error, "quality", at_most=1e-6)
        beside = f"{ours:.2f} µs a row against {peer:.0f} µs"
        yield Result(
            f"Projection, {family} groups: speed-up over cvxpy",
            peer / ours,
            "speed",
            1000 if family == "disjoint" else None,
            beside=beside,
        )
