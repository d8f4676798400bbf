"""The simulator protocol that every family follows, and the clock that may end its episodes."""

from typing import Protocol

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.random import Generator

from wislstd.common.arrays import Array, FloatArray

TARGET, OTHER = 0, 1
"""A task's two rules: the target's, and that of quite another policy."""

Step = tuple[FloatArray, FloatArray, Array | float]
"""Next states, rewards, and the chance of terminating there, which is 1 at a goal."""


class Task(Protocol):
    """A simulator of n episodes at once. States have shape (n, width) and are Markov."""

    description: str
    action_space: Box | Discrete
    horizon: int | None = None
    """The time limit. Without one, episodes must end by chance."""
    observed: bool = True
    """Whether `observe` shows the whole state."""
    labels: int | None = None
    """The number of states, if the one observed column is a state's label."""
    integers: tuple[int, ...] = ()
    """The observed columns that hold integers."""
    clicks: bool = False
    """Whether a reward is the chance of a click, to be logged as 0 or 1."""

    def start(self, n: int, rng: Generator) -> FloatArray: ...

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step: ...

    def observe(self, states: FloatArray) -> FloatArray:
        """What policies see, before it is laid out as a log's columns."""
        return states

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        """Scores of order 1 for discrete actions, shape (n, actions), or else the action."""
        ...


class Clocked(Task):
    """A task that terminates at its time limit. The step number may be shown, as a last column."""

    def __init__(self, task: Task, shown: bool) -> None:
        self.task, self.shown = task, shown
        self.description = f"{task.description}, {'shown' if shown else 'hidden'} clock terminates"
        self.action_space, self.horizon = task.action_space, task.horizon
        self.observed, self.labels = task.observed and shown, task.labels
        self.integers = (*task.integers, -1) if shown else task.integers

    def start(self, n: int, rng: Generator) -> FloatArray:
        return np.column_stack([self.task.start(n, rng), np.zeros(n)])

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        following, reward, ending = self.task.step(states[:, :-1], actions, rng)
        clock = states[:, -1] + 1
        return (
            np.column_stack([following, clock]),
            reward,
            np.maximum(ending, clock >= self.horizon),
        )

    def observe(self, states: FloatArray) -> FloatArray:
        seen = self.task.observe(states[:, :-1])
        return np.column_stack([seen, states[:, -1]]) if self.shown else seen

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        return self.task.rule(seen[:, :-1] if self.shown else seen, which)
