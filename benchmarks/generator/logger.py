"""Running an actor for an exact number of rows, and ordering the episodes."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from wislstd.common.arrays import Array, BoolArray, FloatArray, IntArray

from .actors import Actor
from .task import Task


class Rows(NamedTuple):
    """Transitions between whole states, one episode after another."""

    state: FloatArray
    action: Array
    reward: FloatArray
    next_state: FloatArray
    terminated: BoolArray
    truncated: BoolArray

    def take(self, index: IntArray | slice) -> "Rows":
        return Rows(*(column[index] for column in self))

    def episode(self) -> IntArray:
        """Each row's episode, counted from 0."""
        last = self.terminated | self.truncated
        return last.cumsum() - last


def record(task: Task, actor: Actor, rows: int, rng: Generator, gamma: float | None = None) -> Rows:
    """Independent episodes, of which the last is truncated where the rows run out.

    With `gamma`, episodes are cut off with chance 1 − γ a step and not at the time limit, so
    that the rows follow the discounted distribution of states.
    """
    batches, episodes, total = [], 0, 0
    while total < rows:
        n = int(1.1 * (rows - total) * episodes / total) + 10 if total else 50
        limit = np.full(n, task.horizon or np.inf) if gamma is None else rng.geometric(1 - gamma, n)
        batches.append(_episodes(task, actor, limit, rng))
        episodes, total = episodes + n, total + len(batches[-1].reward)
    log = _joined(batches).take(slice(rows))
    log.truncated[-1] = not log.terminated[-1]
    return log


def sort_episodes(log: Rows, by: str) -> Rows:
    """In order of "return", "length" or "start". The last episode, maybe unfinished, stays last."""
    episode = log.episode()
    first = np.flatnonzero(np.diff(episode, prepend=-1))
    key = {
        "return": np.bincount(episode, log.reward),
        "length": np.bincount(episode).astype(float),
        "start": log.state[first, 0],
    }[by]
    key[-1] = np.inf
    return log.take(np.argsort(key[episode], kind="stable"))


def _episodes(task: Task, actor: Actor, limit: Array, rng: Generator) -> Rows:
    """One whole episode for each time limit."""
    states, running = task.start(len(limit), rng), np.arange(len(limit))
    steps, owners = [], []
    while len(running):
        actions = actor.act(task.observe(states), rng)
        following, reward, ending = task.step(states, actions, rng)
        terminated = rng.random(len(running)) < ending
        truncated = ~terminated & (len(steps) + 1 >= limit[running])
        steps.append(Rows(states, actions, reward, following, terminated, truncated))
        owners.append(running)
        going = ~(terminated | truncated)
        states, running = following[going], running[going]
    return _joined(steps).take(np.argsort(np.concatenate(owners), kind="stable"))


def _joined(parts: list[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))
