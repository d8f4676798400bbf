"""Making an environment from its id, and finding the id that makes a given one."""

import json
import logging
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id
from gymnasium.envs.toy_text import FrozenLakeEnv

from ... import envs as _registered  # noqa: F401
from ...common.errors import WislstdError
from .unwrap import Env

__all__ = ["current_id", "maker", "recipe_for"]

logger = logging.getLogger(__name__)


def current_id(env_id: str) -> str:
    """The id itself, or the latest version if Gymnasium has retired this one."""
    if ":" in env_id or env_id in gym.registry:
        return env_id
    try:
        namespace, name, version = parse_env_id(env_id)
    except gym.error.Error as error:
        raise WislstdError(f"{env_id!r} is not an environment id, like CartPole-v1.") from error
    latest = find_highest_version(namespace, name)
    if latest is None or (version is not None and version > latest):
        return env_id
    successor = get_env_id(namespace, name, latest)
    if version is not None:
        logger.warning("%s is retired. Using %s, whose dynamics may differ.", env_id, successor)
    return successor


def maker(env_id: str, kwargs: Mapping[str, Any]) -> Callable[[], Env]:
    """`gym.make` with one-line failures, which also works where the id was never registered."""
    spec = gym.registry.get(env_id, env_id)
    arguments: dict[str, Any] = {"disable_env_checker": True, **kwargs}

    def make() -> Env:
        try:
            return gym.make(spec, **arguments)
        except (gym.error.Error, ImportError, OSError, TypeError, ValueError, KeyError) as error:
            raise WislstdError(f"Cannot make {env_id}: {' '.join(str(error).split())}") from error

    return make


def recipe_for(env: Env, time_limit: int | None, env_id: str | None) -> dict[str, Any] | None:
    """The JSON id and keyword arguments that should make `env` again. It is for others to prove."""
    inner = env.unwrapped
    if inner.spec is None or inner.spec.id not in gym.registry:
        return None
    registered = gym.registry[inner.spec.id]
    kwargs = dict(inner.spec.kwargs)
    if time_limit != registered.max_episode_steps:
        kwargs["max_episode_steps"] = time_limit or -1
    if isinstance(inner, FrozenLakeEnv) and kwargs.get("map_name", "") is None:  # A random map.
        kwargs["desc"] = [row.tobytes().decode() for row in np.asarray(inner.desc)]
    try:
        kwargs = json.loads(json.dumps(kwargs, allow_nan=False))
    except (TypeError, ValueError):
        return None
    return {"id": env_id or inner.spec.id, "kwargs": kwargs}
