"""The trade-off between success and shortfall."""

from collections.abc import Iterator, Sequence

from gbwm_gym.analysis.evaluation import Evaluation, evaluate
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Downside, Problem
from sb3_extensions.presets import Settings
from sb3_extensions.training import train

PENALTIES = (0.0, 1.0, 4.0, 16.0)


def shortfall_tradeoff(
    problem: Problem,
    scenarios: Scenarios | None = None,
    penalties: Sequence[float] = PENALTIES,
    seed: int = 0,
    effort: float = 0.3,
) -> Iterator[tuple[float, Evaluation]]:
    """For each multiple of the plan's total utility: that `shortfall_penalty`, and the test result.

    The penalty takes the place of the plan's own `downside`.
    """
    settings = Settings(effort=effort, baselines=False, critic=False)
    for multiple in penalties:
        penalty = multiple * problem.schedule.total_utility
        training = train(
            problem.replace(downside=Downside(shortfall_penalty=penalty)), scenarios, seed, settings=settings
        )
        yield penalty, evaluate(training.strategy, scenarios=training.split.test)
