"""A progress bar on standard error."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from sb3_extensions.callbacks.rollouts import RolloutCallback
from sb3_extensions.callbacks.validation import ValidationCallback


class ProgressCallback(RolloutCallback):
    """Shows how far training is, with the best success rate so far if it is given the `validation`."""

    def __init__(self, validation: ValidationCallback | None = None) -> None:
        super().__init__()
        self.validation = validation
        columns = (
            "Training",
            BarColumn(),
            "{task.percentage:3.0f}%",
            TimeElapsedColumn(),
            "{task.description}",
        )
        self.bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False)
        self._task = self.bar.add_task("", total=1)

    def _on_training_start(self) -> None:
        self.bar.start()

    def _on_rollout_end(self) -> None:
        best = self.validation and self.validation.best
        score = f"validation success {best.evaluation.outcomes['success_rate'].mean():.1%}" if best else ""
        self.bar.update(self._task, completed=self.progress, description=score, refresh=True)

    def _on_training_end(self) -> None:
        self._on_rollout_end()
        self.bar.stop()
