"""Observation wrappers for one environment."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike, NDArray

from ..features import FeatureMap, FourierBasis, OneHot, RandomFourier, TileCoding
from .encoder import FeatureEncoder
from .ranges import env_ranges


class FeatureObservation(gym.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Replace each observation by its features, as a float32 vector.

    Args:
        env: The environment. It stays reachable as `.env`, with its raw observations.
        features: Any feature map, or its config.
    """

    def __init__(self, env: gym.Env[Any, Any], features: FeatureMap | Mapping[str, Any]) -> None:
        self._encoder = FeatureEncoder(env.observation_space, features, copies=1)
        self.feature_map = self._encoder.feature_map
        self._record(features=self.feature_map.config())
        gym.ObservationWrapper.__init__(self, env)
        self.observation_space = self._encoder.space

    def observation(self, observation: Any) -> NDArray[np.float32]:
        return self._encoder.one(observation)

    def _record(self, **arguments: Any) -> None:
        """Keep the first call's arguments for `spec`, with plain lists in place of arrays."""
        text = json.dumps(arguments, default=lambda value: np.asarray(value).tolist())
        RecordConstructorArgs.__init__(self, **json.loads(text))


class _RangedObservation(FeatureObservation):
    make: Callable[..., FeatureMap]

    def __init__(
        self,
        env: gym.Env[Any, Any],
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        **settings: Any,
    ) -> None:
        low, high = env_ranges(env, low, high)
        features = self.make(low, high, **settings)
        self._record(low=low, high=high, **settings)
        super().__init__(env, features)


class TileCodingObservation(_RangedObservation):
    """Tile-coded observations. Takes `TileCoding`'s arguments; `low` and `high` are optional."""

    make = TileCoding


class FourierObservation(_RangedObservation):
    """Fourier terms. Takes `FourierBasis`'s arguments; `low` and `high` are optional."""

    make = FourierBasis


class RandomFourierObservation(_RangedObservation):
    """Random Fourier terms. Takes `n_features`, `bandwidth`, `seed`, and optional ranges."""

    make = RandomFourier.over_ranges


class OneHotObservation(FeatureObservation):
    """One feature for each state of a discrete observation space."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._record()
        super().__init__(env, OneHot(env.observation_space))
