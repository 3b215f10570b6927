"""A comparison as one HTML file that needs no network and no script, and its charts for other uses."""

from pathlib import Path

import jinja2

from gbwm_gym.analysis.comparison import Comparison
from gbwm_gym.analysis.evaluation import MEASURES
from gbwm_gym.analysis.report import words
from gbwm_gym.analysis.report.charts import allocation, inline_svg, plot_allocation, plot_curve, plot_wealth
from gbwm_gym.analysis.report.policy_map import plot_policy_map
from gbwm_gym.files import PathLike, write_text

__all__ = ["plot_policy_map", "plot_wealth", "report_html", "write_report"]


def write_report(comparison: Comparison, path: PathLike) -> None:
    """Write the report of `compare(strategy)`."""
    write_text(path, report_html(comparison))


def report_html(comparison: Comparison) -> str:
    strategy, evaluation, scenarios = comparison.strategy, comparison.evaluation, comparison.scenarios
    problem, record = evaluation.problem, getattr(strategy, "record", None)
    bands = allocation(strategy, problem, scenarios)
    by_utility = len(problem.goals) > 1
    charts = {
        "wealth": inline_svg(lambda axes: plot_wealth(evaluation, axes), "wealth"),
        "allocation": inline_svg(lambda axes: plot_allocation(bands, axes), "allocation"),
        "policy": inline_svg(lambda axes: plot_policy_map(strategy, scenarios, axes, problem), "policy"),
    }
    if record is not None and len(record.curve["steps"]):
        charts["curve"] = inline_svg(lambda axes: plot_curve(record.curve, by_utility, axes), "curve")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"formatted": format, "chance": words.chance}
    money = words.money_style(problem)
    return templates.get_template("report.html").render(
        comparison=comparison,
        evaluation=evaluation,
        problem=problem,
        headline=words.headline(evaluation),
        sentences=words.goal_sentences(evaluation),
        goals=words.goal_results(evaluation),
        by_utility=by_utility,
        gains=comparison.gains("utility" if by_utility else "success_rate"),
        forecast_gain=evaluation.minus(comparison.shuffled, "success_rate"),
        resampled=scenarios.repeats_years,
        measures={
            name: (label, money if style == ",.0f" else style) for name, (label, style) in MEASURES.items()
        },
        money=money,
        charts=charts,
        bands=bands,
        assumptions=words.assumptions(comparison),
        series=words.series_moments(scenarios),
    )
