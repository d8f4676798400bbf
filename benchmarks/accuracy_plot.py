"""The accuracy benchmark's figure: each run's error against the reach of its interval."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from readings import Reading

from wislstd.reporting import save_figure
from wislstd.reporting.comparison import MEASURES

RANGE = 0.01, 1000
"""In percent of the scale. Points beyond are drawn at the edge."""


def plot(readings: Sequence[Reading], path: Path) -> None:
    """An interval holds the truth where its point lies under the diagonal."""
    figure = Figure(figsize=(10, 4.6), dpi=100, layout="constrained")
    for axes, (measure, title) in zip(figure.subplots(1, 2), MEASURES.items(), strict=True):
        for reliable, label, color in ((True, "reliable", "C0"), (False, "unreliable", "C3")):
            own = [r for r in readings if (r.measure, r.reliable) == (measure, reliable)]
            points = [(abs(r.error) / (r.needed or 1), abs(r.error)) for r in own]
            x, y = np.clip(100 * np.reshape(points, (-1, 2)), *RANGE).T
            axes.loglog(x, y, "o", color=color, markersize=3, alpha=0.7, label=label)
        axes.plot(RANGE, RANGE, color="black", lw=0.8)
        axes.axhline(10, color="gray", lw=0.8, linestyle=":")
        axes.set(title=title.capitalize(), ylabel="error, % of scale")
        axes.set_xlabel("reach of the 95% interval toward the truth, % of scale")
        axes.legend(loc="upper left")
    save_figure(path, figure)
