"""Several feature maps side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import ActiveFeatures, BoolArray, Features, FloatArray
from ..common.errors import WislstdError
from .base import FeatureMap, require_indices


class Concatenation:
    """The binary features of every map, still as indices, and then the dense ones of every map."""

    def __init__(self, maps: Sequence[FeatureMap]) -> None:
        if not maps:
            raise WislstdError("A concatenation needs at least one feature map.")
        flat = [m for part in maps for m in (part.maps if isinstance(part, type(self)) else [part])]
        self.maps: list[FeatureMap] = sorted(flat, key=lambda part: not part.binary)
        self.binary = all(part.binary for part in self.maps)
        self.width = self.maps[0].width
        if any(part.width != self.width for part in self.maps):
            widths = [part.width for part in self.maps]
            raise WislstdError(f"The maps must read rows of one width, not {widths}.")
        self.n_features = sum(part.n_features for part in self.maps)
        require_indices(self.n_features, "Use fewer or smaller maps.")
        self.unit = np.concatenate([part.unit for part in self.maps]) / len(self.maps)
        self.penalty = np.concatenate([part.penalty for part in self.maps])

    def __call__(self, rows: ArrayLike, /) -> Features:
        """An array if every map is dense, and otherwise indices with a dense tail."""
        indices, n_binary = [], 0
        dense: list[FloatArray] = []
        for features in (part(rows) for part in self.maps):
            if isinstance(features, ActiveFeatures):
                indices.append(features.indices + n_binary)
                n_binary += features.n_binary
            else:
                dense.append(features)
        if not indices:
            return np.hstack(dense)
        tail = np.hstack(dense) if len(dense) > 1 else next(iter(dense), None)
        return ActiveFeatures(np.hstack(indices), n_binary, tail)

    def clipped(self, rows: ArrayLike, /) -> BoolArray:
        return np.asarray(np.any([part.clipped(rows) for part in self.maps], axis=0))

    def config(self) -> dict[str, Any]:
        return {"kind": "concatenation", "maps": [part.config() for part in self.maps]}

    def __str__(self) -> str:
        return " + ".join(map(str, self.maps))
