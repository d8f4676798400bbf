"""Rows whose states are replaced by their active tiles, for many passes with one feature map."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..common.arrays import ActiveFeatures, Array
from ..features import FeatureMap
from .sample import Sample
from .value_function import mapped


@dataclass(frozen=True)
class Tiled:
    """The feature map of such states: `active` columns of indices, then `dense` features."""

    n_binary: int
    active: int
    dense: int = 0
    binary = True

    @property
    def n_features(self) -> int:
        return self.n_binary + self.dense

    @property
    def penalty(self) -> Array:
        return np.ones(self.n_features)

    def __call__(self, rows: Array) -> ActiveFeatures:
        indices = np.ascontiguousarray(rows[:, : self.active], np.int32)
        dense = rows[:, self.active :].astype(np.float64) if self.dense else None
        return ActiveFeatures(indices, self.n_binary, dense)


def tiled(rows: Sample, features: FeatureMap) -> tuple[Sample, Any]:
    """The rows with the indices of these binary features as states, and their `Tiled`."""
    indices = active_tiles(features, rows.states)
    return replace(rows, states=indices), Tiled(features.n_features, indices.shape[1])


def active_tiles(features: FeatureMap, states: Array) -> Array:
    """The indices of binary features, shape (states, active)."""
    return np.concatenate([phi.indices for phi in mapped(features, states)])  # type: ignore[union-attr]
