"""Whether the behavior goes where the target goes, judged from runs of both."""

import numpy as np
from gymnasium.spaces import Discrete
from numpy.random import Generator
from scipy.spatial import KDTree

from wislstd.common.arrays import FloatArray

from .logger import Rows
from .task import Task

LARGEST_RATIO, LARGEST_SHARE = 25, 0.02
SAMPLE, NEIGHBORS, SMALLEST_RADIUS = 1000, 10, 0.3
APART = 1e3
"""The distance between two labels, or two discrete actions. No ball is that wide."""


def covers(task: Task, logged: Rows, visited: Rows, rng: Generator) -> bool:
    """Whether the target is 25 times as frequent as the behavior on at most 2% of its time.

    Frequencies are those of (observation, action) in a ball around each of the target's rows,
    in standard deviations of the behavior's observations and halves of the actions' range.
    """
    unit = 1 / APART if task.labels else task.observe(logged.state).std(axis=0) + 1e-9
    points = _points(task, visited.take(rng.integers(len(visited.reward), size=SAMPLE)), unit)
    target, behavior = KDTree(points), KDTree(_points(task, logged, unit))
    radius = target.query(points, [NEIGHBORS])[0][:, 0].clip(SMALLEST_RADIUS, APART / 2)
    wanted, found = (
        tree.query_ball_point(points, radius, return_length=True) / tree.n
        for tree in (target, behavior)
    )
    return bool(np.mean(wanted > LARGEST_RATIO * found) <= LARGEST_SHARE)


def _points(task: Task, rows: Rows, unit: FloatArray | float) -> FloatArray:
    space = task.action_space
    stretch = APART if isinstance(space, Discrete) else 2 / (space.high - space.low)
    return np.column_stack([task.observe(rows.state) / unit, rows.action * stretch])
