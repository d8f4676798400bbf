"""Policies that are built from others: uniform, softened and mixed."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from ..common.arrays import Array, BoolArray
from ..common.errors import WislstdError
from ..common.spaces import Space
from .actions import Blocks, proportional
from .base import Policy, describe, fingerprint, needs_masks
from .distributions import (
    Categorical,
    Distribution,
    Gaussian,
    Mixture,
    MultiCategorical,
    PointMass,
    Uniform,
)
from .sb3.model import ModelPolicy
from .sb3.network import Outputs

POINT_SPREAD = 0.05
"""The standard deviation, as a share of the range, that softening gives a single action."""


class Evaluation:
    """The distributions of several policies at the same rows, with each network run once."""

    def __init__(self, rows: Array, masks: BoolArray | None) -> None:
        self._rows, self._masks = rows, masks
        self._distributions: dict[int, Distribution] = {}
        self._outputs: dict[int, Outputs] = {}

    def __call__(self, policy: Policy) -> Distribution:
        if id(policy) not in self._distributions:
            self._distributions[id(policy)] = self._evaluate(policy)
        return self._distributions[id(policy)]

    def _evaluate(self, policy: Policy) -> Distribution:
        if isinstance(policy, Mixed | Softened):
            return policy.combine([self(part) for part in policy.parts])
        if isinstance(policy, ModelPolicy):
            if id(policy.network) not in self._outputs:
                self._outputs[id(policy.network)] = policy.outputs(self._rows)
            return policy.interpret(self._outputs[id(policy.network)], self._masks)
        return policy.distribution(self._rows, self._masks)


class UniformPolicy:
    """Every action alike, or every legal one if `masked`."""

    description = "uniform"

    def __init__(self, observation_space: Space, action_space: Space, masked: bool) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.needs_masks = masked
        self.fingerprint = f"uniform({action_space}, {masked})"
        self._blocks = Blocks(action_space)

    def distribution(self, rows: Array, masks: BoolArray | None = None) -> Distribution:
        if isinstance(self.action_space, spaces.Box):
            return Uniform(len(rows), self.action_space)
        if self.needs_masks:
            return self._blocks.distribution(self._blocks.legal(masks, len(rows)), proportional)
        table = np.empty((len(rows), self._blocks.width))
        return self._blocks.distribution(table, lambda t: np.full(t.shape, 1 / t.shape[1]))


class _Composite:
    def __init__(self, parts: Sequence[Policy], recipe: str) -> None:
        self.parts = parts
        self.observation_space = parts[0].observation_space
        self.action_space = parts[0].action_space
        self.needs_masks = any(map(needs_masks, parts))
        self._recipe = recipe

    @property
    def fingerprint(self) -> str | None:
        prints = [fingerprint(part) for part in self.parts]
        return None if None in prints else f"{self._recipe} of {prints}"

    def distribution(self, rows: Array, masks: BoolArray | None = None) -> Distribution:
        return self.combine(list(map(Evaluation(rows, masks), self.parts)))

    def combine(self, distributions: Sequence[Distribution]) -> Distribution:
        """This policy's distribution, from those of its parts."""
        raise NotImplementedError


class Mixed(_Composite):
    """At each step, part i acts with probability `weights[i]`."""

    def __init__(self, parts: Sequence[Policy], weights: Sequence[float]) -> None:
        super().__init__(parts, f"mixture {list(weights)}")
        self._weights = weights
        shares = zip(weights, map(describe, parts), strict=True)
        self.description = " + ".join(f"{100 * weight:.3g}% [{name}]" for weight, name in shares)

    def combine(self, distributions: Sequence[Distribution]) -> Distribution:
        tables = [one for one in distributions if isinstance(one, Categorical)]
        if len(tables) < len(distributions):
            return Mixture(distributions, self._weights)
        probs = self._weights[0] * tables[0].probs
        for weight, table in zip(self._weights[1:], tables[1:], strict=True):
            probs += weight * table.probs
        return Categorical.unchecked(probs, tables[0].start)


class Softened(_Composite):
    """Probabilities to the power 1 / temperature, or standard deviations times it."""

    def __init__(self, policy: Policy, temperature: float, name: str) -> None:
        super().__init__([policy], f"softening {temperature}")
        self._temperature = temperature
        self.description = f"{name}, softened at temperature {temperature:g}"

    def combine(self, distributions: Sequence[Distribution]) -> Distribution:
        return self._soften(distributions[0])

    def _soften(self, sharp: Distribution) -> Distribution:
        if isinstance(sharp, Categorical):
            return self._flatten(sharp)
        if isinstance(sharp, MultiCategorical):
            return MultiCategorical([self._flatten(one) for one in sharp.components])
        if isinstance(sharp, Gaussian):
            return Gaussian(sharp.mean, sharp.std * self._temperature, sharp.space, sharp.squashed)
        if isinstance(sharp, PointMass):
            std = POINT_SPREAD * (sharp.high - sharp.low)
            return Gaussian(sharp.actions, std * self._temperature, sharp.space)
        raise WislstdError(f"Cannot soften a {type(sharp).__name__}. Use another behavior.")

    def _flatten(self, sharp: Categorical) -> Categorical:
        relative = sharp.probs / sharp.probs.max(axis=1, keepdims=True)
        return Categorical.unchecked(proportional(relative ** (1 / self._temperature)), sharp.start)
