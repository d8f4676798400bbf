"""Reading an environment's wrappers: which to skip, which to keep and which to refuse."""

import copy
import logging
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym

from ...common.errors import WislstdError
from .clocks import Horizon, clock_steps, is_clock

__all__ = ["Env", "Stripped", "layers", "single_env", "strip"]

logger = logging.getLogger(__name__)

Env: TypeAlias = gym.Env[Any, Any]

# Wrappers are matched by name, so that Stable-Baselines3 need not be imported.
SKIPPED = {
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
    *("Monitor", "VecMonitor", "VecCheckNan", "VecVideoRecorder"),
}
WRAPPERS = gym.Wrapper, gym.vector.VectorWrapper
DRIFTING = {"NormalizeObservation", "NormalizeReward"}


class Stripped(NamedTuple):
    """An environment without its time limit, feature wrapper and bookkeeping wrappers."""

    env: Env
    time_limit: int | None
    feature_map: Any
    clocked: bool
    """Whether it observes the time. It then terminates at its time limit."""


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, WRAPPERS) else [env]


def strip(env: Env) -> Stripped:
    """Chain copies of the wrappers that matter over the same inner environment."""
    if not isinstance(env, gym.Env):
        raise WislstdError(
            "Expected a Gymnasium environment, its id or a function that makes one, "
            f"not {type(env).__name__}."
        )
    *wrappers, inner = layers(env)
    if inner.render_mode == "human":
        raise WislstdError("render_mode='human' draws every step. Make the environment without it.")
    limits, clocks, feature_map = [], list[int](), None
    for wrapper in reversed(wrappers):
        _refuse_unsteady(wrapper)
        if feature_map is not None and (
            isinstance(wrapper, gym.ObservationWrapper)
            or is_clock(wrapper)
            or wrapper.observation_space != wrapper.env.observation_space
        ):
            raise WislstdError(
                f"{type(wrapper).__name__} changes the features. Put the feature wrapper last."
            )
        if isinstance(wrapper, gym.wrappers.TimeLimit):
            limits.append(int(wrapper._max_episode_steps))
        elif hasattr(wrapper, "feature_map"):
            feature_map = wrapper.feature_map
        elif not _is_skipped(wrapper):
            kept = copy.copy(wrapper)
            kept.env, inner = inner, kept
            if is_clock(wrapper):  # sb3-contrib's keeps its space on a wrapper that may be gone.
                kept.observation_space = wrapper.observation_space
                clocks += filter(None, [clock_steps(wrapper)])
    limit = min(limits or clocks, default=None)
    return Stripped(
        Horizon(inner, limit) if limit and clocks else inner, limit, feature_map, bool(clocks)
    )


def single_env(env: Any) -> tuple[Any, Any]:
    """The first environment of a vector environment, and the vector wrapper's feature map.

    Anything that is not a vector environment comes back as it is.
    """
    if isinstance(env, gym.Env) or not hasattr(env, "num_envs"):
        return env, None
    feature_map = None
    while (inner := vars(env).get("env", vars(env).get("venv"))) is not None:
        if "feature_map" in vars(env) and feature_map is None:
            feature_map = env.feature_map
        elif not _is_skipped(env):
            raise WislstdError(
                f"The vector wrapper {type(env).__name__} cannot be reproduced. Pass a single "
                "environment, and give any normalization statistics to the target."
            )
        env = inner
    if hasattr(env, "envs"):
        return env.envs[0], feature_map
    if hasattr(env, "env_fns"):
        made = env.env_fns[0]()
    elif hasattr(env, "remotes"):
        made = _from_subprocess(env)
    elif spec := getattr(env, "spec", None):
        vector_only = ("num_envs", "vectorization_mode", "vector_kwargs")
        made = gym.make(spec.id, **{k: v for k, v in spec.kwargs.items() if k not in vector_only})
    else:
        raise WislstdError(
            f"{type(env).__name__} does not expose its environments. Pass an id or a factory."
        )
    logger.warning("%s is made anew, without any later change to it.", type(env).__name__)
    return made, feature_map


def _from_subprocess(envs: Any) -> Env:
    """Only text and a plain spec are asked for: a reply that cannot be pickled kills the worker."""
    *names, env_id = envs.env_method("__str__", indices=0)[0].strip("<>").split("<")
    if env_id not in gym.registry or not SKIPPED.issuperset(names[:-1]):
        raise WislstdError(
            f"{type(envs).__name__} keeps its environments in other processes, and only registered "
            "ones with no wrappers of their own can be made again. Pass a factory instead."
        )
    spec = envs.get_attr("spec", indices=0)[0]
    return gym.make(env_id, spec.max_episode_steps or -1, **spec.kwargs)


def _is_skipped(wrapper: Any) -> bool:
    library = type(wrapper).__module__.partition(".")[0]
    return type(wrapper).__name__ in SKIPPED and library in ("gymnasium", "stable_baselines3")


def _refuse_unsteady(wrapper: Any) -> None:
    name, ancestry = type(wrapper).__name__, {kind.__name__ for kind in type(wrapper).__mro__}
    if ancestry & DRIFTING and getattr(wrapper, "update_running_mean", True):
        raise WislstdError(
            f"{name} keeps changing its statistics, so states have no fixed value. "
            "Remove it, or set its update_running_mean to False."
        )
