"""Batches of action distributions, one for each of n rows, with exact float64 probabilities."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from ..common.arrays import Array, FloatArray, IntArray
from ..common.errors import WislstdError

SAME_ACTION = 5e-6
"""Actions this close, as a share of the range, are one: float32 networks vary with the batch."""


class Probability(NamedTuple):
    """The probability of one action on each row, and the kind of number that it is."""

    value: FloatArray
    dimensions: IntArray | int = 0
    """The number of components over which `value` is a density: 0 for a mass."""


class Distribution(Protocol):
    """Actions have shape (n,) for a Discrete space, otherwise (n, components)."""

    def sample(self, rng: np.random.Generator, /) -> Array: ...

    def probability(self, actions: Array, /) -> Probability: ...


class Categorical:
    """Action `start + j` has probability `probs[:, j]`; `probs` has shape (n, choices)."""

    def __init__(self, probs: ArrayLike, start: int = 0) -> None:
        probs = np.asarray(probs, np.float64)
        if probs.ndim != 2:
            raise WislstdError(f"Probabilities need shape (rows, actions), not {probs.shape}.")
        total = probs @ np.ones(probs.shape[1])
        if not (probs.min(initial=0) >= 0 and np.abs(total - 1).max(initial=0) < 1e-4):
            raise WislstdError("Action probabilities must be 0 or more and sum to 1 on each row.")
        self.probs: FloatArray = probs / total[:, None]
        self.start = start

    @classmethod
    def unchecked(cls, probs: FloatArray, start: int = 0) -> "Categorical":
        """Skip the checks, for float64 rows that sum to 1 by construction."""
        self = object.__new__(cls)
        self.probs, self.start = probs, start
        return self

    def sample(self, rng: np.random.Generator) -> Array:
        edges = self.probs.cumsum(axis=1)
        draws = rng.random((len(edges), 1)) * edges[:, -1:]
        actions: Array = (edges > draws).argmax(axis=1) + self.start
        return actions

    def probability(self, actions: Array) -> Probability:
        return Probability(self.probs[np.arange(len(self.probs)), actions.ravel() - self.start])


class MultiCategorical:
    """Independent components, for MultiDiscrete and MultiBinary actions."""

    def __init__(self, components: Sequence[Categorical]) -> None:
        self.components = components

    def sample(self, rng: np.random.Generator) -> Array:
        return np.stack([component.sample(rng) for component in self.components], axis=1)

    def probability(self, actions: Array) -> Probability:
        pairs = zip(self.components, actions.T, strict=True)
        values = [one.probability(column).value for one, column in pairs]
        return Probability(reduce(np.multiply, values))


class _Bounded:
    def __init__(self, space: Box) -> None:
        self.space = space
        self.low: FloatArray = space.low.ravel().astype(np.float64)
        self.high: FloatArray = space.high.ravel().astype(np.float64)


class PointMass(_Bounded):
    """One continuous action on each row, shape (n, components)."""

    def __init__(self, actions: ArrayLike, space: Box) -> None:
        super().__init__(space)
        self.actions: FloatArray = np.reshape(actions, (-1, len(self.low))).clip(
            self.low, self.high
        )

    def sample(self, rng: np.random.Generator) -> Array:
        return self.actions

    def probability(self, actions: Array) -> Probability:
        same = np.abs(actions - self.actions) <= SAME_ACTION * (self.high - self.low)
        return Probability(np.where(same.all(axis=1), 1.0, 0.0))


class Uniform(_Bounded):
    """The same density all over a Box, on each of `n` rows."""

    def __init__(self, n: int, space: Box) -> None:
        super().__init__(space)
        self.n = n

    def sample(self, rng: np.random.Generator) -> Array:
        return self.low + (self.high - self.low) * rng.random((self.n, len(self.low)))

    def probability(self, actions: Array) -> Probability:
        return Probability(np.full(self.n, 1 / (self.high - self.low).prod()), len(self.low))


class Gaussian(_Bounded):
    """u ~ N(mean, std²), clipped to a Box, or else squashed by tanh and rescaled to it.

    Each component has a density inside the Box and the mass of a tail on each bound. That holds
    for tanh too, which reaches the bound in float32: whatever falls within float32 rounding of a
    bound is put on it. Elsewhere u can be recovered from the float64 action, so that the
    probability is a function of the action alone.
    """

    def __init__(self, mean: ArrayLike, std: ArrayLike, space: Box, squashed: bool = False) -> None:
        super().__init__(space)
        self.mean = np.asarray(mean, np.float64).reshape(-1, len(self.low))
        self.std = np.asarray(std, np.float64)
        if not (np.isfinite(self.mean).all() and (self.std > 0).all()):
            raise WislstdError("A Gaussian needs a finite mean and a standard deviation above 0.")
        self.squashed = squashed
        rounding = np.finfo(np.float32).eps * np.maximum(-self.low, self.high)
        self._floor, self._ceiling = self.low + rounding, self.high - rounding

    def sample(self, rng: np.random.Generator) -> Array:
        u = self.mean + self.std * rng.standard_normal(self.mean.shape)
        actions = squash(u, self.space) if self.squashed else u
        actions = np.where(actions <= self._floor, self.low, actions)
        return np.where(actions >= self._ceiling, self.high, actions)

    def probability(self, actions: Array) -> Probability:
        from scipy.special import log_ndtr

        at_low, at_high = actions <= self._floor, actions >= self._ceiling
        inside = ~(at_low | at_high)
        z, log_slope = self._standardize(np.clip(actions, self._floor, self._ceiling))
        log_density = -0.5 * z**2 - np.log(self.std * np.sqrt(2 * np.pi)) - log_slope
        log_prob = np.where(inside, log_density, log_ndtr(np.where(at_low, z, -z)))
        return Probability(np.exp(log_prob.sum(axis=1)), inside.sum(axis=1))

    def _standardize(self, actions: FloatArray) -> tuple[FloatArray, FloatArray | float]:
        """(u − mean) / std, and log |da/du|."""
        if not self.squashed:
            return (actions - self.mean) / self.std, 0.0
        above, below = actions - self.low, self.high - actions
        u = 0.5 * np.log(above / below)  # artanh, without cancellation near a bound.
        return (u - self.mean) / self.std, np.log(2 * above * below / (self.high - self.low))


class Mixture:
    """On each row, component i is drawn with probability `weights[i]`."""

    def __init__(self, components: Sequence[Distribution], weights: ArrayLike) -> None:
        self.weights = np.asarray(weights, np.float64)
        if self.weights.shape != (len(components),) or not (
            self.weights.min() > 0 and abs(self.weights.sum() - 1) < 1e-9
        ):
            raise WislstdError("A Mixture needs a weight above 0 for each component, summing to 1.")
        self.components = components

    def sample(self, rng: np.random.Generator) -> Array:
        samples = np.array([component.sample(rng) for component in self.components])
        n = samples.shape[1]
        chosen = self.weights[:-1].cumsum().searchsorted(rng.random(n), side="right")
        actions: Array = samples[chosen, np.arange(n)]
        return actions

    def probability(self, actions: Array) -> Probability:
        """A mass outweighs any density: only the terms with the fewest dimensions count."""
        values = np.empty((len(self.components), len(actions)))
        dimensions = np.empty(values.shape, np.int64)
        for i, component in enumerate(self.components):
            values[i], dimensions[i] = component.probability(actions)
        fewest = np.where(values > 0, dimensions, dimensions.max(axis=0)).min(axis=0)
        return Probability(self.weights @ np.where(dimensions == fewest, values, 0.0), fewest)


def squash(u: Array, space: Box) -> FloatArray:
    """tanh(u), rescaled from [−1, 1] to the Box."""
    low, high = space.low.ravel(), space.high.ravel().astype(np.float64)
    actions: FloatArray = low + 0.5 * (np.tanh(u, dtype=np.float64) + 1) * (high - low)
    return actions
