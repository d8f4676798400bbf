"""A sweep's files: tidy tables, learning curves, sensitivity plots and TensorBoard runs."""

import csv
import math
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import Any

from ...common.archive import atomic
from ...fitting.running import Variant
from ...reporting import Curve, Dashboard, Panel, plot_curves, printable
from .cells import Score, grouped
from .results import AXES, Behavior, Measure, Series, SweepResult, best

__all__ = ["AXES", "learning_panel", "write_files"]

COLUMNS = ("behavior", "epsilon", *Variant._fields, "seed", *Score._fields)
TAGS: dict[Measure, str] = {
    "value_error": "value_error/rmse",
    "start_error": "start_value/error",
    "start_value": "start_value/estimate",
}
MAX_PANELS, MAX_CURVES = 60, 10


def write_files(result: SweepResult, folder: Path) -> None:
    """Write everything anew."""
    _write_table(folder / "results.csv", _rows(result.series, slice(-1, None)))
    _write_table(folder / "curves.csv", _rows(result.series, slice(None)))
    learning, sensitivity = [], []
    for behavior, estimators in result.by_estimator().items():
        panels = {name: own for name, own in estimators.items() if len(own) > 1}
        if len(estimators) > 1 or not panels:
            chosen = [best(candidates) for candidates in estimators.values()]
            panels = {f"{'best' if behavior.truth else 'median'} settings": chosen} | panels
        for (name, own), measure in product(panels.items(), _measures(behavior)):
            whole = learning_panel(f"Behavior {behavior}: {name}", own, measure)
            curves, firsts = list(whole.curves.items()), range(0, len(whole.curves), MAX_CURVES)
            learning += [replace(whole, curves=dict(curves[i : i + MAX_CURVES])) for i in firsts]
        sensitivity += [_sensitivity_panel(behavior, estimators, axis) for axis in AXES]
    for name, pictured in (("curves.png", learning), ("sensitivity.png", sensitivity)):
        if drawn := [panel for panel in pictured if panel.curves]:
            plot_curves(folder / name, drawn[:MAX_PANELS])
    _write_runs(folder / "tensorboard", result.series)


def learning_panel(title: str, series: list[Series], measure: Measure) -> Panel:
    """Mean curves of one series for each estimator, or of one estimator's settings."""
    mixed = len({one.setting.estimator for one in series}) == len(series)
    names = [one.setting.estimator if mixed else one.describe(series) for one in series]
    curves = _drawable({name: one.curve(measure) for name, one in zip(names, series, strict=True)})
    label, errors = measure.replace("_", " "), measure != "start_value"
    return Panel(title, "steps", label, curves, x_scale="log", log_y=errors)


def _sensitivity_panel(
    behavior: Behavior, estimators: Mapping[str, list[Series]], axis: str
) -> Panel:
    """The score at each value of one setting, with the others at their best for that value."""
    measure, lines = _measures(behavior)[0], {}
    for name, candidates in estimators.items():
        maps = grouped(candidates, lambda one: one.setting.features)
        for features, own in maps.items():
            if len(values := grouped(own, attrgetter(f"setting.{axis}"))) > 1:
                label = f"{name}, {features}" if len(maps) > 1 else name
                lines[label] = {x: best(values[x]).final(measure) for x in sorted(values)}
    label, errors = measure.replace("_", " "), measure != "start_value"
    title, curves = f"Behavior {behavior}", _drawable(lines)
    return Panel(title, AXES[axis], label, curves, bars=True, x_scale="even", log_y=errors)


def _measures(behavior: Behavior) -> list[Measure]:
    return ["value_error", "start_error"] if behavior.truth else ["start_value"]


def _drawable(lines: Mapping[str, Mapping[Any, tuple[float, float]]]) -> dict[str, Curve]:
    return {
        label: Curve(list(line), *zip(*line.values(), strict=True))
        for label, line in lines.items()
        if any(math.isfinite(mean) for mean, _ in line.values())
    }


def _rows(series: Iterable[Series], points: slice) -> Iterator[tuple[Any, ...]]:
    for one in series:
        for seed, curve in one.curves.items():
            for point in curve[points]:
                yield one.behavior.name, one.behavior.epsilon, *one.setting, seed, *point


def _write_table(path: Path, rows: Iterable[tuple[Any, ...]]) -> None:
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(COLUMNS)
        writer.writerows([_inert(c) if isinstance(c, str) else c for c in row] for row in rows)


def _inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    text = printable(text)
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text


def _write_runs(folder: Path, series: list[Series]) -> None:
    """One run for each setting and behavior, with its means over seeds."""
    if folder.exists():
        shutil.rmtree(folder)
    behaviors, taken = {one.behavior for one in series}, Counter[str]()
    for one in series:
        parts = [
            str(one.behavior) * (len(behaviors) > 1),
            one.setting.estimator,
            one.describe(series),
        ]
        name = re.sub(r"[^\w.=+-]+", "_", " ".join(parts).replace("λ", "lambda"), flags=re.A)
        taken[name := name.strip("_.")[:200]] += 1
        name += f"_{taken[name]}" * (taken[name] > 1)
        with Dashboard(folder / name) as board:
            settings = {"behavior": str(one.behavior), **one.setting._asdict()}
            board.hyperparameters({k: v for k, v in settings.items() if v is not None})
            for measure, tag in TAGS.items():
                if math.isfinite(one.final(measure)[0]):  # The view shows a curve's last point.
                    for steps, (mean, _) in one.curve(measure).items():
                        board.scalar(tag, steps, mean)
            failures = sum(point.failure is not None for point in one.finals)
            board.scalar("fit/failed_seeds", one.finals[0].steps, failures)
