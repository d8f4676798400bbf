"""The random walk of Mahmood, van Hasselt and Sutton (2014), with its two feature sets."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..common.arrays import FloatArray
from ..common.errors import WislstdError
from ..common.memory import require_memory

LEFT, RIGHT = 0, 1


class RandomWalk(gym.Env[Any, Any]):
    """States 0 to size + 1 in a row. Both ends are terminal, and entering the right one pays 1.

    Episodes start in the middle. Action 0 steps left and action 1 steps right.

    Args:
        size: The number of non-terminal states, which is odd so that there is a middle.

    Attributes:
        P: As in Gymnasium's toy text, P[s][a] lists (probability, next state, reward, terminated).
    """

    def __init__(self, size: int = 11) -> None:
        if not isinstance(size, int | np.integer) or size < 1 or size % 2 == 0:
            raise WislstdError(f"size must be an odd number, 1 or more, not {size!r}.")
        require_memory(600 * size, f"The table of a {size:,}-state walk", "Lower the size.")
        self.size = int(size)
        self.start = self.s = (self.size + 1) // 2
        self.observation_space = spaces.Discrete(size + 2)
        self.action_space = spaces.Discrete(2)
        self.initial_state_distrib = np.eye(1, size + 2, self.start)[0]
        self.P = {
            state: {LEFT: [self._outcome(state, -1)], RIGHT: [self._outcome(state, 1)]}
            for state in range(size + 2)
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.s = self.start
        return self.s, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if action not in (LEFT, RIGHT):
            raise WislstdError(f"The action must be 0 (left) or 1 (right), not {action}.")
        _, self.s, reward, terminated = self.P[self.s][int(action)][0]
        return self.s, reward, terminated, False, {}

    def tabular_features(self) -> FloatArray:
        """Row s is φ(s), shape (size + 2, size): one-hot, and zero at the ends."""
        return np.eye(self.size + 2, self.size, -1)

    def binary_features(self) -> FloatArray:
        """Row s holds the binary digits of s, highest first, and is zero at the ends."""
        states = np.arange(self.size + 2) % (self.size + 1)
        digits = states[:, None] >> np.arange(self.size.bit_length())[::-1] & 1
        return digits.astype(np.float64)

    def _outcome(self, state: int, move: int) -> tuple[float, int, float, bool]:
        ends = (0, self.size + 1)
        if state in ends:
            return 1.0, state, 0.0, True
        return 1.0, state + move, float(state + move == ends[1]), state + move in ends
