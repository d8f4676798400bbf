"""Continuous states, pushed by continuous or discrete actions."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.random import Generator

from wislstd.common.arrays import Array, FloatArray

from ..chance import Shocks, limits, log_uniform, pick
from ..task import Step, Task


class Motor:
    """Forces in [−1, 1] on each axis: any of them, or else none or a full one along one axis."""

    def __init__(self, axes: int, rng: Generator) -> None:
        self.discrete = rng.random() < 0.45
        self.levels = np.vstack([-np.eye(axes), np.zeros(axes), np.eye(axes)])
        self.space = Discrete(len(self.levels)) if self.discrete else Box(-1, 1, (axes,))

    def force(self, actions: Array) -> FloatArray:
        return self.levels[actions] if self.discrete else actions

    def ask(self, force: FloatArray) -> FloatArray:
        """The rule that comes nearest to this force."""
        force = force.clip(-1, 1)
        if self.discrete:
            return 3 * force @ self.levels.T - 1.5 * (self.levels**2).sum(axis=1)
        return force


class Linear(Task):
    """x′ = A x + B u + noise, within wide walls. The reward is linear or quadratic."""

    def __init__(self, rng: Generator) -> None:
        self.width = width = round(log_uniform(rng, 0.7, 8))
        axes = min(width, int(rng.integers(1, 3)))
        self.motor, self.shocks = Motor(axes, rng), Shocks(rng, rng.uniform(0.1, 0.4), quiet=0.1)
        self.action_space = self.motor.space
        self.horizon, self.hazard = limits(rng)
        mixing = np.eye(width) + 0.3 * rng.normal(size=(width, width))
        self.a = rng.uniform(0.7, 0.97) * mixing / np.linalg.norm(mixing, 2)
        directions = np.linalg.qr(rng.normal(size=(width, axes)))[0]
        self.b = rng.uniform(0.1, 0.4) * directions.T
        self.gain = -rng.uniform(0.3, 1.5, (2, 1, 1)) * directions
        self.gain[1] += 0.4 * rng.normal(size=(width, axes)) / np.sqrt(width)
        self.bias, self.centre = rng.normal(0, 0.3, (2, axes)), rng.normal(0, 0.5, width)
        self.payoff, self.base = rng.normal(size=width) / np.sqrt(width), rng.uniform(0.3, 1.5)
        self.reward = pick(rng, {"linear": 1, "quadratic": 1})
        self.description = (
            f"{width}-d, {self.reward} reward, {self.shocks}, hazard {self.hazard:.2g}"
        )

    def start(self, n: int, rng: Generator) -> FloatArray:
        return self.centre + 0.7 * rng.standard_normal((n, self.width))

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        force = self.motor.force(actions)
        following = states @ self.a + force @ self.b + self.shocks(states.shape, rng)
        if self.reward == "linear":
            reward = self.base + states @ self.payoff
        else:
            reward = -_squared(states) / self.width
        return following.clip(-6, 6), reward - 0.1 * _squared(force), self.hazard

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        return self.motor.ask(seen @ self.gain[which] + self.bias[which])


class Navigation(Task):
    """From one corner of a unit cube to a goal, through a current and past a costly puddle."""

    def __init__(self, rng: Generator) -> None:
        self.width = width = pick(rng, {1: 1, 2: 3, 3: 1})
        self.speed = rng.uniform(0.04, 0.12)
        self.motor, self.shocks = Motor(width, rng), Shocks(rng, self.speed * rng.uniform(0.2, 0.8))
        self.action_space = self.motor.space
        horizon, hazard = limits(rng)
        self.horizon, self.hazard = horizon and max(horizon, round(3 / self.speed)), hazard / 2
        self.goal, self.puddle = rng.uniform(0.7, 0.9, width), rng.uniform(0.35, 0.6, width)
        self.current, self.phase = rng.uniform(0, 0.35), rng.uniform(0, 2 * np.pi, width)
        self.drift = np.array([np.zeros(width), rng.normal(0, 0.3, width)])
        self.haste = 1.0, rng.uniform(0.6, 1)
        self.prize, self.cost = pick(rng, {(1.0, 0.0): 1, (0.0, 1.0): 1, (50.0, 1.0): 1})
        pay = f"prize {self.prize:g}, step cost {self.cost:g}"
        self.description = f"{width}-d to a goal, {pay}, {self.shocks}, hazard {self.hazard:.2g}"

    def start(self, n: int, rng: Generator) -> FloatArray:
        return 0.3 * rng.random((n, self.width))

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        push = self.motor.force(actions) + self.current * np.sin(6 * states[:, ::-1] + self.phase)
        following = (states + self.speed * push + self.shocks(states.shape, rng)).clip(0, 1)
        arrived = _squared(following - self.goal) < 0.15**2
        wet = _squared(following - self.puddle) < 0.12**2
        reward = self.prize * arrived - self.cost * (1 + 3 * wet)
        return following, reward, np.maximum(arrived, self.hazard)

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        way = self.goal - seen
        heading = way / np.sqrt(_squared(way) + 1e-6)[:, None]
        return self.motor.ask(self.haste[which] * heading + self.drift[which])


class Pendulum(Task):
    """A pole to swing up and hold, or one that starts upright and whose fall ends the episode."""

    def __init__(self, rng: Generator) -> None:
        self.falls = rng.random() < 0.4
        self.motor = Motor(1, rng)
        self.shocks = Shocks(rng, rng.uniform(0.05, 0.2), quiet=0.15 if self.falls else 0.6)
        self.action_space = self.motor.space
        self.horizon, self.hazard = limits(rng)
        self.torque, self.dt = rng.uniform(0.4, 0.8), rng.uniform(0.15, 0.3)
        self.stiffness, self.damping = rng.uniform(3, 7, 2), rng.uniform(1.5, 4, 2)
        self.pumping, self.lean = rng.uniform(1, 4, 2), (0.0, rng.normal(0, 0.3))
        job = "balance until it falls" if self.falls else "swing up"
        self.description = f"{job}, {self.shocks}, hazard {self.hazard:.2g}"

    def start(self, n: int, rng: Generator) -> FloatArray:
        return rng.uniform(-1, 1, (n, 2)) * [0.3 if self.falls else np.pi, 0.3]

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        (angle, spin), force = states.T, self.motor.force(actions)[:, 0]
        spin = spin + self.dt * (np.sin(angle) + self.torque * force - 0.05 * spin)
        spin = (spin + self.shocks(len(spin), rng)).clip(-4, 4)
        angle = angle + self.dt * spin
        angle -= 2 * np.pi * np.rint(angle / (2 * np.pi))
        reward = self.falls - angle**2 - 0.1 * spin**2 - 0.01 * force**2
        fallen = self.falls & (np.abs(angle) > 0.7)
        return np.column_stack([angle, spin]), reward, np.maximum(fallen, self.hazard)

    def observe(self, states: FloatArray) -> FloatArray:
        if self.falls:
            return states
        return np.column_stack([np.sin(states[:, 0]), np.cos(states[:, 0]), states[:, 1]])

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        tilt, spin = seen[:, 0], seen[:, -1]
        force = self.lean[which] - self.stiffness[which] * tilt - self.damping[which] * spin
        if not self.falls:
            missing_energy = 1 - seen[:, 1] - spin**2 / 2
            force = np.where(seen[:, 1] > 0.8, force, self.pumping[which] * missing_energy * spin)
        return self.motor.ask(force[:, None])


def _squared(vectors: FloatArray) -> FloatArray:
    return np.einsum("ij,ij->i", vectors, vectors)
