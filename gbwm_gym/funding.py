"""Deciding whether to fund a goal or to save for later ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.problem.schedule import Menu, Schedule
from gbwm_gym.stored import Stored


def best_funding(menu: Menu, wealth: Array, later_value: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The affordable set with the most utility now and later, and that total, for each `wealth >= 0`.

    `later_value` gives the expected utility of later years from the wealth that is left.
    """
    left = wealth - menu.costs[:, None]
    totals = np.where(left >= 0, menu.utilities[:, None] + later_value(left.clip(min=0)), -np.inf)
    return totals.argmax(0), totals.max(0)


@dataclass(frozen=True, eq=False)
class FundingRule(Stored, kind="funding_rule"):
    """For each year before the horizon, the choice from its menu in each band of wealth.

    A year's `choices` has one entry more than its rising `thresholds`; a threshold starts its band.
    """

    thresholds: tuple[Array, ...]
    choices: tuple[Array, ...]

    @classmethod
    def from_samples(cls, samples: Sequence[tuple[Array, Array]]) -> Self:
        """From each year's rising wealths and the choices there. Sample at the menu's costs too."""
        starts = [np.flatnonzero(np.diff(choices, prepend=-1)) for _, choices in samples]
        return cls(
            tuple(wealth[start[1:]] for (wealth, _), start in zip(samples, starts, strict=True)),
            tuple(choices[start] for (_, choices), start in zip(samples, starts, strict=True)),
        )

    @classmethod
    def whenever_affordable(cls, schedule: Schedule) -> Self:
        return cls.from_samples([(menu.costs, np.arange(len(menu.costs))) for menu in schedule.menus[:-1]])

    @classmethod
    def never(cls, years: int) -> Self:
        return cls.from_samples([(np.zeros(1), np.zeros(1, dtype=int))] * years)

    def choose(self, year: int, wealth: Array) -> Array:
        return self.choices[year][self.thresholds[year].searchsorted(wealth, side="right")]
