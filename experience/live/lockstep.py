"""A plain list of environments, stepped together so that one policy call serves them all."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array, BoolArray, FloatArray
from ...common.errors import WislstdError
from ...common.spaces import Space, from_rows, parts, to_rows
from .unwrap import Env

__all__ = ["Lockstep", "action_mask", "env_actions", "row_dtype"]


class Lockstep:
    """Environments with their current observations. Nothing resets by itself.

    Attributes:
        rows: The current observations. The array is replaced, never written to.
    """

    def __init__(self, envs: Sequence[Env], rows: Array, infos: Sequence[dict[str, Any]]) -> None:
        """Take environments, with the observation and info that each one gave last."""
        self.envs = list(envs)
        self._observation_space = envs[0].observation_space
        self._action_space = envs[0].action_space
        self._dtype = row_dtype(self._observation_space)
        self.rows, self.infos = self._rows(rows), list(infos)

    @classmethod
    def start(cls, envs: Sequence[Env], seeds: Sequence[int]) -> "Lockstep":
        """Begin an episode in each environment."""
        outcomes = [env.reset(seed=seed) for env, seed in zip(envs, seeds, strict=True)]
        observations, infos = zip(*outcomes, strict=True)
        return cls(envs, to_rows(envs[0].observation_space, list(observations)), infos)

    def __len__(self) -> int:
        return len(self.envs)

    def step(self, actions: Array) -> tuple[FloatArray, BoolArray, BoolArray]:
        """Step every environment, and return the rewards, terminations and truncations."""
        pairs = zip(self.envs, env_actions(self._action_space, actions), strict=True)
        results = [env.step(action) for env, action in pairs]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        self.rows, self.infos = self._rows(list(observations)), list(infos)
        return (
            _finite(np.array(rewards, np.float64).reshape(len(self)), "a reward"),
            np.array(terminated, bool).reshape(len(self)),
            np.array(truncated, bool).reshape(len(self)),
        )

    def reset(self, which: BoolArray) -> None:
        """Begin new episodes in some environments, each going on with its own random stream."""
        observations = []
        for index in np.flatnonzero(which).tolist():
            observation, self.infos[index] = self.envs[index].reset()
            observations.append(observation)
        self.rows = self.rows.copy()
        self.rows[which] = self._rows(observations)

    def keep(self, which: BoolArray) -> None:
        """Drop the other environments."""
        flags = which.tolist()
        self.envs = list(compress(self.envs, flags))
        self.infos = list(compress(self.infos, flags))
        self.rows = self.rows[which]

    def masks(self) -> BoolArray:
        """The legal actions in each environment."""
        masks = list(map(action_mask, self.envs, self.infos))
        if any(mask is None for mask in masks):
            raise WislstdError(
                "The policy needs action masks, but the environment has neither an "
                "action_masks() method nor info['action_mask']."
            )
        return np.array(masks)

    def _rows(self, observations: list[Any] | Array) -> Array:
        rows = _finite(to_rows(self._observation_space, observations), "an observation")
        return rows.astype(self._dtype, copy=False)


def row_dtype(space: Space) -> np.dtype[Any]:
    """The type that holds every part of a space."""
    return np.result_type(*(part.dtype for part in parts(space)))


def env_actions(space: Space, actions: Array) -> list[Any]:
    """A batch of actions as `env.step` takes them. Some environments charge for unclipped ones."""
    if isinstance(space, spaces.Discrete):
        return list(actions.tolist())
    if not isinstance(space, spaces.Box):
        return list(from_rows(space, actions).copy())
    batch = actions.reshape(len(actions), *space.shape).clip(space.low, space.high)
    return list(batch.astype(np.float32 if is_integer_box(space) else space.dtype))


def is_integer_box(space: Space) -> bool:
    """SB3 treats such actions as continuous, and passes their fractions to the environment."""
    return isinstance(space, spaces.Box) and np.dtype(space.dtype).kind != "f"


def action_mask(env: Env, info: dict[str, Any]) -> BoolArray | None:
    """One environment's legal actions, flattened, if it tells them."""
    has_method = env.has_wrapper_attr("action_masks")
    mask = env.get_wrapper_attr("action_masks")() if has_method else info.get("action_mask")
    if mask is None:
        return None
    return np.array(np.hstack(mask) if isinstance(mask, tuple) else mask, bool).ravel()


def _finite(values: Array, what: str) -> Array:
    if not np.isfinite(values).all():
        raise WislstdError(f"The environment returned {what} that is NaN or infinite.")
    return values
