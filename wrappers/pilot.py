"""A short run of random actions on a copy of an environment."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ..common.arrays import Array, BoolArray
from ..common.global_generators import preserved_global_generators
from ..common.seeds import env_seeds, generator
from ..common.spaces import to_rows
from ..experience.live.copies import borrowed
from ..experience.live.unwrap import single_env

AnyEnv: TypeAlias = "gym.Env[Any, Any] | VectorEnv[Any, Any, Any]"

PILOT_ROWS = 4000
LEAST_STEPS = 200


def pilot_run(env: AnyEnv) -> tuple[Array, BoolArray]:
    """The rows that seeded random play sees, and which of them are terminal."""
    env_seed, action_seed = env_seeds(generator(0, "pilot run"), 2)
    with _stand_in(env) as envs:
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
def _stand_in(env: AnyEnv) -> Iterator[VectorEnv[Any, Any, Any]]:
    """A vector environment that behaves as `env`, whose steps are undone afterwards."""
    if isinstance(env, SyncVectorEnv | AsyncVectorEnv):
        env = single_env(env)[0]
    rng = env.np_random
    with preserved_global_generators(), borrowed(env) as undone:
        if not undone:
            logging.getLogger(__name__).warning(
                "The environment cannot be copied, so the pilot run for its ranges steps it "
                "directly. Reset it with a seed before use, or give low and high."
            )
        yield env if isinstance(env, VectorEnv) else SyncVectorEnv([lambda: env])
    env.np_random = rng
