"""Independent random streams from one seed. No global generator is read or changed."""

import zlib

import numpy as np

from .errors import WislstdError


def generator(seed: int, purpose: str, *path: int) -> np.random.Generator:
    """The stream for one purpose, such as `generator(seed, "collection", round_number)`."""
    if seed < 0:
        raise WislstdError(f"seed must be 0 or more, not {seed}.")
    key = (zlib.crc32(purpose.encode()), *path)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def env_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """Seeds for `env.reset`, small enough for `np.random.seed` and for a C int."""
    return list(rng.integers(2**31, size=count).tolist())
