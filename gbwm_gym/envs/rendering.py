"""A picture of an episode."""

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.problem import Problem

RENDER_METADATA = {"render_modes": ["rgb_array"], "render_fps": 4}


def check_render_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, "rgb_array"):
        raise ValueError(f"render_mode must be None or 'rgb_array', not {render_mode!r}")
    return render_mode


def draw_episode(problem: Problem, assets: tuple[str, ...], wealths: list[float], holdings: Array) -> Array:
    """Wealth so far against the goals, beside the holdings, as `(height, width, 3)` bytes."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 2.4), dpi=100, layout="constrained")
    path, bars = figure.subplots(1, 2, width_ratios=[3, 1])
    path.plot(wealths)
    path.plot([goal.year for goal in problem.goals], [goal.amount for goal in problem.goals], "k*")
    path.set(xlabel="year", ylabel="real wealth", xlim=(0, problem.years + 1), ylim=(0, None))
    bars.barh([name.replace("$", r"\$") for name in assets], holdings)
    bars.set(xlim=(0, 1))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
