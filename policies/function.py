"""A policy given as a function from observations to action probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from ..common.arrays import Array, BoolArray
from ..common.errors import WislstdError
from ..common.spaces import Space, from_rows
from .actions import Blocks
from .distributions import Categorical, Distribution


class FunctionPolicy:
    """`function` maps a batch of observations to probabilities of shape (n, choices)."""

    def __init__(
        self, function: Callable[[Any], Any], observation_space: Space, action_space: Space
    ) -> None:
        if isinstance(action_space, spaces.Box):
            raise WislstdError(
                "A function gives probabilities of discrete actions. For Box actions, write a "
                "Policy that returns a PointMass or a Gaussian."
            )
        self.observation_space, self.action_space = observation_space, action_space
        self.description = f"function {getattr(function, '__name__', type(function).__name__)}"
        self._function = function
        self._blocks = Blocks(action_space)

    def distribution(self, rows: Array, masks: BoolArray | None = None) -> Distribution:
        table = np.asarray(self._function(from_rows(self.observation_space, rows)))
        if table.shape != (expected := (len(rows), self._blocks.width)):
            raise WislstdError(
                f"The policy function returned shape {table.shape}. It must take a batch of "
                f"observations and return action probabilities, here of shape {expected}."
            )
        return self._blocks.distribution(table, lambda block: Categorical(block).probs)
