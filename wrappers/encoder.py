"""What the single and the vector wrappers share: raw observations in, float32 features out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..common.arrays import ActiveFeatures, Array
from ..common.errors import WislstdError
from ..common.memory import require_memory
from ..common.spaces import Space, to_rows, width
from ..features import FeatureMap, FourierBasis, RandomFourier, features_from_config


class FeatureEncoder:
    """A feature map applied to the observations of one space.

    Attributes:
        space: The Box of one encoded observation.
    """

    def __init__(self, raw: Space, features: FeatureMap | Mapping[str, Any], copies: int) -> None:
        if isinstance(features, Mapping):
            features = features_from_config(features)
        if features.width != width(raw):
            raise WislstdError(
                f"The features read {features.width} columns, but {raw} has {width(raw)}."
            )
        require_memory(
            16 * copies * features.n_features,
            f"Observations of {features.n_features:,} features",
            "Use fewer features, or fewer environments.",
        )
        self.raw, self.feature_map = raw, features
        self._nested = isinstance(raw, spaces.Dict | spaces.Tuple)
        high = (
            1 if features.binary or isinstance(features, FourierBasis | RandomFourier) else np.inf
        )
        self.space = spaces.Box(0 if features.binary else -high, high, (features.n_features,))

    def one(self, observation: Any) -> NDArray[np.float32]:
        """Shape (n_features,)."""
        if self._nested:
            return self._encode(to_rows(self.raw, [observation])).ravel()
        return self._encode(np.asarray(observation).reshape(1, -1)).ravel()

    def batch(self, observations: Any) -> NDArray[np.float32]:
        """Shape (n, n_features)."""
        return self._encode(to_rows(self.raw, observations))

    def _encode(self, rows: Array) -> NDArray[np.float32]:
        features = self.feature_map(rows)
        if not isinstance(features, ActiveFeatures):
            return features.astype(np.float32)
        encoded = np.zeros((len(rows), self.feature_map.n_features), np.float32)
        if len(rows) == 1:  # The general indexing would cost more than the tile coding itself.
            encoded.put(features.indices, 1)
        else:
            encoded[np.arange(len(rows))[:, None], features.indices] = 1
        if features.dense is not None:
            encoded[:, features.n_binary :] = features.dense
        return encoded
