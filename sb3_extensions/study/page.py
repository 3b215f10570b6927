"""A study's results as text cells, as JSON, and as a Markdown page with figures."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.files import PathLike, atomic_path, write_text
from sb3_extensions.study.description import MEASURES, Table
from sb3_extensions.study.findings import NEGLIGIBLE, findings
from sb3_extensions.study.results import Results

_FINDINGS_NOTE = (
    "Figures are differences, paired by seed. A finding holds if its interval lies on the claimed side of "
    f"zero, and does not if it lies on the other; 'alike' means within {100 * NEGLIGIBLE:g} points, the "
    "thesis's own seed noise. A claim about several agents shows its least favourable case. No interval is "
    "widened for the number of claims. The thesis's figures come from other scenarios, so compare their "
    "signs and not their sizes."
)


class Sheet(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def introduction(results: Results) -> list[str]:
    lines = [
        *results.notes,
        f"Figures are means over {results.n_seeds} seeds, with 95% intervals; p is from a paired t-test."
        if results.n_seeds > 1
        else "One seed gives no intervals and decides nothing.",
        "Rates are in percent, and money is today's.",
    ]
    if results.n_missing:
        lines.append(f"{results.n_missing} runs are missing, and figures rest on the seeds that are there.")
    return lines + [
        f"Failed: {each['run']}, seed {each['seed']}: {each['error']}" for each in results.failures
    ]


def sheets(results: Results) -> Iterator[Sheet]:
    if decided := findings(results):
        rows = [[f.claim, f.thesis, _difference(f.estimate, f.style), f.case, f.verdict] for f in decided]
        yield Sheet("Findings", ["Finding", "Thesis", "Ours", "Case", "Verdict"], rows, _FINDINGS_NOTE)
    for table in results.tables.values():
        yield _sheet(results, table)
    yield _lengths(results)


def as_json(results: Results) -> dict[str, Any]:
    return {
        "folder": results.folder,
        "seeds": results.n_seeds,
        "findings": findings(results),
        "tables": {
            name: table.model_dump() | {"rows": list(results.rows(table))}
            for name, table in results.tables.items()
        },
        "missing": results.n_missing,
        "failures": results.failures,
        "cpu_seconds": results.cpu_seconds,
        "notes": results.notes,
    }


def write_page(results: Results, path: PathLike) -> None:
    """Write Markdown, and beside it each figure as `NAME-figure-N.png`."""
    import matplotlib

    from sb3_extensions.study.figures import figures

    parts = [f"# {_text(results.title)}", " ".join(map(_text, introduction(results)))]
    for sheet in sheets(results):
        lines = [[_text(cell) for cell in row] for row in (sheet.header, *sheet.rows)]
        lines.insert(1, ["---"] * len(sheet.header))
        parts += [
            f"## {_text(sheet.title)}",
            _text(sheet.note),
            "\n".join(f"| {' | '.join(row)} |" for row in lines),
        ]
    with matplotlib.rc_context({"text.parse_math": False}):
        for name, caption, figure in figures(results):
            file = Path(path).with_name(f"{Path(path).stem}-figure-{name}.png")
            with atomic_path(file) as scratch:
                figure.savefig(scratch, dpi=90)
            parts += [f"## {caption}", f"![{caption.partition(':')[0]}]({quote(file.name)})"]
    write_text(path, "\n\n".join(filter(None, parts)) + "\n")


def _sheet(results: Results, table: Table) -> Sheet:
    columns = [(view, measure) for view in table.views for measure in table.measures]
    header = [MEASURES[measure][0] + f", {view}" * (len(table.views) > 1) for view, measure in columns]
    against = ", ".join(filter(None, [table.against, table.against_view]))
    rows = []
    for row in results.rows(table):
        cells = [_level(row.cells[view][measure], MEASURES[measure][1]) for view, measure in columns]
        if against:
            p_value = "" if row.p_value is None else "<0.001" if row.p_value < 0.001 else f"{row.p_value:.3f}"
            cells[1:1] = _difference(row.difference, MEASURES[table.measures[0]][1]), p_value
        rows.append([row.run + f" ({row.n_seeds} seeds)" * (row.n_seeds < results.n_seeds), *cells])
    header[1:1] = [f"Less {against}", "p"] if against else []
    return Sheet(table.title, ["Run", *header], rows, table.note)


def _lengths(results: Results) -> Sheet:
    """How long the runs were, grouped by method and length."""
    groups: dict[tuple[str, float, int], dict[str, float]] = defaultdict(dict)
    for name, keys in results.keys.items():
        for key, run in zip(keys, results.runs[name], strict=True):
            if run and "curve" in run:
                settings = run["description"]["settings"]
                groups[settings["method"], settings["effort"], run["curve"]["steps"][-1]][key] = run[
                    "cpu_seconds"
                ]
    rows = [
        [method, f"{effort:.3g}", f"{steps:,.0f}", str(len(times)), f"{np.mean([*times.values()]):.1f}"]
        for (method, effort, steps), times in groups.items()
    ]
    note = (
        f"The study took {results.cpu_seconds / 60:.1f} CPU minutes. An effort of 1 is the method's usual "
        "length. Shorter runs may stop before they converge, which favours whatever learns soonest."
    )
    return Sheet("Run lengths", ["Method", "Effort", "PPO's steps", "Runs", "CPU seconds a run"], rows, note)


def _shown(estimate: Estimate, style: str) -> tuple[Estimate, str]:
    scale, style = (100, style[:-1] + "f") if style.endswith("%") else (1, style)
    return Estimate(*(scale * each for each in estimate)), style


def _level(estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return "-"
    (value, low, _), style = _shown(estimate, style)
    return f"{value:{style}}" + f" ± {value - low:{style}}" * bool(np.isfinite(low))


def _difference(estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return ""
    estimate, style = _shown(estimate, style)
    return f"{estimate if np.isfinite(estimate.low) else estimate.value:+{style}}"


def _text(text: str) -> str:
    """Names are users' own, and stay text."""
    return re.sub(r"[\\`*_\[\]<>|&$]", r"\\\g<0>", " ".join(text.split()))
