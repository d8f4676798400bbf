"""Making an environment from its id, and finding the id that makes a given one."""

import json
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id
from gymnasium.envs.toy_text import FrozenLakeEnv

from ... import envs as _registered  # noqa: F401
from ...common.errors import WislstdError
from .unwrap import Env

__all__ = ["maker", "recipe_for", "registered_limit", "same_task", "usable_id"]


def usable_id(env_id: str, kwargs: Mapping[str, Any]) -> str:
    """The id itself or, if Gymnasium has retired it, the nearest version that can be made."""
    if ":" in env_id:
        return env_id
    *earlier, latest = _versions(env_id)
    for one in earlier:
        try:
            maker(one, kwargs)().close()
        except WislstdError as error:  # Old MuJoCo versions are registered, but only raise.
            entry = gym.registry[one].entry_point
            stock = str(getattr(entry, "__module__", entry)).startswith("gymnasium.")
            if stock and isinstance(
                error.__cause__, ImportError | gym.error.DependencyNotInstalled
            ):
                continue
        return one
    return latest


def registered_limit(env_id: str) -> int | None:
    """The time limit of an id, or of the version that replaces it."""
    limits = (
        gym.registry[one].max_episode_steps for one in _versions(env_id) if one in gym.registry
    )
    return next(filter(None, limits), None)


def same_task(one: str | None, other: str | None) -> bool:
    """Whether two ids differ at most in their version, and in the module that registers them."""
    names = [re.sub(r"^.*:|-v\d+$", "", name or "") for name in (one, other)]
    return names[0] == names[1]


def _versions(env_id: str) -> list[str]:
    """The registered versions from this one on, or just the id if there are none."""
    try:
        namespace, name, version = parse_env_id(env_id)
    except gym.error.Error as error:
        raise WislstdError(f"{env_id!r} is not an environment id, like CartPole-v1.") from error
    latest = find_highest_version(namespace, name)
    if latest is None or (version is None and env_id in gym.registry):
        return [env_id]
    numbers = range(latest if version is None else version, latest + 1)
    ids = [get_env_id(namespace, name, number) for number in numbers]
    return [one for one in ids if one in gym.registry] or [env_id]


def maker(env_id: str, kwargs: Mapping[str, Any]) -> Callable[[], Env]:
    """`gym.make` with one-line failures, which also works where the id was never registered."""
    spec = gym.registry.get(env_id, env_id)
    arguments: dict[str, Any] = {"disable_env_checker": True, **kwargs}

    def make() -> Env:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*is out of date")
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
