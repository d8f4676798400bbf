"""Which columns of a wide observation bear on the value.

A column matters if it goes with the reward, the ending or either policy's action, or with the
change in a column that matters. Each fit learns less from every other column that it is given.
"""

import numpy as np

from ..common.arrays import Array, IntArray
from .sample import Sample

FEWEST_DROPPED = 6
"""Fewer idle columns do too little harm to risk dropping one whose effect is only faint."""
GROUPS, SIGNIFICANT = 100, 4.0
"""Episodes are pooled into so many groups, whose sums give each covariance's standard error."""
MAX_SQUARED_NUMBERS = 3e9
"""The rows that are used, times the square of the columns."""
ACTION_VALUES = 8


def telling_columns(sample: Sample) -> IntArray:
    """The columns to keep, of a shuffled sample with standardized states."""
    every = np.arange(sample.width)
    if sample.width <= FEWEST_DROPPED:
        return every
    rows = sample[: int(MAX_SQUARED_NUMBERS / sample.width**2) + 10_000]
    outcomes, changes = _outcomes(rows), rows.next_observation - rows.observation
    changes[rows.terminated] = 0
    signals = np.hstack([changes, outcomes], dtype=np.float32)
    # Columns that settle after a start all go with each other, so the step's part is taken out.
    # A column that mostly tells the step could then not show its worth.
    signals -= _by_step(signals, rows)
    clocks = 2 * _by_step(rows.observation, rows).var(axis=0) > rows.observation.var(axis=0)
    linked = _linked(signals, rows)
    kept = linked[sample.width :].any(axis=0) | clocks
    while (more := kept | linked[: sample.width][kept].any(axis=0)).sum() > kept.sum():
        kept = more
    return every[kept] if kept.any() and np.sum(~kept) >= FEWEST_DROPPED else every


def _outcomes(rows: Sample) -> Array:
    """What a step gives under the behavior, and weighted, under the target."""
    reward = rows.reward - np.median(rows.reward)
    tamed = np.sign(reward) * np.sqrt(np.abs(reward))
    columns = [reward, tamed, np.abs(tamed), rows.terminated]
    if rows.action is not None:
        actions = rows.action.reshape(len(rows), -1)
        whole = actions.dtype.kind != "f" and actions.shape[1] == 1
        columns.append(actions == np.unique(actions)[:ACTION_VALUES] if whole else actions)
    own, weights = np.column_stack(columns), np.minimum(rows.rho, np.quantile(rows.rho, 0.99))
    own = own - own.mean(axis=0)
    return np.column_stack([own, own * weights[:, None], weights, rows.rho > 0])


def _by_step(values: Array, rows: Sample) -> Array:
    """For each row, the mean over the rows of about its step number."""
    group = np.unique((3 * np.log2(rows.step + 2)).astype(int), return_inverse=True)[1]
    members = np.eye(group.max() + 1, dtype=np.float32)[group]
    return np.asarray((members.T @ values / members.sum(axis=0)[:, None])[group])


def _linked(signals: Array, rows: Sample) -> Array:
    """Whether each signal goes with some shape of each column, shape (signals, columns)."""
    signals = signals / (signals.std(axis=0) + 1e-30)
    firsts = np.flatnonzero(np.diff(rows.clusters * GROUPS // (rows.clusters[-1] + 1), prepend=-1))
    centers = _shapes(rows.observation[:: len(rows) // 20_000 + 1]).mean(axis=0)
    total = squares = np.zeros(())
    for part, states in zip(
        *(np.split(x, firsts[1:]) for x in (signals, rows.observation)), strict=True
    ):
        sums = part.T @ (_shapes(states) - centers)
        total, squares = total + sums, squares + sums**2
    variances = squares - total**2 / len(firsts)
    plain = total**2 > SIGNIFICANT**2 * variances + 1e-6 * len(rows)
    return np.asarray(plain.reshape(len(plain), -1, rows.width).any(axis=1))


def _shapes(states: Array) -> Array:
    return np.hstack([states, np.abs(states), np.sin(2.5 * states), np.cos(2.5 * states)])
