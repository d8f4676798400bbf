"""Pictures of a value function and of a comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..common.archive import atomic
from ..common.arrays import Array, FloatArray
from ..common.bins import binned, explained

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BINS = 48


def save_figure(path: Path, figure: "Figure") -> None:
    """Write a PNG, atomically."""
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png")


def estimate_against_truth(estimates: FloatArray, truths: FloatArray) -> "Figure":
    """One point for each probe state. A perfect estimate lies on the diagonal."""
    figure, axes = _figure("Estimate against truth", "true value", "estimated value")
    axes.plot(truths, estimates, ".", markersize=5, alpha=0.5)
    axes.axline((float(truths.mean()),) * 2, slope=1, color="0.4", linewidth=1)
    return figure


def value_surface(states: Array, values: FloatArray) -> "Figure":
    """The mean value of visited states, over the two columns that explain most of it."""
    title = "Estimated value of visited states"
    if states.shape[1] == 1:
        figure, axes = _figure(title, "observation", "value")
        distinct, first = np.unique(states[:, 0], return_index=True)
        axes.plot(distinct, values[first], ".")
        return figure
    shares = [explained(column, values, 10) for column in states.T]
    across, up = sorted(np.argsort(shares)[-2:])
    (x, x_edges), (y, y_edges) = binned(states[:, across], BINS), binned(states[:, up], BINS)
    shape = len(y_edges) - 1, len(x_edges) - 1
    totals, counts = np.zeros((2, *shape))
    np.add.at(totals, (y, x), values)
    np.add.at(counts, (y, x), 1)
    figure, axes = _figure(title, f"observation[{across}]", f"observation[{up}]")
    mesh = axes.pcolormesh(x_edges, y_edges, np.ma.divide(totals, counts))
    figure.colorbar(mesh, ax=axes)
    return figure


def imagined_states(logged: Array, imagined: Array, telling: Sequence[int]) -> "Figure":
    """The target's states in a learned model, over the logged ones, in two columns."""
    shifts = np.abs(imagined.mean(axis=0) - logged.mean(axis=0)) / (logged.std(axis=0) + 1e-12)
    ranked = [*telling, *np.argsort(-shifts).tolist()]
    columns = [column for column in dict.fromkeys(ranked) if column < logged.shape[1]][:2]
    labels = [*(f"observation[{column}]" for column in columns), "density"]
    figure, axes = _figure("Where the target would go", *labels[:2])
    for rows, label, color in ((logged, "logged", "0.7"), (imagined, "target, imagined", "C3")):
        if len(columns) == 1:
            axes.hist(rows[:, 0], BINS, density=True, color=color, alpha=0.6, label=label)
        else:
            axes.plot(*rows[:, columns].T, ".", markersize=2, color=color, label=label)
    axes.legend(loc="upper right", markerscale=4)
    return figure


def ranking(
    what: str,
    names: Sequence[str],
    estimates: Sequence[float],
    intervals: Sequence[tuple[float, float]],
    reliable: Sequence[bool],
    truths: Sequence[float] | None,
) -> "Figure":
    """Estimates with their intervals, the first name on top."""
    figure, axes = _figure(f"{what.capitalize()}s with 95% intervals", what, "")
    figure.set_size_inches(8, 1.6 + 0.45 * len(names))
    figure.set_layout_engine("constrained")
    rows, colors = -np.arange(len(names)), ["C0" if sound else "C3" for sound in reliable]
    lows, highs = zip(*intervals, strict=True)
    axes.hlines(rows, lows, highs, colors=colors)
    axes.scatter(estimates, rows, c=colors, label="estimate")
    if truths is not None:
        axes.scatter(truths, rows, marker="x", color="black", label="truth")
        figure.legend(loc="outside right upper")
    labels = [
        name + " (unreliable)" * (not sound) for name, sound in zip(names, reliable, strict=True)
    ]
    axes.set_yticks(rows, labels, parse_math=False)
    axes.set_ylim(0.4 - len(names), 0.6)
    return figure


def _figure(title: str, x_label: str, y_label: str) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.6, 4.2), dpi=100)  # Fixed margins: a layout engine draws twice.
    figure.subplots_adjust(left=0.16, right=0.96, bottom=0.13, top=0.91)
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
    return figure, axes
