"""Raw observations as the states that the automatic fit works on, and back."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..common.arrays import Array, BoolArray, FloatArray, IntArray
from ..common.bins import explained
from ..estimators.scan import scan
from ..features import FeatureMap, data_ranges
from .sample import Sample, cached_rows, thinned
from .tiled import active_tiles

MEASURED_ROWS = 20_000
KNOTS, BINS = 257, 8
SKEWED = 2.0
FAR = 30.0
"""In standard deviations. An outlier is moved in to here."""


@dataclass(frozen=True)
class Scaler:
    """Standardizes each column, in float32. A skewed one may first be replaced by its rank."""

    shift: FloatArray
    scale: FloatArray
    whole: BoolArray
    """The columns that hold only whole numbers."""
    ranked: list[tuple[int, FloatArray, FloatArray]]
    """Columns, each with some of its values and their ranks."""
    kept: IntArray | None = None
    """The columns that states have, if not all. In `rows`, the others are at their means."""

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        """A column is ranked if even bins of its rank explain the returns better than its own."""
        most = min(MEASURED_ROWS, 100 * MEASURED_ROWS // sample.width)
        returns = thinned(scan(sample.gamma_next * ~sample.last, sample.reward), most)
        rows = np.array(thinned(sample.observation, most), np.float64, order="F")
        whole, ranked = (rows == rows.round()).all(axis=0), []
        for index, column in enumerate(rows.T):
            centered = (column - column.mean()) / (column.std() or 1.0)
            if abs(np.mean(centered**2 * centered)) > SKEWED:
                knots = np.unique(np.quantile(column, np.linspace(0, 1, KNOTS)))
                ranks = np.linspace(0, 1, len(knots))
                rank = np.interp(column, knots, ranks)
                by_rank, by_size = (explained(one, returns, BINS) for one in (rank, column))
                if len(knots) > KNOTS / 2 and by_rank > by_size:
                    ranked.append((index, knots, ranks))
                    column[:] = rank
        inner = np.clip(rows, *data_ranges(rows))
        return cls(inner.mean(0), np.where(np.ptp(rows, 0) > 0, inner.std(0), 1.0), whole, ranked)

    def __call__(self, rows: Array) -> Array:
        states = np.empty((len(rows), len(self.columns)), np.float32)
        size, kept = cached_rows(rows.shape[1]), slice(None) if self.kept is None else self.kept
        for first in range(0, len(rows), size):
            part = np.array(rows[first : first + size], np.float64)
            for index, knots, ranks in self.ranked:
                part[:, index] = np.interp(part[:, index], knots, ranks)
            standard = (part[:, kept] - self.shift[kept]) / self.scale[kept]
            states[first : first + size] = standard.clip(-FAR, FAR)
        return states

    @property
    def columns(self) -> IntArray:
        """The observation's column for each of a state's."""
        return np.arange(len(self.shift)) if self.kept is None else self.kept

    def rows(self, states: Array) -> FloatArray:
        """The raw observations of states."""
        rows = np.tile(self.shift, (len(states), 1))
        rows[:, self.columns] += states * self.scale[self.columns]
        for index, knots, ranks in self.ranked:
            rows[:, index] = np.interp(rows[:, index], ranks, knots)
        return np.where(self.whole, rows.round(), rows)

    @property
    def grid(self) -> Array:
        """The step between whole numbers in each column of states, or 0 if it has none."""
        grid = (self.whole / self.scale).astype(np.float32)
        grid[[index for index, *_ in self.ranked]] = 0
        return np.asarray(grid[self.columns])


@dataclass(frozen=True)
class StateIndex:
    """Numbers tabular states by their one-hot feature."""

    features: FeatureMap

    def __call__(self, rows: Array) -> Array:
        return active_tiles(self.features, rows).astype(np.float32)


def scaled(sample: Sample, scaler: Scaler | StateIndex) -> Sample:
    """The sample with states in place of observations."""
    return replace(sample, states=scaler(sample.states))
