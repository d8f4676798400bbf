"""Tile coding: overlapping grids, with one active tile in each."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import ActiveFeatures, BoolArray, FloatArray, IntArray
from ..common.compiled import compiled
from ..common.errors import WislstdError
from .base import checked_count, constant, require_indices
from .ranges import Ranges

PAIRS_FROM_WIDTH = 8
MAX_TILINGS = 4096

Tiling = list[tuple[int, float]]
"""The columns that one grid covers, each with its offset as a share of a tile."""


class TileCoding:
    """Grids over a box of observations, shifted against each other by asymmetric offsets.

    Args:
        low: Each column's lowest value.
        high: Each column's highest value.
        tiles: How many tile widths span a range: one number, or one per column. A shifted grid
            needs one more tile, so a tiling has ∏(tiles + 1) features.
        tilings: The number of grids over each subset.
        subsets: The groups of columns to tile jointly. By default, all columns together; from 8
            columns on, pairs of columns with one grid each, and each column in `tilings` pairs.
    """

    binary = True

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        tiles: int | Sequence[int] = 8,
        tilings: int = 8,
        subsets: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self.ranges = Ranges(low, high)
        self.width = width = self.ranges.width
        counts = np.ravel(tiles).tolist() if np.ndim(tiles) else [tiles] * width
        if len(counts) != width:
            raise WislstdError(f"tiles must be one number or {width}, not {len(counts)}.")
        self.tiles = [checked_count("tiles", count) for count in counts]
        self.tilings = checked_count("tilings", tilings)
        if self.tilings > MAX_TILINGS:
            raise WislstdError(f"tilings must be at most {MAX_TILINGS}, not {tilings}.")
        self.subsets = None if subsets is None else _checked_subsets(subsets, width)
        if self.subsets is None and width >= PAIRS_FROM_WIDTH:
            layout = list(_pair_tilings(width, self.tilings))
        else:
            layout = list(_subset_tilings(self.subsets or [range(width)], self.tilings))

        sizes = [math.prod(self.tiles[column] + 1 for column, _ in grid) for grid in layout]
        self.n_features = sum(sizes)
        require_indices(self.n_features, "Use fewer tiles, or subsets of the columns.")
        self.unit = constant(1 / len(layout), self.n_features)
        self.penalty = constant(1, self.n_features)

        # One row per tiling. Shorter subsets are padded with a stride of 0.
        shape = len(layout), max(map(len, layout))
        columns, strides = np.zeros(shape, np.uint32), np.zeros(shape, np.int32)
        offsets = np.zeros(shape)
        for t, grid in enumerate(layout):
            stride = 1
            for k, (column, offset) in enumerate(grid):
                columns[t, k], offsets[t, k], strides[t, k] = column, offset, stride
                stride *= self.tiles[column] + 1
        starts = np.cumsum([0, *sizes[:-1]])
        self._grids = np.array(self.tiles, np.float64), columns, offsets, strides, starts

    def __call__(self, rows: ArrayLike, /) -> ActiveFeatures:
        """The active tile of each tiling: indices of shape (n, tilings in all)."""
        return ActiveFeatures(_active(self.ranges.scaled(rows), *self._grids), self.n_features)

    def clipped(self, rows: ArrayLike, /) -> BoolArray:
        return self.ranges.outside(rows)

    def config(self) -> dict[str, Any]:
        return {
            "kind": "tiles",
            "low": self.ranges.low.tolist(),
            "high": self.ranges.high.tolist(),
            "tiles": self.tiles,
            "tilings": self.tilings,
            "subsets": self.subsets,
        }

    def __str__(self) -> str:
        tiles = self.tiles[0] if len(set(self.tiles)) == 1 else "×".join(map(str, self.tiles))
        return f"tiles ({len(self._grids[-1])} tilings, {tiles} across, {self.n_features:,} in all)"


def _checked_subsets(subsets: Sequence[Sequence[int]], width: int) -> list[list[int]]:
    if not len(subsets) or not all(
        np.ndim(subset) == 1 and 0 < len(subset) == len(set(subset) & set(range(width)))
        for subset in subsets
    ):
        raise WislstdError(
            f"subsets must be lists of distinct columns from 0 to {width - 1}, not {subsets}."
        )
    return [[int(column) for column in subset] for subset in subsets]


def _subset_tilings(subsets: Sequence[Sequence[int]], tilings: int) -> Iterator[Tiling]:
    """Grid t is shifted by t·(1, 3, 5, …) / tilings, as in Sutton and Barto, section 9.5.4.

    Steps that share a factor with `tilings` would repeat offsets, so the steps are the numbers
    coprime to it: the odd ones, when it is a power of two.
    """
    for subset, t in itertools.product(subsets, range(tilings)):
        steps = (step for step in itertools.count(1) if math.gcd(step, tilings) == 1)
        yield [(column, t * next(steps) % tilings / tilings) for column in subset]


def _pair_tilings(width: int, tilings: int) -> Iterator[Tiling]:
    """Pair each column with near and far ones, at a different offset each time."""
    gaps = np.linspace(1, width // 2, math.ceil(tilings / 2)).round().astype(int).tolist()
    for (k, gap), column in itertools.product(enumerate(gaps), range(width)):
        yield [(column, k / len(gaps)), ((column + gap) % width, 1 - (k + 0.5) / len(gaps))]


@compiled
def _active(
    scaled: FloatArray,
    tiles: FloatArray,
    columns: IntArray,
    offsets: FloatArray,
    strides: IntArray,
    starts: IntArray,
) -> IntArray:
    indices = np.empty((len(scaled), len(starts)), np.int32)
    position = np.empty(len(tiles))
    for i in range(len(scaled)):
        for j in range(len(tiles)):
            # The upper bound belongs to the last tile, not to one of its own.
            position[j] = min(scaled[i, j] * tiles[j], tiles[j] - 1e-6)
        for t in range(len(starts)):
            index = starts[t]
            for k in range(columns.shape[1]):
                index += int(position[columns[t, k]] + offsets[t, k]) * strides[t, k]
            indices[i, t] = index
    return indices
