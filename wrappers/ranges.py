"""The ranges that a wrapper's features cover, when the user gives none.

Random play shows where an agent can go, not where it cannot: it never climbs the mountain. So a
declared bound stands unless there is evidence against it.
"""

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from ..common.arrays import Array, BoolArray, FloatArray
from ..common.errors import WislstdError
from ..common.spaces import Space, bounds, categories, width
from ..features import data_ranges
from ..features.ranges import HUGE
from .pilot import AnyEnv, pilot_run

LARGE = 100.0
"""A bound of this size or more may be a placeholder."""

FAR = 50.0
"""It is one if it lies this many pilot spans away. In T steps a purposeful agent travels about
√T times as far as a random one, which is less than this for episodes of thousands of steps."""


def single_space(env: AnyEnv) -> Space:
    """The space of one observation."""
    return env.single_observation_space if isinstance(env, VectorEnv) else env.observation_space


def env_ranges(
    env: AnyEnv, low: ArrayLike | None = None, high: ArrayLike | None = None
) -> tuple[FloatArray, FloatArray]:
    """Each column's low and high: as given, as declared, or from a pilot run.

    The pilot runs only if a bound that is needed is infinite or large.
    """
    space = single_space(env)
    found = np.array(bounds(space))
    doubtful = (np.abs(found) >= LARGE) & (categories(space) == 0)
    if doubtful[[low is None, high is None]].any():
        rows, terminal = pilot_run(env)
        seen_low, seen_high = data_ranges(rows)
        span = seen_high - seen_low
        found[0] = -_upper_bound(-found[0], -seen_low, span, -rows.astype(float), terminal)
        found[1] = _upper_bound(found[1], seen_high, span, rows, terminal)
    for side, given in enumerate((low, high)):
        if given is not None:
            if np.size(given) not in (1, width(space)):
                raise WislstdError(
                    f"low and high must be one number or {width(space)}, not {np.size(given)}."
                )
            found[side] = np.ravel(given)
    return found[0], found[1]


def _upper_bound(
    declared: FloatArray, seen: FloatArray, span: FloatArray, rows: Array, terminal: BoolArray
) -> FloatArray:
    moves = np.ptp(rows, axis=0) > 0
    placeholder = moves & (declared >= LARGE) & (declared - seen > FAR * span)
    bound = np.where(placeholder | (declared >= HUGE), seen + span / 2, declared)
    # Where many episodes end beyond every value that one survives, no agent gets further.
    ended_beyond = (rows[terminal] > rows[~terminal].max(axis=0)).sum(axis=0)
    wall = ended_beyond >= max(10, terminal.sum() / 4)
    return np.where(wall, np.minimum(bound, rows.max(axis=0)), bound)
