"""Environments from the literature, registered with Gymnasium on import."""

import gymnasium as gym

from .random_walk import RandomWalk

gym.register("wislstd/RandomWalk-v0", entry_point="wislstd.envs:RandomWalk")

__all__ = ["RandomWalk"]
