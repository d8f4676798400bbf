"""Ranking evaluated targets, with an interval on each difference."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..agents.agent import PolicyEvaluationAgent
from ..agents.report import assessments
from ..assessment.verdict import Assessment
from ..common.arrays import FloatArray
from ..reporting import Result
from ..reporting.comparison import Comparison, reading


class Entry(NamedTuple):
    """One target by one measure."""

    assessment: Assessment
    scores: FloatArray
    truth: float | None


def ranked(
    agents: Mapping[str, PolicyEvaluationAgent],
    results: Mapping[str, Result],
    baseline: str | None,
    failures: dict[str, str],
) -> Comparison:
    """Compare agents that learned from the same rows."""
    entries: dict[str, dict[str, Entry]] = {}
    for name, result in results.items():
        learner = agents[name].learner
        found = assessments(learner, bool(result.settings["log"])), learner.estimate().corrections
        for measure, one, fitted in zip(("start_value", "episode_return"), *found, strict=False):
            truth = reading(result, measure)["truth"]
            entries.setdefault(measure, {})[name] = Entry(one, fitted.scores, truth)
    by_value, by_return, gains = _ranking(entries["start_value"]), None, None
    if "episode_return" in entries:
        first = results[next(iter(entries["episode_return"]))]
        behavior = first.diagnostics["behavior_return"] if first.settings["log"] else None
        by_return = {"horizon": reading(first, "episode_return")["horizon"], "behavior": behavior}
        by_return |= _ranking(entries["episode_return"])
    if baseline is not None and baseline in results:
        measures = list(entries.items())[::-1]
        gains = {
            name: {measure: _gain(own[name], own[baseline]) for measure, own in measures}
            for name in (by_return or by_value)["order"]
            if name != baseline
        }
    return Comparison(
        results={name: results[name] for name in by_value.pop("order")},
        episode_return=by_return,
        baseline=None if gains is None else {"name": baseline, "gains": gains},
        failures=failures,
        **by_value,
    )


def _ranking(entries: Mapping[str, Entry]) -> dict[str, Any]:
    order = sorted(entries, key=lambda name: -entries[name].assessment.estimate)
    differences = []
    for higher, lower in itertools.combinations(order, 2):
        gap, interval = _difference(entries[higher], entries[lower])
        names = {"higher": higher, "lower": lower}
        differences.append(
            names | {"difference": gap, "interval": interval, "separated": interval[0] > 0}
        )
    truths = [truth for name in order if (truth := entries[name].truth) is not None]
    known, estimates = len(truths) == len(order), [entries[n].assessment.estimate for n in order]
    return {
        "order": order,
        "differences": differences,
        "rank_correlation": _rank_correlation(estimates, truths) if known else None,
        "regret": max(truths) - truths[0] if known else None,
    }


def _gain(candidate: Entry, baseline: Entry) -> dict[str, Any]:
    gain, (low, high) = _difference(candidate, baseline)
    decision = "better" if low > 0 else "worse" if high < 0 else "cannot tell"
    return {"gain": gain, "interval": (low, high), "decision": decision}


def _difference(first: Entry, second: Entry) -> tuple[float, tuple[float, float]]:
    """Both met the same episodes, so the luck that they share cancels."""
    one, other = first.assessment, second.assessment
    gap = one.estimate - other.estimate
    noise = one.noise.minus(other.noise, (first.scores, second.scores))
    margin = noise.margins(0.95)[0] + math.hypot(one.bias, other.bias)
    low, high = one.interval[0] - other.interval[1], one.interval[1] - other.interval[0]
    return gap, (max(gap - margin, low), min(gap + margin, high))


def _rank_correlation(estimates: list[float], truths: list[float]) -> float | None:
    """Spearman's, which is undefined if either side is all ties."""
    from scipy.stats import spearmanr

    varied = np.ptp(estimates) and np.ptp(truths)
    return float(spearmanr(estimates, truths).statistic) if varied else None
