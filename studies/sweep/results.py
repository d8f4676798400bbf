"""A sweep's results: means over seeds, each estimator's best setting, and the printed table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal, get_args

import numpy as np
from scipy.special import stdtrit

from ...fitting.running import Variant
from ...reporting import number, printable, table
from ...truth import Truth
from .cells import Score, grouped

__all__ = ["Behavior", "Measure", "Series", "SweepResult", "best"]

Measure = Literal["start_value", "start_error", "value_error"]

SHOWN_FAILURES = 3
AXES = {"trace_decay": "λ", "ridge": "ridge", "step_size": "step size", "correction": "correction"}


@dataclass(frozen=True, eq=False)
class Behavior:
    """A behavior as it was named, with the truth at the states that it visits."""

    name: str
    epsilon: float | None
    truth: Truth | None

    def __str__(self) -> str:
        name = "/".join(PurePath(self.name).parts[-2:])
        return name if self.epsilon is None else f"{name}, epsilon {self.epsilon:g}"


@dataclass(frozen=True)
class Series:
    """One setting under one behavior, with each seed's learning curve."""

    behavior: Behavior
    setting: Variant
    curves: dict[int, list[Score]]

    @property
    def finals(self) -> list[Score]:
        """Each seed's last point."""
        return [curve[-1] for curve in self.curves.values()]

    def final(self, measure: Measure) -> tuple[float, float]:
        """The mean over seeds, and half the width of its 95% interval. NaN if a seed failed."""
        return _mean([getattr(point, measure) for point in self.finals])

    def curve(self, measure: Measure) -> dict[int, tuple[float, float]]:
        """`final`, at each number of steps where every seed has a point."""
        seeds = [{p.steps: getattr(p, measure) for p in curve} for curve in self.curves.values()]
        shared = sorted(set(seeds[0]).intersection(*seeds))
        return {steps: _mean([seed[steps] for seed in seeds]) for steps in shared}

    def describe(self, among: Sequence["Series"] = ()) -> str:
        """The settings without the estimator's name, or only those that vary `among` these."""
        parts = []
        for name, label in {"features": "", **AXES}.items():
            values = {getattr(one.setting, name) for one in among} - {None}
            if (value := getattr(self.setting, name)) is not None and len(values) != 1:
                parts.append(f"{label} {value:g}" if label else value)
        return ", ".join(parts)


def best(candidates: Sequence[Series], measure: Measure | None = None) -> Series:
    """The lowest mean error among the settings that no seed failed.

    The error is the value error where there is one, unless `measure` says otherwise. Without
    truth nothing is best, and the setting with the median estimate stands for the others.
    """
    sound = [one for one in candidates if not any(point.failure for point in one.finals)]
    if not sound:
        return candidates[0]
    if sound[0].behavior.truth is None:
        return sorted(sound, key=lambda one: one.final("start_value")[0])[(len(sound) - 1) // 2]
    by = measure or ("start_error" if sound[0].finals[0].value_error is None else "value_error")
    return min(sound, key=lambda one: one.final(by)[0])


@dataclass(frozen=True, repr=False)
class SweepResult:
    """Every setting under every behavior. Printing it gives a table of them."""

    series: list[Series]
    doubts: list[str]
    """Faults of the data, which no setting repairs."""

    def by_estimator(self) -> dict[Behavior, dict[str, list[Series]]]:
        """The series of each behavior and estimator."""
        behaviors = grouped(self.series, lambda one: one.behavior)
        return {b: grouped(own, lambda one: one.setting.estimator) for b, own in behaviors.items()}

    def __repr__(self) -> str:
        blocks = [f"UNRELIABLE: {doubt}" for doubt in self.doubts]
        blocks += [_block(*pair) for pair in self.by_estimator().items()]
        cells = [point for one in self.series for point in one.finals]
        if failures := [point.failure for point in cells if point.failure]:
            causes = [f"  {printable(cause)}" for cause in dict.fromkeys(failures)]
            count = f"{len(failures):,} of {len(cells):,} cells failed:"
            blocks.append("\n".join([count, *causes[:SHOWN_FAILURES]]))
        return "\n\n".join(blocks)


def _block(behavior: Behavior, estimators: dict[str, list[Series]]) -> str:
    truth, rows = behavior.truth, []
    measures: tuple[Measure, ...] = get_args(Measure)[: None if truth else 1]
    for name, candidates in estimators.items():
        chosen = best(candidates) if truth and len(candidates) > 1 else None
        for one in candidates:
            failed = any(point.failure for point in one.finals)
            cells = ["failed" if failed else _shown(one, measure) for measure in measures]
            rows.append([name, *cells, "*" * (one is chosen and not failed), one.describe() or "-"])
    facts = "no truth, so no setting is best"
    if truth is not None:
        facts = f"true start value {number(truth.start_value)} ± {truth.standard_error:.2g}, "
        facts += f"value error of a constant guess {truth.constant_error:.3g}"
    header = [
        "estimator",
        *(m.replace("_", " ") for m in measures),
        "best" * bool(truth),
        "setting",
    ]
    return printable(f"Behavior {behavior}: {facts}") + "\n" + table(header, rows)


def _shown(series: Series, measure: Measure) -> str:
    mean, margin = series.final(measure)
    return "-" if math.isnan(mean) else number(mean) + f" ± {margin:.2g}" * (margin > 0)


def _mean(values: Sequence[float | None]) -> tuple[float, float]:
    """Student's interval, which one seed does not have."""
    sample, count = np.array(values, float), len(values)
    spread = sample.std(ddof=1) * stdtrit(count - 1, 0.975) if count > 1 else math.nan
    return float(sample.mean()), float(spread / count**0.5)
