"""The estimators' speed against the bare matrix product and the paper's recursion."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np
from recursion import compiled_recursion, recursion
from timing import Row, best_time

from wislstd.estimators import WISLSTD
from wislstd.features import FourierBasis, TileCoding, data_ranges

STEPS, EPSILON, GAMMA, LAMBDA = 100_000, 0.3, 0.99, 0.75
NUMPY, COMPILED = "the NumPy recursion", "the compiled recursion"


def experience(env_id):
    """Push along the last velocity, which solves both tasks, with some uniform actions."""
    env, rng, steps = gym.make(env_id), np.random.default_rng(0), []
    observation, _ = env.reset(seed=0)
    for _ in range(STEPS):
        greedy = 2 * int(observation[-1] > 0)
        action = rng.integers(3) if rng.random() < EPSILON else greedy
        following, reward, terminated, truncated, _ = env.step(action)
        rho, last = (action == greedy) / (1 - EPSILON * 2 / 3), terminated or truncated
        steps.append((observation, reward, following, rho, GAMMA * (not terminated), LAMBDA, last))
        observation = env.reset()[0] if last else following
    return [np.array(column) for column in zip(*steps, strict=True)]


def featured(features, data, size):
    observation, reward, following, *rest = (column[:size] for column in data)
    return [features(observation), reward, features(following), *rest]


def batch_time(n, data):
    """Seconds a row, from new. The last row ends its episode, so that none is held back."""
    data[-1] = np.append(data[-1][:-1], True)
    return best_time(lambda: WISLSTD(n).update_batch(*data)) / len(data[1])


def recursion_time(function, data, size):
    """Seconds a row, less the time that it takes to set up the matrices."""
    data = [column[: 2 * size] for column in data]
    data = [column.toarray() if hasattr(column, "toarray") else column for column in data]
    half = [column[:size] for column in data]
    return (best_time(partial(function, *data), 3) - best_time(partial(function, *half), 3)) / size


def dense_rows(car):
    for n, size in ((300, 20_000), (1024, 8192)):
        data = featured(FourierBasis(*data_ranges(car[0]), max_features=n), car, size)
        data[3] = np.ones(size)  # Rows with ρ = 0 would drop out of our product alone.
        work, ours = f"`update_batch`, dense, n = {n:,}", batch_time(n, data)
        bare = best_time(partial(np.matmul, data[0].T, data[2]), 3) / size
        yield Row(work, "the bare matrix product", ours / bare)
        yield Row(work, COMPILED, recursion_time(compiled_recursion, data, 100) / ours, faster=True)


def single_row(car, n=256, size=8192):
    data = featured(FourierBasis(*data_ranges(car[0]), max_features=n), car, size)
    steps, estimator = list(zip(*data, strict=True)), WISLSTD(n)
    ours = best_time(lambda: [estimator.update(*step) for step in steps]) / size
    ratio = recursion_time(recursion, data, 300) / ours
    return Row(f"`update`, a step at a time, n = {n}", NUMPY, ratio, faster=True)


def tile_rows(car):
    tiles = TileCoding(*data_ranges(car[0]), tiles=10, tilings=8)
    data, work = featured(tiles, car, STEPS), f"`update_batch`, 8 tilings, n = {tiles.n_features}"
    ours = batch_time(tiles.n_features, data)
    ratio = recursion_time(compiled_recursion, data, 100) / ours
    yield Row(work, COMPILED, ratio, faster=True)


def rows() -> Iterator[Row]:
    car = experience("MountainCar-v0")
    yield from dense_rows(car)
    yield single_row(car)
    yield from tile_rows(car)
