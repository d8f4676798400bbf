"""Targets and behaviors, made from a task's two rules. They act on what the task shows."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from gymnasium.spaces import Discrete
from numpy.random import Generator

from wislstd.common.arrays import Array, BoolArray, FloatArray
from wislstd.policies import Categorical, Distribution, Gaussian, Mixture, PointMass, Uniform

from .chance import log_uniform, pick
from .task import OTHER, TARGET, Task


class Actor(Protocol):
    def distribution(self, seen: FloatArray) -> Distribution: ...

    def act(self, seen: FloatArray, rng: Generator) -> Array:
        return self.distribution(seen).sample(rng)


@dataclass(frozen=True)
class Follower(Actor):
    """A policy that follows one of the task's rules."""

    task: Task
    which: int = TARGET
    softness: float = 0.0
    """A softmax's temperature, or a Gaussian's deviation in fifths of the range. 0 is greedy."""

    def distribution(self, seen: FloatArray) -> Categorical | PointMass | Gaussian:
        space, wanted = self.task.action_space, self.task.rule(seen, self.which)
        if not isinstance(space, Discrete):
            if self.softness:
                return Gaussian(wanted, self.softness * (space.high - space.low) / 5, space)
            return PointMass(wanted, space)
        if not self.softness:
            return Categorical.unchecked(np.eye(space.n)[wanted.argmax(axis=1)])
        odds = np.exp((wanted - wanted.max(axis=1, keepdims=True)) / self.softness)
        return Categorical.unchecked(odds / odds.sum(axis=1, keepdims=True))

    def act(self, seen: FloatArray, rng: Generator) -> Array:
        if isinstance(self.task.action_space, Discrete) and not self.softness:
            return self.task.rule(seen, self.which).argmax(axis=1)
        return self.distribution(seen).sample(rng)


@dataclass(frozen=True)
class Behavior(Actor):
    """A policy with exploration added."""

    base: Follower
    noise: float
    """The share of uniform actions, or else a Gaussian's deviation in halves of the range."""
    gaussian: bool = False
    gap: float | None = None
    """Where the first column is at least this, the target's favourite action is not taken."""

    def distribution(self, seen: FloatArray) -> Distribution:
        task, space = self.base.task, self.base.task.action_space
        if isinstance(space, Discrete):
            probs = (1 - self.noise) * self.base.distribution(seen).probs + self.noise / space.n
            if self.gap is not None:
                inside = np.flatnonzero(seen[:, 0] >= self.gap)
                probs[inside, task.rule(seen[inside], TARGET).argmax(axis=1)] = 0
            return Categorical.unchecked(probs / probs.sum(axis=1, keepdims=True))
        if not self.gaussian:
            parts = [self.base.distribution(seen), Uniform(len(seen), space)]
            return Mixture(parts, [1 - self.noise, self.noise])
        middle, half = (space.high + space.low) / 2, (space.high - space.low) / 2
        mean, std = task.rule(seen, self.base.which), self.noise * half
        if self.gap is not None:
            inside: BoolArray = seen[:, :1] >= self.gap
            far = middle + np.where(task.rule(seen, TARGET) > middle, -0.8, 0.8) * half
            mean, std = np.where(inside, far, mean), np.where(inside, 0.05 * half, std)
        return Gaussian(mean, std, space)

    def __str__(self) -> str:
        base = "the target" if self.base.which == TARGET else "another policy"
        noise = f"Gaussian {self.noise:.2f}" if self.gaussian else f"{self.noise:.0%} uniform"
        return f"{base} + {noise}" + ("" if self.gap is None else ", missing a segment")


def draw_target(task: Task, rng: Generator) -> Follower:
    return Follower(task, TARGET, pick(rng, {0.0: 3, rng.uniform(0.3, 1): 2}))


def draw_behavior(target: Follower, visited: FloatArray, rng: Generator) -> Behavior:
    """A behavior. A missing segment is a part of `visited`, which is what the target sees."""
    discrete = isinstance(target.task.action_space, Discrete)
    other = Follower(target.task, OTHER, pick(rng, {0.0: 1, rng.uniform(0.5, 1.5): 1}))
    base = other if rng.random() < 0.45 else target
    coverage = pick(rng, {"ample": 84, "thin": 7, "gap": 9})
    gaussian = not discrete and (base is other or coverage != "ample" or rng.random() < 0.4)
    if coverage == "thin":
        noise = pick(rng, {log_uniform(rng, 0.005, 0.05): 2, 0.0: discrete})
        return Behavior(other, noise, gaussian)
    noise = pick(rng, {rng.uniform(0.15, 0.6): 9, 1.0: discrete and base is other})
    if coverage == "gap":
        edge = np.quantile(visited[:, 0], 1 - log_uniform(rng, 0.015, 0.25), method="lower")
        return Behavior(base, noise, gaussian, float(edge))
    return Behavior(base, noise, gaussian)


def mistaken(behavior: Behavior, target: Follower, rng: Generator) -> tuple[Actor, str]:
    """A policy whose probabilities might be logged in place of the behavior's, and its name."""
    discrete = isinstance(target.task.action_space, Discrete)
    kinds = {"stale": 1, "uniform": discrete and behavior.noise < 1, "copied": target.softness > 0}
    kind = pick(rng, kinds)
    stale = behavior.noise / 3 if behavior.noise > 0.35 else behavior.noise + 0.4
    claimed = replace(behavior, noise=1.0 if kind == "uniform" else stale, gap=None)
    return target if kind == "copied" else claimed, kind
