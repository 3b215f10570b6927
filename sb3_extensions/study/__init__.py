"""Experiments over methods and seeds, the thesis's among them, and tuning."""

from typing import TYPE_CHECKING

from gbwm_gym.imports import lazy_names

if TYPE_CHECKING:
    from sb3_extensions.study.description import Recipe, Study, Table
    from sb3_extensions.study.page import write_page
    from sb3_extensions.study.results import Results
    from sb3_extensions.study.running import run_study
    from sb3_extensions.study.tuning import tune

__all__ = ["Recipe", "Results", "Study", "Table", "run_study", "tune", "write_page"]
__getattr__ = lazy_names(
    __name__,
    Recipe="description",
    Results="results",
    Study="description",
    Table="description",
    run_study="running",
    tune="tuning",
    write_page="page",
)
