"""The accuracy benchmark's figure: every run's error and interval, by task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wislstd.reporting import save_figure

REACH = 30
"""The axis ends at this percentage of the scale. Larger errors are drawn as arrows."""
COLORS = {True: "C0", False: "C3"}


def plot(runs: Sequence[Any], path: Path) -> None:
    """Covered tasks on the left, and hard ones on the right."""
    figure = Figure(figsize=(11, 7), dpi=100, layout="constrained")
    for axes, hard in zip(figure.subplots(1, 2), (False, True), strict=True):
        own = [one for one in runs if one.hard == hard]
        tasks = list({one.task: one.set_aside for one in own}.items())
        for row, (name, _) in enumerate(tasks):
            seeds = [one for one in own if one.task == name]
            for y, one in zip(row + np.linspace(-0.3, 0.3, len(seeds)), seeds, strict=True):
                color, error = COLORS[one.reliable], 100 * one.error
                axes.plot([100 * one.low, 100 * one.high], [y, y], color=color, lw=1, alpha=0.6)
                marker = "o" if abs(error) < REACH else "<>"[int(error > 0)]
                axes.plot(np.clip(error, -REACH, REACH), y, marker, color=color, markersize=3.5)
        axes.axvline(0, color="black", lw=0.8)
        axes.set_yticks(range(len(tasks)), [name + " *" * aside for name, aside in tasks])
        axes.set(xlim=(-REACH - 1, REACH + 1), ylim=(len(tasks) - 0.5, -0.5))
        axes.set_title(f"{'Hard' if hard else 'Covered'} tasks (* set aside)")
        axes.set_xlabel("start-value error and 95% interval, % of scale")
    handles = [Line2D([], [], color=color, marker="o") for color in COLORS.values()]
    figure.legend(handles, ["reliable", "unreliable"], loc="outside lower center", ncols=2)
    save_figure(path, figure)
