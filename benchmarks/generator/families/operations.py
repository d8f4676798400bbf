"""Running a plant: queues of jobs, and a building's heating."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.random import Generator

from wislstd.common.arrays import Array, FloatArray

from ..chance import Shocks, limits, pick
from ..task import Step, Task


class Queues(Task):
    """Route each job to one of several queues. Waiting costs, and a full queue loses the job."""

    def __init__(self, rng: Generator) -> None:
        self.servers, self.room = int(rng.integers(2, 5)), int(rng.integers(6, 21))
        self.action_space, self.integers = Discrete(self.servers), tuple(range(self.servers))
        self.horizon, self.hazard = limits(rng)
        load, shares = rng.uniform(0.55, 0.85), rng.dirichlet(np.full(self.servers, 8))
        self.service, self.loss = shares / load, rng.uniform(2, 20)
        self.sizes = pick(rng, {(1,): 1, (0, 1, 1, 2): 1, (0, 0, 0, 1, 4): 1})
        self.weights = np.array([shares.mean() / shares, rng.uniform(0.5, 1.5, self.servers)])
        self.description = f"{self.servers} queues at load {load:.2f}, hazard {self.hazard:.2g}"

    def start(self, n: int, rng: Generator) -> FloatArray:
        return rng.integers(4, size=(n, self.servers)).astype(float)

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        queues, chosen = states.copy(), (np.arange(len(states)), actions)
        queues[chosen] += rng.choice(self.sizes, len(states))
        lost = (queues[chosen] - self.room).clip(0)
        queues[chosen] -= lost
        queues = (queues - rng.poisson(self.service, queues.shape)).clip(0)
        return queues, -queues.sum(axis=1) - self.loss * lost, self.hazard

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        return -(seen + 1) * self.weights[which]


class Heating(Task):
    """Heat a building. The state is the air, the walls, the weather and the hour."""

    def __init__(self, rng: Generator) -> None:
        self.action_space = Box(0, 10, (1,))
        self.horizon, self.hazard = limits(rng)
        self.shocks = Shocks(rng, rng.uniform(0.3, 0.9), quiet=0.1)
        self.climate, self.daily = rng.uniform(0, 10), rng.uniform(2, 6)
        self.leak, self.power = rng.uniform(0.04, 0.08), rng.uniform(0.2, 0.35)
        self.tariff, self.peak = rng.uniform(0.05, 0.2), rng.uniform(1, 3)
        self.setpoint, self.gain = rng.normal(20.5, [0.5, 1]), rng.uniform(0.7, 2.5, 2)
        self.setback = rng.uniform(0, 2, 2)
        self.description = (
            f"heating at {self.climate:.0f} °C, {self.shocks}, hazard {self.hazard:.2g}"
        )

    def start(self, n: int, rng: Generator) -> FloatArray:
        heat = rng.normal([19, 19, 0], [1.5, 1, 2], (n, 3))
        return np.column_stack([heat, 2 * np.pi * rng.integers(24, size=n) / 24])

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        (air, walls, weather, hour), heat = states.T, actions[:, 0]
        night = np.cos(hour)
        outside = self.climate + weather - self.daily * night
        change = self.power * heat + self.leak * (outside - air) + 0.15 * (walls - air)
        weather = (0.93 * weather + self.shocks(len(air), rng)).clip(-12, 12)
        bill = self.tariff * heat * np.where(night < -0.4, self.peak, 1)
        discomfort = 0.3 * (night < 0.6) * (air + change - 21) ** 2
        following = [air + change, walls + 0.08 * (air - walls), weather, hour + 2 * np.pi / 24]
        return np.column_stack(following), -bill - discomfort, self.hazard

    def observe(self, states: FloatArray) -> FloatArray:
        return np.column_stack([states[:, :3], np.cos(states[:, 3]), np.sin(states[:, 3])])

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        wanted = self.setpoint[which] - self.setback[which] * seen[:, 3].clip(0)
        return (3.5 + self.gain[which] * (wanted - seen[:, 0])).clip(0, 10)[:, None]
