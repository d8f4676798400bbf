"""Environments whose observations show the time. Their values end at their horizon."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...common.errors import WislstdError

__all__ = ["Clock", "Horizon", "clock_steps", "with_clock"]

Clock: TypeAlias = tuple[str, Mapping[str, Any]]
"""The name of a wrapper that adds the time to observations, and its arguments."""

CLOCKS = {"TimeAwareObservation", "TimeFeatureWrapper"}


class TimeFeatureWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """Appends the share of the episode that is left, as sb3-contrib's does, but without it."""

    def __init__(self, env: gym.Env[Any, Any], max_steps: int = 1000, test_mode: bool = False):
        super().__init__(env)
        self._max_steps = (env.spec and env.spec.max_episode_steps) or max_steps
        self._test_mode, self._steps = test_mode, 0
        space = env.observation_space
        box = space.get("observation") if isinstance(space, spaces.Dict) else space
        if not isinstance(box, spaces.Box) or len(box.shape) != 1:
            raise TypeError(f"it needs a vector of observations, not {space}")
        self._dtype: Any = box.dtype
        low, high = (np.append(*pair).astype(box.dtype) for pair in ((box.low, 0), (box.high, 1)))
        self.observation_space = timed = spaces.Box(low, high, dtype=self._dtype)
        if isinstance(space, spaces.Dict):
            self.observation_space = spaces.Dict([*{**space, "observation": timed}.items()])

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        observation, info = self.env.reset(**arguments)
        return self._timed(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._steps += 1
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._timed(observation), reward, terminated, truncated, info

    def _timed(self, observation: Any) -> Any:
        if isinstance(observation, dict):
            return {**observation, "observation": self._timed(observation["observation"])}
        left = 1 if self._test_mode else 1 - self._steps / self._max_steps
        return np.append(observation, np.array(left, self._dtype))


class Horizon(gym.Wrapper[Any, Any, Any, Any]):
    """Terminates where an episode would be cut off: after `steps`, or by the environment."""

    def __init__(self, env: gym.Env[Any, Any], steps: int) -> None:
        super().__init__(env)
        self._steps = self._left = steps

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._left = self._steps
        return self.env.reset(**arguments)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._left -= 1
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, bool(terminated or truncated or self._left <= 0), False, info


def is_clock(wrapper: Any) -> bool:
    """Whether a wrapper adds the time to observations."""
    return not CLOCKS.isdisjoint(kind.__name__ for kind in type(wrapper).__mro__)


def clock_steps(wrapper: Any) -> int | None:
    """The steps that a wrapper's clock runs for, if it has one that runs."""
    if not is_clock(wrapper) or getattr(wrapper, "_test_mode", False):
        return None
    return int(vars(wrapper).get("_max_steps") or wrapper.max_timesteps)


def with_clock(env: gym.Env[Any, Any], clock: Clock) -> gym.Env[Any, Any]:
    """The environment under the wrapper of that name."""
    name, arguments = clock
    kind = TimeFeatureWrapper if name == "TimeFeatureWrapper" else gym.wrappers.TimeAwareObservation
    try:
        wrapped: gym.Env[Any, Any] = kind(env, **arguments)
    except (AssertionError, TypeError, ValueError) as error:
        raise WislstdError(f"Cannot add the target's {name}: {error}") from error
    return wrapped
