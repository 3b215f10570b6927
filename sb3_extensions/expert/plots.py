"""The likelihood of an inference, as a picture or as text."""

from pathlib import Path

import numpy as np

from gbwm_gym.files import PathLike, atomic_path
from sb3_extensions.expert.inference import Inference
from sb3_extensions.expert.profiles import CUTOFF, Profile

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_SHOWN = 6.0  # how far below its maximum the log-likelihood is drawn
_BAR = 40
_ROWS = 11


def check_plot_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"cannot write {path}: the name must end in {', '.join(PLOT_SUFFIXES)}")


def text_plot(profile: Profile, spec: str) -> list[str]:
    """Bars of the likelihood as a share of its maximum: `#` within the 95% interval and `.` outside it."""
    drops = profile.log_likelihoods - profile.log_likelihoods.max()
    rows = np.linspace(0, len(drops) - 1, _ROWS).round().astype(int)
    bars = [("#" if drop >= -CUTOFF else ".") * round(_BAR * np.exp(drop)) for drop in drops[rows]]
    return [f"{point:>14{spec}} |{bar}" for point, bar in zip(profile.points[rows], bars, strict=True)]


def plot_likelihood(inference: Inference, path: PathLike) -> None:
    """Write the profile log-likelihood of `beta`, and of the goal if it was estimated."""
    from matplotlib.figure import Figure

    check_plot_suffix(path)
    profiles = {"beta, per unit of utility": inference.fit.profile}
    if inference.goal:
        profiles["Implied goal, in today's money"] = inference.goal.profile
    figure = Figure(figsize=(5 * len(profiles), 3.6), layout="constrained")
    for position, (label, (points, values)) in enumerate(profiles.items(), 1):
        axes = figure.add_subplot(1, len(profiles), position)
        axes.plot(points, values - values.max())
        axes.axhline(-CUTOFF, color="grey", linestyle="--", label="95% interval: above this line")
        if points[-1] > 30 * points[1]:
            axes.set_xscale("symlog", linthresh=points[1])
        axes.set(xlabel=label, ylabel="Log-likelihood less its maximum", ylim=(-_SHOWN, 0.4))
        axes.set_xlim(points[0], points[-1])
        axes.legend(loc="lower center", frameon=False)
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=150)
