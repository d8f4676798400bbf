"""WIS-LSTD against every baseline, each at its best setting: docs/baselines.md's figure and table.

Finished sweeps are kept in benchmarks/.cache/baselines. Delete that folder to measure anew.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import tyro
from tasks import CACHE, TASKS, Task

from wislstd.reporting import plot_curves
from wislstd.studies.sweep import sweep
from wislstd.studies.sweep.cells import grouped
from wislstd.studies.sweep.files import AXES, learning_panel
from wislstd.studies.sweep.results import Measure, Series, best
from wislstd.studies.sweep_options import SweepOptions

FIGURE = Path(__file__).parents[1] / "docs" / "images" / "baselines.png"
STEPS, SEEDS = 50_000, tuple(range(5))
FEATURES = {
    "car-dqn": "tiles:tiles=10,tilings=8",
    "acrobot-ppo": "random-fourier:n_features=256,bandwidth=2",
    "lake": "one-hot",
}
GRIDS: dict[str, dict[str, Any]] = {
    "main": {
        "estimator": ("auto", "wis-lstd", "ois-lstd", "td", "gtd", "ois", "wis", "pdis", "wdr"),
        "trace_decay": (0.0, 0.5, 0.75, 0.9, 0.97),
        "ridge": (0.001, 0.1, 1.0, 10.0, 100.0, 1000.0, 10_000.0),
        "step_size": (0.01, 0.03, 0.1, 0.3, 1.0, 3.0),
        "correction": (0.003, 0.03, 0.3),
    },
    "etd": {  # Its follow-on trace is heavy-tailed, so it wants far smaller steps.
        "estimator": ("etd",),
        "trace_decay": (0.0, 0.5, 0.75, 0.9, 0.97, 1.0),
        "step_size": (0.00003, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1),
    },
}
ORDER = ("auto", "wis-lstd", "ois-lstd", "td", "gtd", "etd", "wdr", "pdis", "wis", "ois")
MEASURES: tuple[Measure, ...] = ("value_error", "start_error")
FLAT = 1.02
"""A best value on the edge of its grid is on a plateau if its neighbour is within this factor."""


def main(jobs: int = 1) -> None:
    """Run the sweeps, draw the figure and print the table."""
    panels, tasks = [], [task for name in FEATURES for task in TASKS if task.name == name]
    rows = {name: [f"`{name}`"] for name in ORDER}
    for task in tasks:
        estimators = grouped(_series(task, jobs), lambda one: one.setting.estimator)
        for name, row in rows.items():
            row.append(" / ".join(_cell(estimators[name], measure) for measure in MEASURES))
        for measure in MEASURES:
            chosen = [_best(estimators[name], measure) for name in ORDER]
            panels.append(learning_panel(task.env, chosen, measure))
    for row in (["Estimator", *(task.env for task in tasks)], ["---"] * 4, *rows.values()):
        print("|", " | ".join(row), "|")
    plot_curves(FIGURE, panels)


def _series(task: Task, jobs: int) -> Iterator[Series]:
    for name, grid in GRIDS.items():
        options = SweepOptions(
            env=task.env,
            target=task.source(task.env),
            steps=STEPS,
            features=(FEATURES[task.name],),
            seed=SEEDS,
            jobs=jobs,
            resume=True,
            out=CACHE / "baselines" / f"{task.name}-{name}",
        )
        yield from sweep(replace(options, **grid)).series


def _best(candidates: list[Series], measure: Measure) -> Series:
    scored = [one for one in candidates if math.isfinite(one.final(measure)[0])]
    return best(scored, measure) if scored else candidates[0]


def _cell(candidates: list[Series], measure: Measure) -> str:
    """The best setting's mean error, with † if a wider grid might lower it."""
    chosen = _best(candidates, measure)
    if math.isnan(mean := chosen.final(measure)[0]):
        return "–"
    axes = [axis for axis in AXES if getattr(chosen.setting, axis) is not None]
    edge = any(_on_a_sloping_edge(candidates, chosen, axis, measure) for axis in axes)
    return f"{mean:.3g}{'†' * edge}"


def _on_a_sloping_edge(
    candidates: list[Series], chosen: Series, axis: str, measure: Measure
) -> bool:
    """Whether a wider grid might help. λ cannot go below 0 or above 1."""
    by_value = grouped(candidates, lambda one: getattr(one.setting, axis))
    values, value = sorted(by_value), getattr(chosen.setting, axis)
    if value not in (values[0], values[-1]) or (axis == "trace_decay" and value in (0, 1)):
        return False
    neighbour = _best(by_value[values[1 if value == values[0] else -2]], measure)
    return not neighbour.final(measure)[0] <= FLAT * chosen.final(measure)[0]


if __name__ == "__main__":
    tyro.cli(main)
