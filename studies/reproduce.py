"""Reproduce the study of Mahmood, van Hasselt and Sutton (2014), as tables and a figure."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ..common.archive import atomic
from ..common.arrays import FloatArray
from ..common.errors import WislstdError
from ..common.folders import claim
from ..common.memory import require_memory
from ..envs import RandomWalk
from ..reporting.curves import Curve, Panel, plot_curves
from .random_walk import TRACE_DECAYS, Outcome, experiment

__all__ = ["reproduce"]

PUBLISHED = {
    "OIS-LSTD": (0.149649, 0.070932, 0.067292, 0.068496, 0.069706, 0.070043),
    "WIS-LSTD": (0.186146, 0.043813, 0.022073, 0.023268, 0.025161, 0.025828),
}
"""The authors' errors at each λ, from armahmood/wislstd-experiments."""

CHECKPOINTS = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50, 60, 80, 100, 125, 150, 175, 200)


def reproduce(out: str | Path, runs: int = 100) -> str:
    """Write `tables.md` and `random-walk.png` into a new folder, and return the tables.

    Args:
        out: The folder.
        runs: The number of runs of the 11-state walk. The published figures always use 10.
    """
    if runs < 2:
        raise WislstdError(f"runs must be 2 or more to give error bars, not {runs}.")
    require_memory(1e6 * runs, f"{runs:,} runs", "Use fewer runs.")
    folder = claim(out)
    small, walk = RandomWalk(3), RandomWalk(11)
    published = experiment(small, small.binary_features(), 10, range(1, 101))
    outcomes = {
        "tabular": experiment(walk, walk.tabular_features(), runs, CHECKPOINTS),
        "binary": experiment(walk, walk.binary_features(), runs, CHECKPOINTS),
    }
    panels = [panel for item in outcomes.items() for panel in _panels(*item)]
    plot_curves(folder / "random-walk.png", panels)
    tables = f"{_published_table(published)}\n{_walk_table(outcomes, runs)}"
    with atomic(folder / "tables.md") as temporary:
        temporary.write_text(tables, encoding="utf-8")
    return tables


def _mean_and_error(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
    return samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(len(samples))


def _panels(features: str, outcomes: Mapping[str, Outcome]) -> list[Panel]:
    learning, sensitivity = {}, {}
    for name, outcome in outcomes.items():
        learning[name] = Curve(CHECKPOINTS, *_mean_and_error(outcome.curves[:, outcome.best]))
        sensitivity[name] = Curve(TRACE_DECAYS, *_mean_and_error(outcome.errors))
    title, error = f"{features.capitalize()} features", "mean squared error ± standard error"
    return [
        Panel(f"{title}, best λ and ridge", "episodes", error, learning, log_y=True),
        Panel(f"{title}, best ridge", "λ", error, sensitivity, True, "even", log_y=True),
    ]


def _published_table(outcomes: Mapping[str, Outcome]) -> str:
    rows, matches = {}, 0
    for name, outcome in outcomes.items():
        rows[name] = ours = [f"{error:.6f}" for error in outcome.errors.mean(axis=0)]
        rows[f"{name}, published"] = theirs = [f"{error:.6f}" for error in PUBLISHED[name]]
        matches += sum(one == other for one, other in zip(ours, theirs, strict=True))
    return _table(f"3-state walk: {matches} of the 12 published errors match to six decimals", rows)


def _walk_table(outcomes: Mapping[str, Mapping[str, Outcome]], runs: int) -> str:
    rows = {}
    for features, by_estimator in outcomes.items():
        for name, outcome in by_estimator.items():
            cells = zip(*_mean_and_error(outcome.errors), strict=True)
            rows[f"{name}, {features}"] = [f"{mean:.4f} ± {error:.4f}" for mean, error in cells]
    return _table(f"11-state walk: mean ± standard error over {runs} runs", rows)


def _table(title: str, rows: Mapping[str, list[str]]) -> str:
    """Markdown with a column for each λ, aligned so that it reads in a terminal too."""
    first, rest = max(map(len, rows)), max(len(cell) for row in rows.values() for cell in row)

    def line(label: str, cells: Iterable[str]) -> str:
        return f"| {label:{first}} | {' | '.join(cell.rjust(rest) for cell in cells)} |\n"

    header = line("λ", map("{:g}".format, TRACE_DECAYS))
    rule = line("-" * first, ["-" * rest] * len(TRACE_DECAYS))
    return f"{title}\n\n{header}{rule}{''.join(line(*row) for row in rows.items())}"
