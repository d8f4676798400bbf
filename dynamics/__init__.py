"""A learned model of the environment, and rollouts in it."""
