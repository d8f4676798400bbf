"""Which columns of a wide observation bear on the value.

A column matters if it goes with the reward, the ending or either policy's action, or with the
change in a column that matters. Each fit learns less from every other column that it is given.
"""

import numpy as np

from ..common.arrays import Array, BoolArray, IntArray
from .sample import Sample

FEWEST_DROPPED = 6
"""Fewer idle columns do too little harm to risk dropping one whose effect is only faint."""
GROUPS, SIGNIFICANT = 100, 4.0
"""Episodes are pooled into so many groups, whose sums give each covariance's standard error."""
MOST_KEPT = 200
"""With more, the search gives up and keeps them all."""
TESTED_NUMBERS, FEWEST_TESTED_ROWS = 10_000_000, 10_000
ACTION_VALUES = 8


def telling_columns(sample: Sample) -> IntArray:
    """The columns to keep, of a shuffled sample with standardized states."""
    every = np.arange(sample.width)
    if sample.width <= FEWEST_DROPPED:
        return every
    rows = sample[: TESTED_NUMBERS // sample.width + FEWEST_TESTED_ROWS]
    # `_linked` disregards what the step number explains, so it would miss a column that tells it.
    clocks = 2 * _by_step(rows.observation, rows).var(axis=0) > rows.observation.var(axis=0)
    kept = new = clocks | _linked(_outcomes(rows), rows)
    while new.any() and kept.sum() <= min(sample.width - FEWEST_DROPPED, MOST_KEPT):
        states = rows.states[:, new]
        changes = (states[rows.following] - states[: len(rows)]) * ~rows.terminated[:, None]
        if not (new := _linked(changes, rows) & ~kept).any():
            return np.flatnonzero(kept)
        kept = kept | new
    return every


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


def _linked(signals: Array, rows: Sample) -> BoolArray:
    """Whether some shape of each column goes with some signal.

    Columns that settle after a start all go with each other, so the step's part is taken out.
    """
    signals = signals - _by_step(signals, rows)
    signals = (signals / (signals.std(axis=0) + 1e-30)).astype(np.float32)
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
    return np.asarray(plain.reshape(-1, rows.width).any(axis=0))


def _shapes(states: Array) -> Array:
    return np.hstack([states, np.abs(states), np.sin(2.5 * states), np.cos(2.5 * states)])
