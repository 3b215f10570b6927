"""A hidden Markov model steered by a near-optimal decision maker.

Equation numbers are those of "Uncertain Decision Making in Dynamic Optimization Models" (swissQuant, 2019).
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gbwm_gym.arrays import Array
from sb3_extensions.expert.softmax import check_beta, draw_from, soft_choice
from sb3_extensions.expert.transitions import Transitions, as_distributions, by_step, log_product

MISSING = -1
_RESCALE_EVERY = 4  # steps; an underflow between them is caught like any other


class Policy(NamedTuple):
    probabilities: Array  # (T, u, x) of each action in each state: equations 2 and 3
    values: Array  # (T + 1, x) the expected payoff from each step on: equation 5


class Sample(NamedTuple):
    states: Array  # (n, T + 1)
    actions: Array  # (n, T)
    observations: Array  # (n, T + 1)


class ControlledHMM:
    """Hidden states that move as an action directs, chosen by a softmax of the action values.

    Args:
        initial: `(x,)` the first state's distribution.
        transitions: `(u, x, x)`, or `(T, u, x, x)` if they differ by step. Any `(x, x)` matrix may be sparse.
        emissions: `(x, y)` each observation's probability in each state.
        terminal: `(x,)` the payoff in the last state.
        rewards: `(u, x)` or `(T, u, x)`, earned on taking an action in a state.

    `beta` is in units of one over the payoff: an action worth `1 / beta` more is `e` times as likely.
    """

    def __init__(
        self,
        initial: ArrayLike,
        transitions: Any,
        emissions: ArrayLike,
        terminal: ArrayLike,
        rewards: ArrayLike | None = None,
    ) -> None:
        if np.ndim(initial) != 1:
            raise ValueError(f"initial must have the shape (states,), not {np.shape(initial)}")
        self.initial = as_distributions(initial, "initial")
        self.n_states = x = len(self.initial)
        self._transitions, varying = by_step(transitions, x)
        self.n_actions = u = len(self._transitions[0].matrices)
        self.n_steps = len(self._transitions) if varying else None
        if np.ndim(emissions) != 2 or np.shape(emissions)[0] != x:
            raise ValueError(f"emissions must have the shape ({x}, observations), not {np.shape(emissions)}")
        self.emissions = as_distributions(np.asarray(emissions), "emissions")
        self.terminal = np.array(terminal, float)
        if self.terminal.shape != (x,):
            raise ValueError(f"terminal must have the shape ({x},), not {self.terminal.shape}")
        self.rewards = np.zeros((u, x)) if rewards is None else np.array(rewards, float)
        if self.rewards.ndim == 3 and not varying:
            self.n_steps = len(self.rewards)
        if self.rewards.shape not in ((u, x), (self.n_steps, u, x)):
            shapes = f"({u}, {x}) or ({self.n_steps or 'steps'}, {u}, {x})"
            raise ValueError(f"rewards must have the shape {shapes}, not {self.rewards.shape}")
        for name, payoffs in {"terminal": self.terminal, "rewards": self.rewards}.items():
            if not np.isfinite(payoffs).all():
                raise ValueError(f"{name}{np.argwhere(~np.isfinite(payoffs))[0].tolist()} is not finite")
        # The last row serves a missing observation, which every state explains.
        self._evidence = np.ascontiguousarray(np.vstack([self.emissions.T, np.ones(x)]))

    @property
    def payoff_range(self) -> float:
        """The spread of the payoffs, which sets the scale on which `beta` matters."""
        return float(np.ptp(self.terminal) + np.ptp(self.rewards))

    def policy(self, beta: float = np.inf, n_steps: int | None = None) -> Policy:
        """The softmax policy and its values; the optimal ones at infinity, with ties shared equally."""
        n_steps = self._horizon(n_steps)
        probabilities = np.empty((n_steps, self.n_actions, self.n_states))
        values = np.tile(self.terminal, (n_steps + 1, 1))
        for step, _, log_policy, value in self._backward(beta, n_steps):
            probabilities[step], values[step] = np.exp(log_policy), value
        return Policy(probabilities, values)

    def simulate(self, n: int, beta: float, n_steps: int | None = None, seed: int = 0) -> Sample:
        """The states, actions and observations of `n` decision makers."""
        policy, rng = self.policy(beta, n_steps).probabilities, np.random.default_rng(seed)
        states, actions = np.empty((n, len(policy) + 1), int), np.empty((n, len(policy)), int)
        states[:, 0] = rng.choice(self.n_states, n, p=self.initial)
        for step, choices in enumerate(policy):
            actions[:, step] = draw_from(choices.T[states[:, step]], rng)
            for action in np.unique(actions[:, step]):
                rows = actions[:, step] == action
                states[rows, step + 1] = draw_from(self._at(step).rows(action, states[rows, step]), rng)
        observations = np.array([draw_from(self.emissions[column], rng) for column in states.T]).T
        return Sample(states, actions, observations)

    def log_likelihood(self, actions: ArrayLike, observations: ArrayLike, beta: float) -> Array:
        """The log of equation 7, `(n,)`, for actions `(n, T)` and observations `(n, T + 1)`.

        -1 marks a missing entry, and pads a record that stops early. Impossible data gives minus infinity.
        """
        actions, observations = self._checked(actions, observations)
        try:
            with np.errstate(divide="ignore", under="raise"):
                return self._scaled(actions, observations, beta)
        except FloatingPointError:  # rescaling cannot hold states whose odds differ by more than 1e308
            with np.errstate(divide="ignore", under="ignore"):
                for _, logs, _ in self._log_messages(actions, observations, beta):
                    first = logs
                return np.logaddexp.reduce(first + np.log(self.initial), axis=1)

    def smooth(self, actions: ArrayLike, observations: ArrayLike, beta: float) -> Array:
        """Each state's probability `(n, T + 1, x)` given the whole record; zeros for an impossible record."""
        actions, observations = self._checked(actions, observations)
        n, n_steps = actions.shape
        joint, log_policies = np.empty((n, n_steps + 1, self.n_states)), {}
        with np.errstate(divide="ignore", under="ignore"):
            for step, logs, log_policy in self._log_messages(actions, observations, beta):
                joint[:, step], log_policies[step] = logs, log_policy
            forward = np.tile(np.log(self.initial), (n, 1))
            for step in range(n_steps):
                joint[:, step] += forward
                seen, forward = forward + np.log(self._evidence[observations[:, step]]), forward - np.inf
                for action, rows in self._takers(actions[:, step]):
                    moved = log_product(
                        self._at(step).matrices[action].T, seen[rows] + log_policies[step][action]
                    )
                    forward[rows] = np.logaddexp(forward[rows], moved)
            joint[:, -1] += forward
            totals = np.logaddexp.reduce(joint, axis=2, keepdims=True)
            return np.exp(joint - np.where(totals > -np.inf, totals, 0))

    def _backward(self, beta: float, n_steps: int) -> Iterator[tuple[int, Transitions, Array, Array]]:
        """Equations 3 to 6, from the last step back: its transitions, log policy `(u, x)` and values."""
        beta, values, settled = check_beta(beta), self.terminal, False
        for step in reversed(range(n_steps)):
            transitions = self._at(step)
            if not settled:
                rewards = self.rewards[step] if self.rewards.ndim == 3 else self.rewards
                later, action_values = values, rewards + transitions.expect(values)
                log_policy, values = soft_choice(action_values, beta, np.abs(action_values).max())
                # Where nothing varies by step, values that repeat once repeat for good.
                settled = self.n_steps is None and bool((values == later).all())
            yield step, transitions, log_policy, values

    def _scaled(self, actions: Array, observations: Array, beta: float) -> Array:
        """Equations 8 to 11, with messages rescaled by their sums and the logs of the factors added up."""
        messages = self._evidence.take(observations[:, -1], axis=0)
        total, ones = np.zeros(len(actions)), np.ones(self.n_states)
        for step, transitions, log_policy, _ in self._backward(beta, actions.shape[1]):
            if self.n_actions == 1:
                messages = transitions.pull(0, messages)
            else:
                later, messages, policy = messages, np.zeros(messages.shape), np.exp(log_policy)
                for action, rows in self._takers(actions[:, step]):
                    messages[rows] += transitions.pull(action, later[rows]) * policy[action]
            messages *= self._evidence.take(observations[:, step], axis=0)
            if step % _RESCALE_EVERY == 0:
                factors = messages @ ones
                total += np.log(factors)
                messages *= 1 / np.where(factors > 0, factors, 1)[:, None]
        return total + np.log(messages @ self.initial)

    def _log_messages(
        self, actions: Array, observations: Array, beta: float
    ) -> Iterator[tuple[int, Array, Any]]:
        """Equation 8 in logs: each step, the log chance `(n, x)` of the data from it on, and its policy."""
        log_evidence = np.log(self._evidence)
        logs = log_evidence[observations[:, -1]]
        yield actions.shape[1], logs, None
        for step, transitions, log_policy, _ in self._backward(beta, actions.shape[1]):
            later, logs = logs, np.full(logs.shape, -np.inf)
            for action, rows in self._takers(actions[:, step]):
                moved = log_product(transitions.matrices[action], later[rows]) + log_policy[action]
                logs[rows] = np.logaddexp(logs[rows], moved)
            logs += log_evidence[observations[:, step]]
            yield step, logs, log_policy

    def _takers(self, actions: Array) -> Iterator[tuple[int, Array | slice]]:
        """Each action, with the records that took it or may have."""
        if len(actions) == 1 and actions[0] != MISSING:
            yield actions[0], slice(None)
            return
        missing = actions == MISSING
        for action in range(self.n_actions):
            if len(rows := (missing | (actions == action)).nonzero()[0]):
                yield action, rows

    def _at(self, step: int) -> Transitions:
        return self._transitions[step if len(self._transitions) > 1 else 0]

    def _horizon(self, n_steps: int | None) -> int:
        if n_steps is None:
            if self.n_steps is None:
                raise ValueError("give n_steps: this model is the same at every step, so it has no horizon")
            return self.n_steps
        if self.n_steps not in (None, n_steps):
            raise ValueError(f"the model has {self.n_steps} steps, not {n_steps}; pad short records with -1")
        return n_steps

    def _checked(self, actions: ArrayLike, observations: ArrayLike) -> tuple[Array, Array]:
        actions, observations = np.asarray(actions), np.asarray(observations)
        if actions.ndim != 2:
            raise ValueError(f"actions must have the shape (records, steps), not {actions.shape}")
        if observations.shape != (shape := (len(actions), self._horizon(actions.shape[1]) + 1)):
            raise ValueError(
                f"observations must have the shape {shape} to match the actions, not {observations.shape}"
            )
        return (
            _codes(actions, "action", self.n_actions),
            _codes(observations, "observation", self.emissions.shape[1]),
        )


def _codes(values: Array, what: str, count: int) -> Array:
    """Whole numbers from -1 to `count - 1`. Valid integers are not copied."""
    if values.dtype.kind in "iu" and values.min(initial=0) >= MISSING and values.max(initial=0) < count:
        return values
    if (unknown := ~np.isin(values, np.arange(MISSING, count))).any():
        record, step = np.argwhere(unknown)[0]
        raise ValueError(
            f"record {record}, step {step}: unknown {what} {values[record, step]}; "
            f"expected 0 to {count - 1}, or -1 if it is missing"
        )
    return values.astype(int)
