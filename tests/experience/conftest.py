"""Small tasks, and loops over them that know which steps really happened."""

from collections import Counter
from functools import cache, partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from wislstd.experience.transitions import with_boundaries


class Task(gym.Env):
    """`move(rng, state, action)` gives the next state, the reward and whether that is the end."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, begin, move):
        self.observation_space, self.begin, self.move = space, begin, move

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.begin(self.np_random)
        return self.observation_space.dtype.type(self.state), {}

    def step(self, action):
        self.state, reward, over = self.move(self.np_random, self.state, action)
        return self.observation_space.dtype.type(self.state), float(reward), bool(over), False, {}


def task(size, begin, move, limit=None):
    space = spaces.Discrete(size) if size > 0 else spaces.Box(-np.inf, np.inf, (-size,))
    env = Task(space, begin, move)
    return gym.wrappers.TimeLimit(env, limit) if limit else env


def drift(rng, x, action):
    to = 0.9 * x + [0.2 * action, 0] + rng.normal(0, 0.1, 2)
    return to, x[0] > 0.8, rng.random() < 0.03


def stock(rng, x, action):
    sold = min(x[0] + 3 * action, rng.poisson(2))
    return np.array([x[0] + 3 * action - sold, x[1] + 1]), sold - action, False


def normal(rng):
    return rng.normal(0, 0.1, 2)


TASKS = {
    "climb": partial(task, 10, lambda _: 0, lambda _, s, a: (min(s + a, 9), s == 9, False), 30),
    "corridor": partial(task, 5, lambda _: 0, lambda _, s, a: (s + 1, s == 3, s == 3)),
    "ring": partial(
        task, 3, lambda _: 0, lambda r, s, a: ((s + a * (r.random() < 0.7)) % 3, s, False), 11
    ),
    "homing": partial(task, 4, lambda _: 0, lambda r, s, a: (3 * (r.random() < 0.05), s, False), 9),
    "drift": partial(task, -2, normal, drift, 40),
    "stock": partial(task, -2, lambda _: np.array([5, 0]), stock, 12),
    "contexts": partial(task, -2, normal, lambda r, x, a: (normal(r), r.random() + a, False), 15),
    "bandit": partial(task, -2, normal, lambda r, x, a: (normal(r), r.random() < 0.3 * a, True)),
    "lake": partial(gym.make, "FrozenLake-v1"),
    "taxi": partial(gym.make, "Taxi", max_episode_steps=40),
    "pole": partial(gym.make, "CartPole-v1", max_episode_steps=20),
    "pendulum": partial(gym.make, "Pendulum-v1", max_episode_steps=50),
}


class Witness(gym.Wrapper):
    """Notes the steps that really happen."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **kwargs):
        self.seen, info = super().reset(**kwargs)
        self.count = 0
        return self.seen, info

    def step(self, action):
        following, reward, terminated, truncated, _ = result = super().step(action)
        self.steps.append((self.seen, action, reward, following, terminated, truncated, self.count))
        self.seen, self.count = following, self.count + 1
        return result


class Run:
    """A vector loop that wrote every step down, in arrays shaped (steps, environments)."""

    NAMES = "observation", "action", "reward", "next_observation", "terminated", "truncated"

    def __init__(self, name, style, steps=400, count=3, seed=0):
        """`style` is "next step" or "same step", as they come, or "clean", with `final_obs`."""
        mode = AutoresetMode.NEXT_STEP if style == "next step" else AutoresetMode.SAME_STEP
        makers = [lambda: Witness(TASKS[name]())] * count
        self.envs = envs = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
        envs.action_space.seed(seed)
        observation, rows = envs.reset(seed=seed * count)[0], []
        for _ in range(steps):
            action = envs.action_space.sample()
            following, reward, terminated, truncated, info = envs.step(action)
            shown = following.copy()
            for i in np.flatnonzero(terminated | truncated) if style == "clean" else ():
                shown[i] = info["final_obs"][i]
            rows.append((observation, action, reward, shown, terminated, truncated))
            observation = following
        self.log = dict(zip(self.NAMES, map(np.array, zip(*rows, strict=True)), strict=True))
        real = zip(*(step for env in envs.envs for step in env.steps), strict=True)
        self.real = dict(zip([*self.NAMES, "step"], map(np.array, real), strict=True))

    def arranged(self, layout):
        """The log as arrays with two axes, or as flat columns."""
        log = dict(self.log)
        ended = log["terminated"] | log["truncated"]
        envs = np.broadcast_to(np.arange(ended.shape[1]), ended.shape)
        if layout in ("env", "env and episode"):
            log["env"] = envs
        if "episode" in layout:
            log["episode"] = ended.cumsum(axis=0) - ended
            log["episode"] = log["episode"] if "env" in log else log["episode"] * 100 + envs
        if layout == "one after another":
            log["truncated"] = np.vstack([log["truncated"][:-1], ~log["terminated"][-1:]])
        if layout in ("envs by steps", "one after another"):
            log = {name: column.swapaxes(0, 1) for name, column in log.items()}
        if " by " not in layout:
            log = {name: column.reshape(-1, *column.shape[2:]) for name, column in log.items()}
        return log

    def errors(self, read):
        """The number of rows that never happened, and of real ones that are missing.

        A cut-off episode's last row may be missing only if the row before says so.
        """

        def rows(columns, step):
            n, over = len(step), columns["terminated"]
            entered = np.where(over[:, None], 0, columns["next_observation"].reshape(n, -1))
            parts = columns["observation"], columns["action"], columns["reward"], entered, over
            return Counter(map(tuple, np.column_stack([*parts, step]).astype("f4").tolist()))

        (read,) = with_boundaries([read])
        found, real = rows(read.columns(), read.step), rows(self.real, self.real["step"])
        return (found - real).total(), (real - found).total() - int(read.shortened.sum())


@pytest.fixture(scope="session")
def vector_run():
    return cache(Run)


@pytest.fixture(scope="session")
def witness():
    return Witness
