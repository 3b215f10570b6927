"""The wealth problem in continuous time under the softmax policy. docs/near-optimal.md derives the equation.

dV/dt + sum_u q_u L_u V = 0,    q = softmax(rate * L_u V),
L_u V = mu_u W dV/dW + sigma_u^2 W^2 / 2 d2V/dW2
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gbwm_gym.arrays import Array
from gbwm_gym.sizes import check_size
from sb3_extensions.expert.softmax import check_beta, soft_choice

_MOST_UPDATES = 2_000_000_000


class ContinuousSolution(NamedTuple):
    """Today's values and policy."""

    wealth: Array  # (n_points,)
    values: Array  # (n_points,)
    probabilities: Array  # (n_portfolios, n_points)

    def value_at(self, wealth: ArrayLike) -> Array:
        return np.interp(np.log(wealth), np.log(self.wealth), self.values)


def solve_continuous(
    mu: ArrayLike,
    sigma: ArrayLike,
    payoff: Callable[[Array], Array],
    years: float,
    rate: float,
    wealth_range: tuple[float, float],
    n_points: int = 400,
) -> ContinuousSolution:
    """Solve the equation by explicit finite differences in log wealth.

    Args:
        mu, sigma: `(n_portfolios,)` each portfolio's yearly drift and volatility.
        payoff: the utility of final wealth.
        rate: `beta` times the step in years, as the step shrinks; infinity gives the optimum.
        wealth_range: wealth stops at these ends, so set them far from where it matters.
    """
    mu, sigma, rate = np.asarray(mu, float), np.asarray(sigma, float), check_beta(rate)
    if mu.ndim != 1 or mu.shape != sigma.shape:
        raise ValueError(
            f"mu and sigma must both have the shape (portfolios,), not {mu.shape}, {sigma.shape}"
        )
    if not (0 < wealth_range[0] < wealth_range[1] and years > 0 and n_points >= 3):
        raise ValueError("wealth_range must rise from above 0, years be above 0 and n_points be at least 3")
    logs, spacing = np.linspace(np.log(wealth_range[0]), np.log(wealth_range[1]), n_points, retstep=True)
    # Central differences as rates of jumping one point up or down. Where one would be negative, the least
    # diffusion that prevents it is added, which keeps the values within the payoff's range.
    drift = (mu - sigma**2 / 2)[:, None] / (2 * spacing)
    diffusion = np.maximum(sigma[:, None] ** 2 / (2 * spacing**2), np.abs(drift))
    n_steps = int(years * 2 * diffusion.max() / 0.9) + 1
    check_size("updates (steps x portfolios x points)", n_steps * len(mu) * n_points, _MOST_UPDATES)
    # Averaging over each cell keeps a goal's jump where it is.
    values = np.mean(payoff(np.exp(logs + spacing * np.linspace(-0.5, 0.5, 65)[1::2, None])), axis=0)
    gains = np.zeros((len(mu), n_points))
    for _ in range(n_steps):
        rises = np.diff(values)
        gains[:, 1:-1] = (diffusion + drift) * rises[1:] - (diffusion - drift) * rises[:-1]
        log_policy, gain = soft_choice(gains, rate, np.abs(values) * diffusion.max())
        values += years / n_steps * gain
    return ContinuousSolution(np.exp(logs), values, np.exp(log_policy))
