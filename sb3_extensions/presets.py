"""The settings of each training method."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from gbwm_gym.forecasts import Forecaster
from gbwm_gym.problem.section import unknown

_ADAM = {"eps": 1e-5, "fused": True}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train. The defaults are the default method's; `preset` gives the others.

    Attributes:
        effort: scales the length of training, and of fitting the baselines and the critic.
        forecaster: a built-in one's name, your own, or None for no forecasts.
        state: our standardised features, or the thesis's state with the agent funding goals itself.
        actions: logits, or weights for a policy with its own softmax, which funds goals whenever it can.
        n_rollouts: each is one episode on each of `n_envs` paths.
        gradient_steps: steps through the books before each rollout; 0 leaves PPO alone.
        extra_paths: whether those steps also use paths from a model fitted to the scenarios.
        keep_best: whether validation picks the policy; otherwise it is the last.
        train_within_limits: if not, limits are applied to the finished strategy only.
        ppo: keyword arguments for SB3's PPO, over the method's own. A number as the rate is constant.
        alpha_1, alpha_2: the shaped reward's coefficients.
        baselines, critic: whether to fit these for the saved strategy.
    """

    method: str = "default"
    effort: float = 1.0
    forecaster: str | Forecaster | None = "var3"
    state: Literal["standardised", "thesis"] = "standardised"
    actions: Literal["logits", "weights"] = "logits"
    reward: Literal["goal", "shaped"] = "goal"
    alpha_1: float = 0.1
    alpha_2: float = 0.5
    n_envs: int = 128
    n_rollouts: int = 25
    gradient_steps: int = 120
    extra_paths: bool = True
    keep_best: bool = True
    train_within_limits: bool = True
    ppo: dict[str, Any] = field(default_factory=dict)
    baselines: bool = True
    critic: bool = True

    def __post_init__(self) -> None:
        if self.method not in _PRESETS:
            raise ValueError(unknown("method", self.method, _PRESETS))
        if self.method != "default" and self.gradient_steps:
            raise ValueError(
                f"the method {self.method!r} is PPO alone; make its settings with preset({self.method!r})"
            )
        if not 0 < self.effort <= 1000:
            raise ValueError(f"effort must be above 0 and at most 1000, not {self.effort}")

    @property
    def lengths(self) -> tuple[int, int, int]:
        """The rollouts, the paths in each and the gradient steps before each, at this effort."""
        root = self.effort**0.5
        if self.gradient_steps:
            return (
                max(round(self.n_rollouts * root), 2),
                self.n_envs,
                max(round(self.gradient_steps * root), 1),
            )
        # PPO's critic needs many rollouts to carry the goal's value back, so a short run has smaller ones.
        share = min(root, 1) if self.method == "ppo" else 1
        return (
            max(round(self.n_rollouts * self.effort / share), 1),
            2 * max(round(self.n_envs * share / 2), 1),
            0,
        )


@dataclass(frozen=True)
class Annealed:
    """A learning rate that falls in a line to zero."""

    start: float

    def __call__(self, progress_remaining: float) -> float:
        return self.start * max(progress_remaining, 0.0)


def ppo_arguments(settings: Settings) -> dict[str, Any]:
    shared = {"policy": "MlpPolicy", "n_epochs": 2, "gamma": 1.0}
    return shared | _PRESETS[settings.method][1]() | settings.ppo


def preset(method: str = "default", **changes: Any) -> Settings:
    """A method's settings, with any changes."""
    own = _PRESETS[method][0] if method in _PRESETS else {}
    return Settings(method=method, **own | changes)


def _ppo_beside_gradient_steps() -> dict[str, Any]:
    from torch import nn

    return {
        "learning_rate": Annealed(1e-4),
        "batch_size": 2560,
        "gae_lambda": 0.9,
        "policy_kwargs": {"activation_fn": nn.ReLU, "log_std_init": -1.0, "optimizer_kwargs": _ADAM},
    }


def _ppo_alone() -> dict[str, Any]:
    """Its gradient is noisy, so it does best with a small actor, a short trace and wide exploration."""
    layers = {"pi": [32], "vf": [64, 64]}
    return {
        "learning_rate": Annealed(4e-3),
        "batch_size": 1024,
        "gae_lambda": 0.3,
        "max_grad_norm": 100.0,
        "policy_kwargs": {"net_arch": layers, "log_std_init": 1.0, "optimizer_kwargs": _ADAM},
    }


def _thesis_ppo() -> dict[str, Any]:
    from sb3_extensions.policy import ThesisPolicy

    return {
        "policy": ThesisPolicy,
        "learning_rate": 1e-4,
        "batch_size": 32,
        "n_epochs": 1,
        "gamma": 0.99,
        "gae_lambda": 0.9,
        "clip_range": 0.1,
        "policy_kwargs": {"optimizer_kwargs": _ADAM},
    }


_THESIS = {
    "state": "thesis",
    "actions": "weights",
    "reward": "shaped",
    "n_envs": 50,
    "n_rollouts": 420,  # twice through 10,500 scenarios
    "gradient_steps": 0,
    "train_within_limits": False,
}
_PRESETS: dict[str, tuple[dict[str, Any], Callable[[], dict[str, Any]]]] = {
    "default": ({}, _ppo_beside_gradient_steps),
    "ppo": ({"gradient_steps": 0, "n_envs": 512, "n_rollouts": 150}, _ppo_alone),
    "thesis": (_THESIS, _thesis_ppo),
}
METHODS = tuple(_PRESETS)
