"""Telling whether two environments behave alike, from a short seeded trajectory of each."""

import copy
import hashlib
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...common.spaces import Space, to_rows
from .copies import attribute_digest, borrowed
from .lockstep import action_mask
from .unwrap import Env

__all__ = ["Reference"]

STEPS = 100


class Trace(NamedTuple):
    """Hashes of a seeded trajectory, and of the attributes at its end."""

    trajectory: str
    attributes: str


class Reference:
    """How an original behaves, against which ways of copying it are tried.

    Attributes:
        repeats: Whether the same seed gave the same trajectory twice.
    """

    def __init__(self, env: Env) -> None:
        with borrowed(env):
            self.trace = _trace(env)
            self.repeats = _trace(env).trajectory == self.trace.trajectory

    def allows(self, make: Callable[[], Env]) -> bool:
        """Whether copies take the original's trajectory, if the original itself has only one."""
        if not self.repeats:
            return True
        found = _trace_of_copy(make)
        return found is not None and found.trajectory == self.trace.trajectory

    def equals(self, make: Callable[[], Env]) -> bool:
        """Whether copies also have its attributes, which a short trajectory may never use."""
        return _trace_of_copy(make) == self.trace


def _trace_of_copy(make: Callable[[], Env]) -> Trace | None:
    try:
        with closing(make()) as env, closing(make()) as neighbor:
            return _trace(env, neighbor)
    except Exception:  # A copy that fails in any way is not a copy.
        return None


def _trace(env: Env, neighbor: Env | None = None) -> Trace:
    """Take seeded random actions.

    Args:
        env: The environment to step.
        neighbor: Another copy, reset before each result is read, so that any state or buffer
            that copies share changes the trace.
    """
    actions, digest = copy.deepcopy(env.action_space), hashlib.sha256()
    actions.seed(0)
    observation, info = env.reset(seed=1)
    results: list[Any] = [0.0, False, False]
    for step in range(STEPS):
        if neighbor is not None and step < 3:
            neighbor.reset(seed=2 + step)
        row = to_rows(env.observation_space, [observation])
        digest.update(np.hstack([row[0], *results], dtype=np.float64).tobytes())
        if results[1] or results[2]:
            observation, info = env.reset()
            results = [0.0, False, False]
        else:
            observation, *results, info = env.step(_legal(actions, action_mask(env, info)))
    return Trace(digest.hexdigest(), attribute_digest(env))


def _legal(space: Space, mask: Any) -> Any:
    if mask is not None and isinstance(space, spaces.Discrete):
        return int(space.sample(mask.astype(np.int8)))
    if mask is not None and isinstance(space, spaces.MultiDiscrete):
        return space.sample(tuple(np.split(mask.astype(np.int8), np.cumsum(space.nvec)[:-1])))
    return int(space.sample()) if isinstance(space, spaces.Discrete) else space.sample()
