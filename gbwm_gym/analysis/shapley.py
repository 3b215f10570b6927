"""Shapley values (thesis 5.8.1), by sampling orders in which features replace those of a background row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gbwm_gym.analysis.evaluation import unseen_scenarios
from gbwm_gym.arrays import Array, sigmoid
from gbwm_gym.markets import Scenarios
from gbwm_gym.strategies import Strategy
from gbwm_gym.strategies.policy import PolicyStrategy
from gbwm_gym.strategies.simulation import CHUNK_PATHS, simulate

Groups = Mapping[str, Sequence[str]]
_BATCH_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Shapley:
    """For each row and output, the `values` of the features sum to the output less `base`.

    Attributes:
        names: of the features, or of their groups.
        values: `(n_rows, n_names, n_outputs)`.
        errors: their standard errors from sampling.
        base: `(n_outputs,)`, the mean output on the background rows that were drawn.
    """

    names: tuple[str, ...]
    values: Array = field(repr=False)
    errors: Array = field(repr=False)
    base: Array

    @property
    def importance(self) -> dict[str, float]:
        """Each name's absolute value, averaged over rows and summed over outputs, largest first."""
        sizes = np.abs(self.values).mean(0).sum(-1).tolist()
        return dict(sorted(zip(self.names, sizes, strict=True), key=lambda pair: -pair[1]))


class Explanation(NamedTuple):
    actor: Shapley  # one output for each asset's weight, in the order of `strategy.assets`
    critic: Shapley | None  # one output, the chance of funding every later goal
    feature_names: tuple[str, ...]
    observations: Array  # (n_rows, n_features), as the networks see them


def shapley_values(
    function: Callable[[Array], Array],
    rows: Array,
    background: Array,
    names: Sequence[str] | None = None,
    groups: Groups | None = None,
    n_samples: int = 128,
    seed: int = 0,
) -> Shapley:
    """What each feature of each row adds to a function's outputs.

    Args:
        function: from `(n, n_features)` to `(n,)` or `(n, n_outputs)`.
        rows: `(n_rows, n_features)` to explain.
        background: `(n_background, n_features)`, whose values stand in for absent features.
        names: of the features; "0", "1"... unless given.
        groups: names of features that come and go together. Any other feature stands alone.
        n_samples: each is a background row and an order, taken forwards and backwards.
    """
    rows, background = np.asarray(rows), np.asarray(background)
    if rows.ndim != 2 or background.shape[1:] != rows.shape[1:] or not (rows.size and background.size):
        raise ValueError(
            f"rows and background need rows and the same columns, not {rows.shape} and {background.shape}"
        )
    names = [str(position) for position in range(rows.shape[1])] if names is None else names
    if len(names) != rows.shape[1] or len(set(names)) != len(names):
        raise ValueError(f"names must be {rows.shape[1]} different ones, one for each column")
    if n_samples < 2:
        raise ValueError(f"n_samples must be at least 2, not {n_samples}")
    players, player_of = _players(names, groups or {})

    def outputs(inputs: Array) -> Array:
        return np.asarray(function(inputs), dtype=float).reshape(len(inputs), -1)

    rng = np.random.default_rng(seed)
    drawn = background[np.resize(rng.permutation(len(background)), n_samples)]
    at_background, at_rows = outputs(drawn), outputs(rows)
    sums, squares = np.zeros((2, len(rows), len(players), at_rows.shape[1]))
    size = max(1, _BATCH_ROWS // (2 * len(players)))
    # Every pair of a row and a sample gets its own order, so that errors cancel in means over rows.
    for start in range(0, len(rows) * n_samples, size):
        row, sample = np.divmod(np.arange(start, min(start + size, len(rows) * n_samples)), n_samples)
        turns = rng.permuted(np.tile(np.arange(len(players)), (len(row), 1)), axis=1)
        gains = np.zeros((len(row), *sums.shape[1:]))
        for order in (turns, len(players) - 1 - turns):
            chain = np.empty((len(row), len(players) + 1, at_rows.shape[1]))
            chain[:, 0], chain[:, -1] = at_background[sample], at_rows[row]
            if len(players) > 1:
                present = order[:, None, player_of] < np.arange(1, len(players))[:, None]
                mixed = np.where(present, rows[row, None], drawn[sample, None])
                chain[:, 1:-1] = outputs(mixed.reshape(-1, rows.shape[1])).reshape(*present.shape[:2], -1)
            gains += np.diff(chain, axis=1)[np.arange(len(row))[:, None], order] / 2
        touched, firsts = np.unique(row, return_index=True)
        sums[touched] += np.add.reduceat(gains, firsts)
        squares[touched] += np.add.reduceat(gains * gains, firsts)
    values = sums / n_samples
    errors = np.sqrt((squares / n_samples - values**2).clip(min=0) / (n_samples - 1))
    return Shapley(players, values, errors, at_background.mean(0))


def explain(
    strategy: Strategy,
    scenarios: Scenarios | None = None,
    groups: Groups | None = None,
    n_states: int = 200,
    n_samples: int = 128,
    seed: int = 0,
) -> Explanation:
    """Shapley values of a trained strategy, at states that it reaches in scenarios that it has not seen.

    Unless `groups` says otherwise, the features form the groups returns, holdings, wealth, time and
    forecasts. `groups={}` leaves every feature alone.
    """
    if not isinstance(strategy, PolicyStrategy):
        raise ValueError(f"only a trained network can be explained, and this is a {type(strategy).__name__}")
    critic, rng = strategy.critic, np.random.default_rng(seed)
    scenarios = unseen_scenarios(strategy, strategy.problem, scenarios)
    states = _visited(strategy, scenarios[rng.permutation(len(scenarios))[:CHUNK_PATHS]])
    rows, names = states[rng.permutation(len(states))[:n_states]], strategy.interface.feature_names
    groups = _related(names) if groups is None else groups

    def weights(observations: Array) -> Array:
        # The year and the wealth given here decide only which goals are funded.
        return strategy.respond(0, np.zeros(len(observations)), observations)[0]

    def values_of(function: Callable[[Array], Array]) -> Shapley:
        return shapley_values(function, rows, states, names, groups, n_samples, seed)

    chance = None if critic is None else values_of(lambda observations: sigmoid(critic(observations)))
    return Explanation(values_of(weights), chance, names, rows)


def _players(names: Sequence[str], groups: Groups) -> tuple[tuple[str, ...], Array]:
    """The groups and the features that stand alone, and which of them each feature belongs to."""
    group_of: dict[str, str] = {}
    for group, members in groups.items():
        if group in names and group not in members:
            raise ValueError(f"the group {group!r} has the name of a feature outside it")
        for name in members:
            if name not in names:
                raise ValueError(f"the group {group!r} names {name!r}; the features are {', '.join(names)}")
            if group_of.setdefault(name, group) != group:
                raise ValueError(f"{name!r} is in two groups, {group_of[name]!r} and {group!r}")
    owners = [group_of.get(name, name) for name in names]
    players = tuple(dict.fromkeys(owners))
    return players, np.array([players.index(owner) for owner in owners])


def _related(names: Sequence[str]) -> Groups:
    groups: dict[str, list[str]] = {}
    for name in names:
        kind = name.partition(":")[0] + "s" if ":" in name else name.partition("_")[0]
        groups.setdefault(kind, []).append(name)
    return groups


def _visited(strategy: PolicyStrategy, scenarios: Scenarios) -> Array:
    """Every observation that the actor gets while there is wealth, in at most one chunk of paths."""
    seen = []

    def actor(observations: Array) -> Array:
        seen.append(observations)
        return strategy.actor(observations)

    paths = simulate(replace(strategy, actor=actor), strategy.problem, scenarios)
    return np.stack(seen, axis=1)[paths.wealth[:, :-1] > 0]
