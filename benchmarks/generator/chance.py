"""Random choices of settings, and the noise in dynamics and rewards."""

from typing import TypeVar

import numpy as np
from numpy.random import Generator

from wislstd.common.arrays import FloatArray

T = TypeVar("T")


def pick(rng: Generator, weights: dict[T, float]) -> T:
    """One key, with a chance in proportion to its weight."""
    chances = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(chances), p=chances / chances.sum())]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def limits(rng: Generator) -> tuple[int | None, float]:
    """A time limit, a chance of ending on each step, or both."""
    horizon, hazard = round(log_uniform(rng, 25, 250)), log_uniform(rng, 0.008, 0.08)
    return pick(rng, {(horizon, 0.0): 2, (None, hazard): 1, (horizon, hazard): 1})


class Shocks:
    """Noise for dynamics, with mean 0 and a standard deviation of `size` or 0."""

    def __init__(self, rng: Generator, size: float, quiet: float = 0.2) -> None:
        loud = 1 - quiet
        kinds = {"no": quiet, "normal": loud / 2, "skewed": loud / 4, "heavy": loud / 4}
        self.kind, self.size = pick(rng, kinds), size

    def __call__(self, shape: int | tuple[int, ...], rng: Generator) -> FloatArray:
        match self.kind:
            case "normal":
                return self.size * rng.standard_normal(shape)
            case "skewed":
                return self.size * (rng.standard_exponential(shape) - 1)
            case "heavy":
                return self.size * rng.standard_t(3, shape) / np.sqrt(3)
        return np.zeros(shape)

    def __str__(self) -> str:
        return f"{self.kind} shocks"


def noisy_rewards(rewards: FloatArray, clicks: bool, rng: Generator) -> tuple[FloatArray, str]:
    """Rewards with the same expectations, and the noise's name. The truth need not draw it."""
    n = len(rewards)
    if clicks:
        return (rng.random(n) < rewards).astype(float), "clicks"
    size = log_uniform(rng, 0.1, 1.5)
    spread = size * np.sqrt(np.mean(rewards**2))
    kinds = {"no": 7, "normal": 6, "Student": 2, "lognormal": 2, "Pareto": 1, "rare": 2}
    match kind := pick(rng, kinds):
        case "normal":
            rewards = rewards + spread * rng.standard_normal(n)
        case "Student":
            rewards = rewards + spread * rng.standard_t(2.5, n) / 2
        case "lognormal":
            rewards = rewards * rng.lognormal(-(size**2) / 2, size, n)
        case "Pareto":
            tail = rng.uniform(1.3, 2.5)
            rewards = rewards * (1 + rng.pareto(tail, n)) * (tail - 1) / tail
            kind = f"Pareto({tail:.1f})"
        case "rare":
            rate, share = log_uniform(rng, 5e-4, 0.05), rng.uniform(0.2, 1)
            rewards = rewards * (1 - share + share * (rng.random(n) < rate) / rate)
            return rewards, f"payouts 1 in {1 / rate:.0f}"
    return rewards, f"{kind} reward noise"
