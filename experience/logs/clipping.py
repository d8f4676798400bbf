"""Logged probabilities that belong to an action before it was clipped, as SB3's `log_prob` does."""

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array, FloatArray
from ...common.errors import WislstdError
from ...common.spaces import Space, bounds
from ..transitions import Transitions

__all__ = ["require_masses_on_bounds"]

FEWEST_ROWS = 30


def require_masses_on_bounds(batch: Transitions, space: Space) -> None:
    """Refuse densities where the target has the mass of a tail: their quotient is no ratio."""
    if not isinstance(space, spaces.Box) or np.isnan(batch.behavior_prob).any():
        return
    low, high = bounds(space)
    side = np.isclose(batch.action, high, 1e-6, 0) * 1 - np.isclose(batch.action, low, 1e-6, 0)
    clipped, on_all = side.any(axis=1), side.all(axis=1)
    if np.count_nonzero(clipped & (batch.rho > 0)) < FEWEST_ROWS:
        return
    log_prob = np.log(batch.behavior_prob)
    if (
        (log_prob[on_all] > 1e-6).any()
        or _varies_within_a_state(batch.observation[on_all], side[on_all], log_prob[on_all])
        or _is_one_gaussian(log_prob, len(low), clipped)
    ):
        raise WislstdError(
            f"{clipped.mean():.0%} of the logged actions were clipped to a bound, but their "
            "behavior_prob is a density of the action before clipping, as SB3's log_prob is. Log "
            "the mass of the tail there, or pass --estimate-behavior to disregard them."
        )


def _varies_within_a_state(rows: Array, side: Array, log_prob: FloatArray) -> bool:
    """A tail's mass depends on the state alone, but a density on the noise that was drawn too."""
    from scipy.spatial import KDTree

    rows, side, log_prob = rows[:5000], side[:5000], log_prob[:5000]
    if len(rows) < FEWEST_ROWS or 2 * len(np.unique(log_prob)) < len(rows):
        return False
    points = np.hstack([rows / (rows.std(axis=0, dtype=np.float64) + 1e-12), side])
    distance, found = map(np.asarray, KDTree(points).query(points, 2, distance_upper_bound=0.03))
    other = np.where(found[:, 0] == np.arange(len(rows)), found[:, 1], found[:, 0])
    nearest = np.argsort(distance[:, 1])[:FEWEST_ROWS]
    if np.isinf(distance[nearest, 1]).any():
        return False
    change = np.abs(log_prob[nearest] - log_prob[other[nearest]])
    return bool(np.median(change) > 0.05 + 20 * np.median(distance[nearest, 1]))


def _is_one_gaussian(log_prob: FloatArray, components: int, clipped: Array) -> bool:
    """With a fixed deviation, −2 log density is χ² plus a constant, unless rows are masses."""
    from scipy.special import chdtr, chdtri

    squares = np.sort(-2 * log_prob)
    middle = chdtri(components, 0.5) - np.median(squares)
    shifts = (middle, -squares[0]) if components <= 2 else (middle,)
    ranks = (np.arange(len(squares)) + 0.5) / len(squares)
    misfit = min(
        np.abs(chdtr(components, np.maximum(squares + s, 0)) - ranks).max() for s in shifts
    )
    return bool(misfit < min(2 / np.sqrt(len(squares)), clipped.mean() / 10))
