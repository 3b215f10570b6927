"""The thesis's actor and critic (5.3 and Table C1)."""

from typing import Any

import torch
from stable_baselines3.common.distributions import DiagGaussianDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

_DEFAULTS: dict[str, Any] = {
    "net_arch": {"pi": [128, 128], "vf": [256, 256]},
    "activation_fn": nn.ReLU,
    "log_std_init": -2.0,  # noise about as large as an equal weight; the thesis gives no figure
}


class _SoftmaxBesideGoals(nn.Softmax):
    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        return torch.cat([super().forward(outputs[..., :-1]), outputs[..., -1:]], dim=-1)


class ThesisPolicy(ActorCriticPolicy):
    """Gaussian noise around a softmax, for an environment that projects actions onto the portfolios.

    Args:
        critic_rate_ratio: the critic's learning rate over the actor's.
        chooses_goals: set it if the plan has goals before the horizon. The action's last entry then
            chooses goals, and stays outside the softmax.
    """

    def __init__(
        self, *arguments: Any, critic_rate_ratio: float = 1.0, chooses_goals: bool = False, **keywords: Any
    ) -> None:
        self.critic_rate_ratio, self.chooses_goals = critic_rate_ratio, chooses_goals
        super().__init__(*arguments, **_DEFAULTS | keywords)

    def _build(self, lr_schedule: Schedule) -> None:
        if not isinstance(self.action_dist, DiagGaussianDistribution):
            raise ValueError("ThesisPolicy needs weights as actions, and no state-dependent noise")
        super()._build(lr_schedule)
        softmax = _SoftmaxBesideGoals if self.chooses_goals else nn.Softmax
        self.action_net = nn.Sequential(self.action_net, softmax(dim=-1))
        critic = [*self.mlp_extractor.value_net.parameters(), *self.value_net.parameters()]
        actor = [each for each in self.parameters() if not any(each is other for other in critic)]
        options: dict[str, Any] = {"lr": lr_schedule(1)} | self.optimizer_kwargs
        self.optimizer = self.optimizer_class([{"params": actor}, {"params": critic}], **options)
        # SB3 gives every group the same rate before each update.
        self.optimizer.register_step_pre_hook(self._scale_critic_rate)

    def _scale_critic_rate(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        actor, critic = optimizer.param_groups
        critic["lr"] = actor["lr"] * self.critic_rate_ratio

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"critic_rate_ratio": self.critic_rate_ratio, "chooses_goals": self.chooses_goals}
        return super()._get_constructor_parameters() | own
