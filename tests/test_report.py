import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gbwm_gym import Problem, Scenarios, compare, solve
from gbwm_gym.analysis.report import plot_policy_map, report_html, words
from gbwm_gym.markets import draw
from gbwm_gym.strategies import Record, equal_weights
from tests.made_up import FAMILY, random_policy

MARKUP = '</style><script>alert(1)</script><img src=x> $\\frac$ {{7*7}} "&'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


def trained():
    curve = {key: np.array([0.2, 0.5, 0.6]) for key in ("seconds", "steps", "utility", "success_rate")}
    strategy = random_policy(FAMILY.replace(downside={"floor": 90_000}))
    record = Record(
        method="default",
        seed=4711,
        versions={"torch": "2.13"},
        data_digest="ab" * 32,
        drawn=True,
        split_sizes=(14, 3, 3),
        seen=np.zeros((1, 4)),
        typical_wealth=np.ones(7),
        curve=curve,
        baselines={"equal weights": equal_weights(strategy.problem, strategy.assets)},
    )
    return replace(strategy, record=record)


def crowded():
    assets = [MARKUP, "x" * 150, *(f"asset {number}" for number in range(48))]
    return random_policy(
        Problem(
            years=30,
            inflation=0.02,
            initial_weights={MARKUP: 1},
            goals=[{"name": f"{MARKUP} {i}", "year": i // 10 + 1, "amount": 500} for i in range(300)],
            limits={MARKUP: {"assets": assets[:2], "max": 0.5}},
            market={"model": "lognormal", "assets": assets, "means": [0.04] * 50, "deviations": [0.2] * 50},
        ),
        forecaster=None,
    )


def mix(**plan):
    return equal_weights(Problem(years=3, **plan), draw(FAMILY, 1).assets)


CASES = {
    "trained": trained,
    "frontier": lambda: solve(Problem.built_in("frontier"), 1e-3).strategy,
    "crowded": crowded,
    "hopeless": lambda: mix(initial_wealth=0, cash_flows=[{"first_year": 1, "last_year": 3, "amount": -10}]),
    "certain": lambda: mix(initial_wealth=1e12, goals=[{"year": 0, "amount": 5}]),
}


@pytest.fixture(scope="module")
def pages():
    strategies = {name: make() for name, make in CASES.items()}
    return {
        name: report_html(compare(s, scenarios=draw(s.problem, 300, 1))) for name, s in strategies.items()
    }


def text_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", "", page)).split())


def test_each_kind_of_plan_is_described(pages):
    expected = {
        "trained": [
            "Car (year 3): the chance",
            "Learning curve",
            "seed 4711",
            "ab" * 32,
            "floor of 90,000",
            "torch 2.13",
        ],
        "frontier": ["of the optimum", "portfolio_14"],
        "crowded": ["300 goals", f"{MARKUP} 299 (year 30)", "40 more"],
        "hopeless": ["in none of 300", "cannot succeed", "runs out in 100% of markets, typically in year 1."],
        "certain": ["in all of 300", "never missed"],
    }
    for name, phrases in expected.items():
        text = text_of(pages[name])
        assert [phrase for phrase in phrases if phrase not in text] == []
        assert not re.search(r"\b(nan|inf)\b", text)
        assert not re.search(r'<script|<img|(href|src)="(?!#|data:)', pages[name])


def test_the_lead_matches_a_worked_example():
    problem = Problem(years=1, inflation=0, goals=[{"name": "House", "year": 1, "amount": 110_000}])
    scenarios = Scenarios(np.array([-0.3, -0.1, 0.05, 0.2, 0.4]).reshape(5, 1, 1), ("fund",))
    own = SimpleNamespace(decide=lambda **_: SimpleNamespace(weights=np.ones(1)))  # any object with `decide`
    text = text_of(report_html(compare(own, problem, scenarios)))
    assert "meets its goal in 40% of 5 simulated markets" in text
    assert "wealth is typically 90,000, or 20,000 short. The worst 5% of markets end with 70,000 on" in text


def test_runs_of_reused_years_are_not_called_forecasting():
    # Good and bad years alternate, so every path meets the goal, and three shuffled paths in four.
    years = (
        np.tile([[0.3, -0.1], [-0.1, 0.3]], (200, 1))[..., None] + np.arange(400)[:, None, None] % 5 / 1000
    )
    problem = Problem(
        years=2, inflation=0, goals=[{"year": 2, "amount": 110_000}], market={"model": "history"}
    )
    comparison = compare(equal_weights(problem, ("fund",)), problem, Scenarios(years, ("fund",)))
    assert comparison.evaluation.success_rate - comparison.shuffled.success_rate == pytest.approx(
        0.25, abs=0.05
    )
    text = text_of(report_html(comparison))
    assert "no sign of skill" in text and "by block bootstrap" in text
    assert not re.search("forecast|predictab|patterns", text)


def test_only_certainty_is_shown_as_certain():
    assert list(map(words.chance, (0, 1e-4, 0.004, 0.5, 0.996, 0.9999))) == [
        "0%",
        "under 0.1%",
        "0.4%",
        "50%",
        "99.6%",
        "over 99.9%",
    ]


def test_the_map_shows_the_optimum_gambling_when_behind():
    strategy = CASES["frontier"]()
    mesh = plot_policy_map(strategy).collections[0]
    wealth, risk = mesh.get_coordinates()[:-1, 0, 1], mesh.get_array()[:, 8]
    mu, sigma = np.array([strategy.problem.frontier.mu, strategy.problem.frontier.sigma])
    deviations = np.exp(mu) * np.sqrt(np.expm1(sigma**2))
    assert risk[wealth.searchsorted([130, 220])].tolist() == pytest.approx(deviations[[-1, 0]], rel=0.03)


def test_evaluate_writes_the_report(gbwm):
    CASES["certain"]().save("s.gbwm")
    assert gbwm("evaluate", "s.gbwm", "--report", "r.html").status == 0
    assert "in all of 15,000" in Path("r.html").read_text(encoding="utf-8")


MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(Array.from(frames, frame => {
  const all = selector => Array.from(frame.document.querySelectorAll(selector));
  const box = element => element.getBoundingClientRect();
  const outside = (inner, outer) => inner.left < outer.left - 1 || inner.right > outer.right + 1;
  return {
    overflow: frame.document.documentElement.scrollWidth - frame.innerWidth,
    charts: all("svg").map(svg => box(svg).width),
    clipped: all("svg text").filter(t => outside(box(t), box(t.closest("svg")))).map(t => t.textContent),
    foreign: all("script, img").length + frame.performance.getEntriesByType("resource").length,
    text: frame.document.body.innerText,
  };
}))</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is absent")
def test_it_fits_wide_and_narrow_screens_in_chromium(pages, tmp_path):
    views = [(name, width) for name in pages for width in (1280, 360)]
    frames = (
        f'<iframe width="{width}" srcdoc="{html.escape(pages[name])}"></iframe>' for name, width in views
    )
    (tmp_path / "frames.html").write_text(
        f'<meta charset="utf-8">{MEASURE}{"".join(frames)}', encoding="utf-8"
    )
    flags = [
        *(
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
        ),
        *("--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"),
        *["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0),
    ]
    command = [CHROMIUM, *flags, "--dump-dom", (tmp_path / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    results = json.loads(html.unescape(re.search(r"(?s)<body>(.*)</body>", dom)[1]))
    for (name, width), seen in zip(views, results, strict=True):
        assert (max(seen["overflow"], 0), seen["clipped"], seen["foreign"]) == (0, [], 0), (name, width)
        assert len(seen["charts"]) == 3 + (name == "trained")
        assert min(seen["charts"]) > 300
        assert (MARKUP in seen["text"]) == (name == "crowded")
