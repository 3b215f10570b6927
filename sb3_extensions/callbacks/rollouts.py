"""The base of callbacks that act between rollouts."""

from stable_baselines3.common.callbacks import BaseCallback


class RolloutCallback(BaseCallback):
    @property
    def progress(self) -> float:
        """The share of this call to `learn` that is done."""
        return min(self.model.num_timesteps / self.locals["total_timesteps"], 1.0)

    def _on_step(self) -> bool:
        return True
