"""What the one-path and vector environments are made from."""

from functools import lru_cache

from gbwm_gym.envs.episodes import Episodes
from gbwm_gym.envs.interface import Interface
from gbwm_gym.markets import Scenarios, scenarios_for
from gbwm_gym.problem import Problem


def prepare(
    problem: Problem | None, scenarios: Scenarios | None, discrete: bool, shape: tuple[int, ...]
) -> Episodes:
    problem = Problem() if problem is None else problem
    problem = problem if scenarios is None else problem.on_assets(scenarios.assets)
    if discrete and not problem.frontier:
        raise ValueError('GBWM-Frontier-v0 needs a plan whose [market] has model = "frontier"')
    scenarios = _drawn(problem) if scenarios is None else scenarios_for(problem, scenarios)
    interface = Interface.thesis_state(problem, scenarios, actions="discrete" if discrete else "weights")
    return Episodes(interface, scenarios, shape)


@lru_cache(maxsize=1)  # SB3 makes one environment after another
def _drawn(problem: Problem) -> Scenarios:
    return scenarios_for(problem)
