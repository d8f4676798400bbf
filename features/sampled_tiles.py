"""Tile coding on randomly turned grids, keeping only the tiles that a sample visits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import ActiveFeatures, BoolArray, FloatArray, IntArray
from ..common.compiled import compiled
from ..common.errors import WislstdError
from .base import checked_rows, constant

MAX_AXES = 8
BLOCK_ROWS = 512
FAR = 1e12
"""Grid coordinates are clipped here, so that they convert to integers."""


class SampledTiles:
    """Grids of any width and direction, with no ranges and no cost for empty tiles.

    Tiling t puts a row x in the cell ⌊(x − center) @ axes[t] + offsets[t]⌋. Features 0 to
    tilings − 1 each stand for all the cells of one tiling that are not listed in `keys`.

    Args:
        center: Shape (width,).
        axes: Shape (tilings, width, grid dimensions).
        offsets: Shape (tilings, grid dimensions).
        keys: The 64-bit hash of each cell that has a feature of its own.
    """

    binary = True

    def __init__(
        self, center: FloatArray, axes: FloatArray, offsets: FloatArray, keys: IntArray
    ) -> None:
        self.center, self.axes, self.offsets = (
            np.ascontiguousarray(array, np.float64) for array in (center, axes, offsets)
        )
        self.keys = np.ascontiguousarray(keys, np.uint64)
        self.tilings, self.width, dimensions = self.axes.shape
        if self.center.shape != (self.width,) or self.offsets.shape != (self.tilings, dimensions):
            raise WislstdError("The shapes of the tilings' center, axes and offsets disagree.")
        self.n_features = self.tilings + len(self.keys)
        self.unit = constant(1 / self.tilings, self.n_features)
        self.penalty = constant(1, self.n_features)
        self._slots = _table(self.keys)

    @classmethod
    def covering(
        cls,
        rows: ArrayLike,
        metric: FloatArray,
        widths: Sequence[float] | FloatArray,
        rng: np.random.Generator,
    ) -> "SampledTiles":
        """One tiling for each tile width, measured in `rows @ metric`.

        Beyond `MAX_AXES` dimensions, each tiling sees a random subspace.
        """
        rows = checked_rows(rows, len(metric))
        size = metric.shape[1]
        turns = np.linalg.qr(rng.normal(size=(len(widths), size, min(size, MAX_AXES)))).Q
        axes = np.ascontiguousarray(metric @ turns / np.reshape(widths, (-1, 1, 1)))
        return cls._visited(rows, rows.mean(axis=0), axes, rng.random(axes.shape[::2]))

    @classmethod
    def one_per_state(cls, rows: ArrayLike) -> "SampledTiles":
        """One feature for each distinct row of whole numbers, however large their space."""
        rows = checked_rows(rows)
        width = rows.shape[1]
        axes = np.eye(width)
        if width > MAX_AXES:
            # Distinct rows stay far apart along a few fixed, unrelated directions.
            axes = 1e3 * np.cos(np.outer(np.arange(1, width + 1) ** 2, np.arange(1, 5)))
        return cls._visited(rows, np.zeros(width), axes[None], np.full((1, axes.shape[1]), 0.5))

    @classmethod
    def _visited(cls, rows: FloatArray, *grids: FloatArray) -> "SampledTiles":
        center, axes, offsets = grids
        return cls(center, axes, offsets, np.unique(_hashes(rows, center, axes, offsets)))

    def __call__(self, rows: ArrayLike, /) -> ActiveFeatures:
        """The active tile of each tiling: indices of shape (n, tilings)."""
        hashes = _hashes(checked_rows(rows, self.width), self.center, self.axes, self.offsets)
        return ActiveFeatures(_look_up(hashes, self.keys, self._slots), self.n_features)

    def clipped(self, rows: ArrayLike, /) -> BoolArray:
        """Which rows lie in no listed tile."""
        return np.asarray((self(rows).indices < self.tilings).all(axis=1))

    def config(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in ("center", "axes", "offsets", "keys")}
        return {"kind": "sampled-tiles", **arrays}

    def __str__(self) -> str:
        if self.tilings == 1 and not self.center.any() and (self.offsets == 0.5).all():
            return f"one-hot ({len(self.keys):,} states seen)"
        return f"turned tiles ({self.tilings} tilings, {self.n_features:,} in use)"


def _hashes(
    rows: FloatArray, center: FloatArray, axes: FloatArray, offsets: FloatArray
) -> IntArray:
    tilings, width, _ = axes.shape
    side_by_side, offsets = axes.transpose(1, 2, 0).reshape(width, -1), offsets.T.copy()
    hashes = np.empty((len(rows), tilings), np.uint64)
    for first in range(0, len(rows), BLOCK_ROWS):
        block = slice(first, first + BLOCK_ROWS)
        _hash_cells((rows[block] - center) @ side_by_side, offsets, hashes[block])
    return hashes


@compiled
def _hash_cells(positions: FloatArray, offsets: FloatArray, hashes: IntArray) -> None:
    dimensions, tilings = offsets.shape
    for i in range(len(positions)):
        for t in range(tilings):
            hashes[i, t] = np.uint64(t + 1) * np.uint64(0xD1B54A32D192ED03)
        for k in range(dimensions):
            for t in range(tilings):
                position = positions[i, k * tilings + t] + offsets[k, t]
                cell = np.uint64(np.int64(min(max(position, -FAR), FAR) + FAR))
                mixed = (hashes[i, t] ^ cell) * np.uint64(0x9E3779B97F4A7C15)
                hashes[i, t] = mixed ^ (mixed >> np.uint64(29))


@compiled
def _table(keys: IntArray) -> IntArray:
    """An open-addressing table of positions in `keys`, under a quarter full; −1 is empty."""
    size = 2 ** int(np.log2(8 * len(keys) + 2))
    slots = np.full(size, -1, np.int32)
    for position in range(len(keys)):
        slot = np.int64(keys[position] >> np.uint64(24)) & (size - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = position
    return slots


@compiled
def _look_up(hashes: IntArray, keys: IntArray, slots: IntArray) -> IntArray:
    indices = np.empty(hashes.shape, np.int32)
    tilings, mask = hashes.shape[1], len(slots) - 1
    for i in range(len(hashes)):
        for t in range(tilings):
            slot = np.int64(hashes[i, t] >> np.uint64(24)) & mask
            while slots[slot] >= 0 and keys[slots[slot]] != hashes[i, t]:
                slot = (slot + 1) & mask
            indices[i, t] = t if slots[slot] < 0 else tilings + slots[slot]
    return indices
