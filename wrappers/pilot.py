"""A short run of random actions on a copy of an environment."""

import copy
import dataclasses
import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ..common.arrays import Array, BoolArray
from ..common.seeds import generator
from ..common.spaces import to_rows

AnyEnv: TypeAlias = "gym.Env[Any, Any] | VectorEnv[Any, Any, Any]"

PILOT_ROWS = 4000
LEAST_STEPS = 200


def pilot_run(env: AnyEnv) -> tuple[Array, BoolArray]:
    """The rows that seeded random play sees, and which of them are terminal."""
    env_seed, action_seed = generator(0, "pilot run").integers(2**31, size=2).tolist()
    with _global_generators_kept(), _stand_in(env) as other:
        envs = other if isinstance(other, VectorEnv) else SyncVectorEnv([lambda: other])
        space = envs.single_observation_space
        actions = copy.deepcopy(envs.action_space)
        actions.seed(action_seed)
        rows = [to_rows(space, envs.reset(seed=env_seed)[0]).copy()]
        terminal = [np.zeros(envs.num_envs, bool)]
        mode = envs.metadata.get("autoreset_mode")
        for _ in range(max(PILOT_ROWS // envs.num_envs, LEAST_STEPS)):
            observations, _, terminated, truncated, _ = envs.step(actions.sample())
            rows.append(to_rows(space, observations).copy())
            terminal.append(terminated & (mode != AutoresetMode.SAME_STEP))
            if mode == AutoresetMode.DISABLED and (done := terminated | truncated).any():
                envs.reset(options={"reset_mask": done})
    return np.concatenate(rows), np.concatenate(terminal)


@contextmanager
def _stand_in(env: AnyEnv) -> Iterator[AnyEnv]:
    """A copy of `env` or, failing that, `env` itself with its generator put back afterwards."""
    if (other := _copy(env)) is not None:
        try:
            yield other
        finally:
            other.close()
        return
    logging.getLogger(__name__).warning(
        "The environment cannot be copied, so the pilot run for its ranges steps it directly. "
        "Reset it with a seed before use, or give low and high."
    )
    rng = env.np_random
    try:
        yield env
    finally:
        env.np_random = rng


def _copy(env: AnyEnv) -> "AnyEnv | None":
    if isinstance(env, SyncVectorEnv):
        return _copy(env.envs[0])
    if isinstance(env, AsyncVectorEnv):
        return env.env_fns[0]()
    # Both ways run the environment's own code, which may raise anything.
    with suppress(Exception):
        if isinstance(env, gym.Env) and (spec := env.spec) is not None:
            kwargs = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
            return gym.make(dataclasses.replace(spec, kwargs=kwargs))
    with suppress(Exception):
        return copy.deepcopy(env)
    return None


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    """Undo the draws of an environment that uses the global generators."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
