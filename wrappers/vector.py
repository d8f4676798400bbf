"""Observation wrappers for vector environments, in any autoreset mode."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from ..features import FeatureMap, FourierBasis, OneHot, RandomFourier, TileCoding
from .encoder import FeatureEncoder
from .ranges import env_ranges


# Gymnasium's VectorObservationWrapper refuses same-step autoreset. Its vector wrappers take type
# arguments only from 1.4 on.
class VectorFeatureObservation(VectorWrapper):
    """`FeatureObservation` for a vector environment, with one batched call a step."""

    def __init__(
        self, env: VectorEnv[Any, Any, Any], features: FeatureMap | Mapping[str, Any]
    ) -> None:
        super().__init__(env)
        self._encoder = FeatureEncoder(env.single_observation_space, features, env.num_envs)
        self.feature_map = self._encoder.feature_map
        self.single_observation_space = self._encoder.space
        self.observation_space = batch_space(self._encoder.space, env.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        return self._encoder.batch(observations), info

    def step(self, actions: Any) -> tuple[NDArray[np.float32], Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            final = np.full(self.num_envs, None)
            for i in np.flatnonzero(info["_final_obs"]):
                final[i] = self._encoder.one(info["final_obs"][i])
            info = {**info, "final_obs": final}
        return self._encoder.batch(observations), rewards, terminated, truncated, info


class _VectorRangedObservation(VectorFeatureObservation):
    make: Callable[..., FeatureMap]

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(env, self.make(*env_ranges(env, low, high), **settings))


class VectorTileCodingObservation(_VectorRangedObservation):
    """`TileCodingObservation` for a vector environment."""

    make = TileCoding


class VectorFourierObservation(_VectorRangedObservation):
    """`FourierObservation` for a vector environment."""

    make = FourierBasis


class VectorRandomFourierObservation(_VectorRangedObservation):
    """`RandomFourierObservation` for a vector environment."""

    make = RandomFourier.over_ranges


class VectorOneHotObservation(VectorFeatureObservation):
    """`OneHotObservation` for a vector environment."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env, OneHot(env.single_observation_space))
