"""Each finding of the thesis, decided by paired intervals over seeds."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.arrays import Array
from sb3_extensions.study.results import Results, over_seeds
from sb3_extensions.study.thesis import (
    AGENTS,
    BASED,
    EQUAL_WEIGHTS,
    FORECASTERS,
    FREE,
    GOAL_SCALES,
    LAGS,
    PROPOSED,
    RANDOM_WALK,
    cloned,
    on_history,
    shaped,
    with_goal,
)

HOLDS, FAILS, UNCLEAR = "holds", "does not hold", "not distinguishable"
NEGLIGIBLE = 0.015  # of success: what the thesis puts down to its seeds
Band = tuple[float, float]
_ABOVE, _BELOW, _ALIKE = (0, np.inf), (-np.inf, 0), (-NEGLIGIBLE, NEGLIGIBLE)
_LEARNT = 0.9  # of a run's own gain


class Finding(NamedTuple):
    """A claim about several cases holds if each does. `estimate` is that of the least favourable `case`."""

    claim: str
    thesis: str
    case: str
    estimate: Estimate
    style: str
    verdict: str


def verdict(estimate: Estimate, band: Band) -> str:
    """Whether the interval lies inside the band that a claim names, outside it, or across its edge."""
    if band[0] < estimate.low and estimate.high < band[1]:
        return HOLDS
    return FAILS if estimate.high < band[0] or estimate.low > band[1] else UNCLEAR


def findings(results: Results) -> list[Finding]:
    """Those that the study has all the runs for."""
    decided = []
    for claim, thesis, cases, band, style in _claims(results) if results.is_thesis else ():
        estimates = {name: each for name, gaps in cases.items() if (each := over_seeds(gaps)) is not None}
        if cases and len(estimates) == len(cases):
            case = _least_favourable(estimates, band)
            decided.append(
                Finding(claim, thesis, case, estimates[case], style, verdict(estimates[case], band))
            )
    return decided


def _least_favourable(estimates: dict[str, Estimate], band: Band) -> str:
    def rank(case: str) -> tuple[int, float]:
        each = estimates[case]
        room = min(each.value - band[0], band[1] - each.value)
        return (FAILS, UNCLEAR, HOLDS).index(verdict(each, band)), room

    return min(estimates, key=rank)


def _claims(results: Results) -> Iterator[tuple[str, str, dict[str, Array], Band, str]]:
    """The claim, the thesis's figure, each case's differences by seed, their claimed band and format."""
    value, both, rate, money = results.values, (FREE, BASED), ".1%", ",.0f"

    def each(names: Iterable[str], difference: Callable[[str], Array]) -> dict[str, Array]:
        return {name: difference(name) for name in names}

    def gains(names: Iterable[str], over: str, *cell: str, name_of: Callable = str) -> dict[str, Array]:
        return each(names, lambda name: value(name_of(name), *cell) - value(name_of(over), *cell))

    def changes(names: Iterable[str], changed: Callable[[str], str], measure: str) -> dict[str, Array]:
        return each(names, lambda name: value(changed(name), "test", measure) - value(name, "test", measure))

    def hindsight(name: str) -> str:
        return cloned(name, "hindsight")

    def probed(name: str, measure: str = "success_rate") -> Array:
        return value(shaped(name), "perfect", measure) - value(shaped(name), "test", measure)

    def sooner(scale: float) -> Array:
        return _learning_time(results, with_goal(BASED, scale)) - _learning_time(
            results, with_goal(FREE, scale)
        )

    yield "VAR(3) forecasts raise success", "+3.5", gains([BASED], FREE), _ABOVE, rate
    yield "Every forecaster raises success", "+1.9 to +3.5", gains(FORECASTERS, FREE), _ABOVE, rate
    cases = gains(FORECASTERS, FREE, name_of=shaped)
    yield "So it does with the shaped reward", "+1.6 to +3.1", cases, _ABOVE, rate
    yield "So it does within limits", "+2.8 to +4.3", gains(FORECASTERS, FREE, "limits"), _ABOVE, rate
    cases = gains(FORECASTERS, FREE, "test", "conditional_value_at_risk")
    yield "Every forecaster raises CVaR (lowers risk)", "+78,000 to +123,000", cases, _ABOVE, money
    cases = gains(["AR(1)-H", "VAR(1)-H"], FREE)
    yield "Forecasters fitted on one history raise success", "+2.3 to +3.2", cases, _ABOVE, rate
    usual = np.mean([value(name) for name in FORECASTERS], axis=0)
    cases = each(FORECASTERS, lambda name: value(name) - usual)
    yield "Forecasters' success is alike (each less their mean)", "-0.8 to +0.8", cases, _ALIKE, rate
    yield "The DyBM's success is like VAR(3)'s", "-0.4", gains(["DyBM"], BASED), _ALIKE, rate
    cases = gains(LAGS, BASED, name_of=shaped)
    yield "More lags than 3 hardly change success", "-1.2 to -0.3", cases, _ALIKE, rate
    cases = changes([FREE], shaped, "success_rate")
    yield "The shaped reward raises model-free success", "+1.5", cases, _ABOVE, rate
    cases = changes(AGENTS, shaped, "mean_wealth")
    yield "The shaped reward raises every agent's mean wealth", "+381,000 to +614,000", cases, _ABOVE, money
    cases = each(AGENTS, lambda name: value(name, "limits") - value(name))
    yield "Limits lower every agent's success", "-6.7 to -4.7", cases, _BELOW, rate
    yield "Cloning lowers success", "-3.2 and -1.8", changes(both, hindsight, "success_rate"), _BELOW, rate
    yield (
        "Cloning raises mean wealth",
        "+41,000 and +161,000",
        changes(both, hindsight, "mean_wealth"),
        _ABOVE,
        money,
    )
    cases = changes(both, hindsight, "downside_deviation_ratio")
    yield "Cloning lowers the DDR", "-0.10 and -0.02", cases, _BELOW, ".3f"
    cases = each(both, lambda name: value(cloned(name, "goal-aware")) - value(hindsight(name)))
    yield (
        "An expert that knows the goal gives more success than hindsight",
        "conjectured",
        cases,
        _ABOVE,
        rate,
    )
    claim = "Forecasts speed up learning (the share of the run that 90% of its gain takes)"
    yield claim, "slightly", {BASED: sooner(1)}, _BELOW, rate
    cases = {f"goal x {GOAL_SCALES[-1]:g}": sooner(GOAL_SCALES[-1]) - sooner(1)}
    yield "They speed it up more for a higher goal", "seen in a plot", cases, _BELOW, rate
    cases = gains([BASED], FREE, "backtest", "final_wealth", name_of=on_history)
    yield "On history, forecasts raise final wealth", "+197,000", cases, _ABOVE, money
    cases = gains(both, EQUAL_WEIGHTS, "backtest", "final_wealth", name_of=on_history)
    yield "On history, both agents end above equal weights", "+55,000 and +251,000", cases, _ABOVE, money
    for claim, network, feature, ahead in [
        ("Wealth matters most to the critic (its lead over the next feature)", "critic", "wealth", ()),
        ("Time matters next most to the critic", "critic", "time", ("wealth",)),
        ("Wealth matters most to the actor", "actor", "wealth", ()),
    ]:
        cases = {name: _lead(results, name, network, feature, ahead) for name in both}
        yield claim, "seen in a plot", cases, _ABOVE, ".3f"
    yield (
        "Perfect predictions raise every agent's success",
        "+1.1 to +8.1",
        each(FORECASTERS, probed),
        _ABOVE,
        rate,
    )
    riches = each(FORECASTERS, lambda name: probed(name, "median_wealth"))
    accurate = [riches.pop(name) for name in (BASED, "DyBM")]
    cases = {"against the other four": np.mean(accurate, axis=0) - np.mean([*riches.values()], axis=0)}
    yield "They raise median wealth most with VAR(3) and the DyBM", "+3,121,000", cases, _ABOVE, money
    cases = gains(FORECASTERS, RANDOM_WALK, "forecasts", "error")
    yield "Every forecaster errs less than a random walk", "-0.071 to -0.020", cases, _BELOW, ".4f"
    for name in PROPOSED:
        yield f"{name} gives more success than VAR(3)", "proposed", gains([name], BASED), _ABOVE, rate


def _learning_time(results: Results, run: str) -> Array:
    """By seed, the share of the run by which validation success has made most of its whole gain."""

    def share(curve: dict[str, list[float]]) -> float:
        best = np.maximum.accumulate(curve["success_rate"])
        reached = np.argmax(best - best[0] >= _LEARNT * (best[-1] - best[0]))
        return curve["steps"][reached] / curve["steps"][-1]

    return np.array([share(curve) if curve else np.nan for curve in results.found(run, "curve")])


def _lead(results: Results, run: str, network: str, feature: str, ahead: tuple[str, ...]) -> Array:
    """By seed, a feature's importance less the largest of the others', those `ahead` of it left out."""

    def lead(sizes: dict[str, float]) -> float:
        return sizes[feature] - max(size for name, size in sizes.items() if name not in (feature, *ahead))

    return np.array([lead(sizes) if sizes else np.nan for sizes in results.found(run, "shapley", network)])
