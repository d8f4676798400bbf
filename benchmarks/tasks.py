"""The benchmarks' Gymnasium tasks."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from wislstd.studies.train_target import train_target

CACHE = Path(__file__).parent / ".cache"
SHARED = Path(os.environ.get("WISLSTD_SHARED", Path(__file__).parents[2] / "shared"))

Source = Callable[[str], Any]
"""From an environment's id to something that `load_policy` takes."""


def zoo(name: str) -> Source:
    """A trained agent of the RL Zoo."""
    return lambda _: SHARED / "zoo" / name


def half_trained(steps: int) -> Source:
    """PPO, stopped early."""

    def trained(env: str) -> Path:
        if not (folder := CACHE / "targets" / f"{env}-{steps}").exists():
            settings = {"n_steps": 256, "batch_size": 256, "learning_rate": 1e-3}
            train_target(env, folder, steps=steps, n_envs=8, hyperparameters=settings)
        return folder

    return trained


def planned(randomness: float = 0.0) -> Source:
    """Greedy on values from value iteration, with a share of uniform actions."""

    def policy(env: str) -> Any:
        table = gym.make(env).unwrapped.P  # type: ignore[attr-defined]
        q = np.zeros((len(table), len(table[0])))
        for _ in range(300):
            v = q.max(axis=1)
            for s, a in np.ndindex(q.shape):
                q[s, a] = sum(p * (r + 0.98 * v[to] * (not end)) for p, to, r, end in table[s][a])
        greedy = np.eye(q.shape[1])[q.argmax(axis=1)]
        probabilities = (1 - randomness) * greedy + randomness / q.shape[1]
        return lambda states: probabilities[states]

    return policy


@dataclass(frozen=True)
class Task:
    """A target, a behavior and an amount of data."""

    name: str
    env: str
    source: Source = field(repr=False)
    stochastic: bool = False
    gamma: float = 0.99
    steps: int = 100_000
    behavior: str | Path | None = None
    epsilon: float | None = None
    hard: bool = False


CAR, ACROBOT, PENDULUM = "MountainCar-v0", "Acrobot-v1", "Pendulum-v1"
POLE, LANDER, PUSHED = "CartPole-v1", "LunarLander-v3", "MountainCarContinuous-v0"
DQN_CAR, A2C_CAR, QRDQN_CAR = (zoo(f"{name}/{CAR}_1") for name in ("dqn", "a2c", "qrdqn"))
PPO_ACROBOT, PPO_POLE = zoo(f"ppo/{ACROBOT}_1"), zoo(f"ppo/{POLE}_1")
SAC_PENDULUM, PPO_PENDULUM = zoo(f"sac/{PENDULUM}_1"), zoo(f"ppo/{PENDULUM}_1")
PPO_LANDER = zoo("ppo/LunarLander-v2_1")

TASKS = [
    Task("lake", "FrozenLake-v1", planned()),
    Task("taxi-soft", "Taxi-v4", planned(0.2), gamma=0.95),
    Task("car-dqn", CAR, DQN_CAR),
    Task("acrobot-ppo", ACROBOT, PPO_ACROBOT),
    Task("pendulum-sac", PENDULUM, SAC_PENDULUM),
    Task("pole-half-sampled", POLE, half_trained(10_000), stochastic=True),
    Task("lander-ppo", LANDER, PPO_LANDER),
    Task("pushed-sac", PUSHED, zoo(f"sac/{PUSHED}_1")),
    Task("pole-ppo", POLE, PPO_POLE, epsilon=0.2),
    Task("acrobot-half-30k", ACROBOT, half_trained(20_000), True, gamma=0.9, steps=30_000),
    Task("hopper-sac", "Hopper-v5", zoo("sac/Hopper-v3_1")),
    Task("car-uniform", CAR, DQN_CAR, behavior="uniform", hard=True),
    Task("car-other", CAR, QRDQN_CAR, behavior=A2C_CAR(CAR), hard=True),
    Task("car-noisy", CAR, DQN_CAR, epsilon=0.6, hard=True),
    Task("acrobot-noisy", ACROBOT, PPO_ACROBOT, epsilon=0.65, hard=True),
    Task("car-10k", CAR, DQN_CAR, steps=10_000, hard=True),
    Task("acrobot-10k", ACROBOT, PPO_ACROBOT, steps=10_000, hard=True),
    Task("pole-uniform", POLE, PPO_POLE, behavior="uniform", hard=True),
    Task("lander-10k", LANDER, PPO_LANDER, steps=10_000, hard=True),
    Task("acrobot-uniform", ACROBOT, PPO_ACROBOT, behavior="uniform", hard=True),
    Task("taxi-uniform-10k", "Taxi-v4", planned(), steps=10_000, behavior="uniform", hard=True),
    Task("cliff", "CliffWalkingSlippery-v1", planned(), gamma=0.95, epsilon=0.1),
    Task("car-a2c-300k", CAR, A2C_CAR, gamma=0.995, steps=300_000),
    Task("pendulum-ppo-sampled", PENDULUM, PPO_PENDULUM, True, gamma=0.95),
    Task("lander-half", LANDER, half_trained(60_000), stochastic=True, epsilon=0.2),
    Task("acrobot-half", ACROBOT, half_trained(20_000)),
    Task("lake8-uniform", "FrozenLake8x8-v1", planned(), behavior="uniform", hard=True),
    Task("pendulum-10k", PENDULUM, PPO_PENDULUM, steps=10_000, hard=True),
    Task("pendulum-noisy", PENDULUM, SAC_PENDULUM, epsilon=0.7, hard=True),
    Task("car-a2c-10k", CAR, A2C_CAR, steps=10_000, hard=True),
    Task("lander-uniform", LANDER, PPO_LANDER, behavior="uniform", hard=True),
]
