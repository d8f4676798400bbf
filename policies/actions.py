"""Discrete action spaces as blocks of columns: one block a component, one column a choice."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from ..common.arrays import Array, BoolArray, FloatArray
from ..common.errors import WislstdError
from ..common.spaces import Space, bounds, categories
from .distributions import Categorical, MultiCategorical


class Blocks:
    """The layout that logits, probabilities and SB3's action masks share."""

    def __init__(self, space: Space) -> None:
        ends = np.cumsum(categories(space)).tolist()
        self.width: int = ends[-1]
        self._slices = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
        self._starts = [int(low) for low in bounds(space)[0]]
        self._single = isinstance(space, spaces.Discrete)

    def distribution(
        self, table: Array, to_probs: Callable[[Array], FloatArray]
    ) -> Categorical | MultiCategorical:
        """The distribution whose components have probabilities `to_probs(block of table)`."""
        components = [
            Categorical.unchecked(to_probs(table[:, block]), start)
            for block, start in zip(self._slices, self._starts, strict=True)
        ]
        return components[0] if self._single else MultiCategorical(components)

    def legal(self, masks: Array | None, n: int) -> BoolArray:
        """The masks of n rows, checked."""
        if masks is None:
            raise WislstdError(
                "This policy needs action masks: give the environment an action_masks() method, "
                "or the log an action_mask column."
            )
        if np.size(masks) != n * self.width:
            raise WislstdError(f"Expected masks of shape {n, self.width}, not {np.shape(masks)}.")
        legal = np.asarray(masks, bool).reshape(n, self.width)
        if not all(legal[:, block].any(axis=1).all() for block in self._slices):
            raise WislstdError("An action mask allows no action. Each must allow at least one.")
        return legal


def proportional(weights: Array) -> FloatArray:
    """Scale each row to a sum of 1."""
    probs: FloatArray = weights / weights.sum(axis=1, keepdims=True, dtype=np.float64)
    return probs


def softmax(logits: Array) -> FloatArray:
    """The softmax of each row, in float64."""
    return proportional(np.exp(logits - logits.max(axis=1, keepdims=True).astype(np.float64)))


def greedy(scores: Array, epsilon: float = 0.0) -> FloatArray:
    """The best column of each row with probability 1 − ε, and a uniform one otherwise."""
    share = epsilon / scores.shape[1]
    probs = np.full(scores.shape, share)
    probs[np.arange(len(scores)), scores.argmax(axis=1)] = 1 - epsilon + share
    return probs
