"""Mean curves with their uncertainty, in a grid of panels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .plots import save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Curve:
    """mean ± error at each x. Points that are not finite leave a gap."""

    x: ArrayLike
    mean: ArrayLike
    error: ArrayLike


@dataclass(frozen=True)
class Panel:
    """One pair of axes, with its curves by label."""

    title: str
    x_label: str
    y_label: str
    curves: Mapping[str, Curve]
    bars: bool = False
    """Error bars at each point, instead of a band."""
    x_scale: Literal["linear", "log", "even"] = "linear"
    """"even" gives each distinct x its own tick, equally spaced."""
    log_y: bool = False


def plot_curves(path: Path, panels: Sequence[Panel], columns: int = 2) -> None:
    """Write the panels as one PNG. A label has the same colour in all of them."""
    from matplotlib.figure import Figure

    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    height = 3.6 + 0.1 * max(len(panel.curves) for panel in panels)  # Legends lie below.
    figure = Figure(figsize=(5 * columns, height * rows), dpi=110, layout="constrained")
    labels = list(dict.fromkeys(label for panel in panels for label in panel.curves))
    for number, panel in enumerate(panels, 1):
        _draw(figure.add_subplot(rows, columns, number), panel, labels)
    save_figure(path, figure)


def _draw(axes: "Axes", panel: Panel, labels: list[str]) -> None:
    ticks = sorted({x for curve in panel.curves.values() for x in np.ravel(curve.x).tolist()})
    lines = []
    for label, curve in panel.curves.items():
        x = np.searchsorted(ticks, np.ravel(curve.x)) if panel.x_scale == "even" else curve.x
        mean, error = np.ma.masked_invalid(curve.mean), np.ma.masked_invalid(curve.error)
        dashes, shade = divmod(labels.index(label), 10)
        color = f"C{shade}"
        lines += axes.plot(x, mean, ("-", "--", ":")[dashes % 3], color=color)
        if panel.bars or mean.size == 1:  # A band and a line need two points.
            axes.errorbar(x, mean, error, fmt="o", color=color, markersize=3, capsize=3)
        else:
            low = np.ma.masked_less_equal(mean - error, 0) if panel.log_y else mean - error
            axes.fill_between(x, low, mean + error, color=color, alpha=0.2, linewidth=0)
    if panel.x_scale == "even":
        axes.set_xticks(range(len(ticks)), [f"{tick:g}" for tick in ticks])
    else:
        axes.set_xscale(panel.x_scale)
    axes.set_yscale("log" if panel.log_y else "linear")
    axes.grid(alpha=0.25)
    axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
    place: dict[str, Any] = {}
    if len(lines) > 5:  # So many would cover the curves.
        columns = max(70 // (6 + max(map(len, panel.curves))), 1)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": columns}
    legend = axes.legend(lines, list(panel.curves), fontsize="small", **place)
    for text in (axes.title, axes.xaxis.label, axes.yaxis.label, *legend.get_texts()):
        text.set_parse_math(False)
