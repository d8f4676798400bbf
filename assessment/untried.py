"""Regions of the state space in which the behavior never takes the target's action."""

from collections.abc import Iterator

import numpy as np

from ..common.arrays import Array, BoolArray, FloatArray, IntArray
from ..fitting.correction import Workings
from ..fitting.sample import Ratios, Sample, thinned
from .coverage import SCANNED_NUMBERS

FALSE_ALARM = 1e-4
MAX_DEPTH = 20
NEAR_WEIGHT, NEAR_CHANCE = 0.04, 0.1
"""A continuous action counts as the target's within two of the kernel's widths, which give it this
weight. A region that gets one at this rate is covered."""


def never_taken(sample: Sample) -> FloatArray:
    """For each row's state, the target's chance of an action that the behavior never takes there.

    That shows where the behavior was certain of another action, and where too many neighbors in a
    row all lack the target's action for it to be chance.
    """
    missing = np.zeros(len(sample))
    discrete = sample.discrete_actions is not None
    if discrete and sample.behavior_prob is not None and sample.target_prob is not None:
        certain = (sample.behavior_prob == 1) & (sample.ratios == Ratios.LOGGED)
        missing[certain] = 1 - sample.target_prob[certain]
    if sample.by_kernel:
        taken, chance = sample.rho > NEAR_WEIGHT * sample.rho.max(), NEAR_CHANCE
    else:
        taken = sample.rho > 0
        chance = 1 / max(np.quantile(sample.rho[taken], 0.99), 1.001)
    rows = thinned(np.arange(len(sample)), SCANNED_NUMBERS // sample.width)
    longest = np.log(FALSE_ALARM / len(rows) / (sample.width + 1)) / np.log1p(-chance)
    flagged = _in_empty_region(sample.observation[rows], taken[rows], longest)
    missing[rows[flagged]] = len(sample) / len(rows)
    return missing


def unseen_moves(missing: FloatArray, workings: Workings, sample: Sample) -> float:
    """The target's discounted number of moves that the data lacks, given each state's chance."""
    ahead = np.where(sample.last, missing, np.roll(missing, -1)) * workings.rows.gamma_next
    return float(missing[sample.start].mean() + workings.time_spent @ ahead)


def _in_empty_region(states: Array, taken: BoolArray, longest: float) -> BoolArray:
    """The rows in a run of over `longest` untaken ones, within some node of a decision tree.

    The tree predicts `taken`. Each node sorts its rows by every column and by the least-squares
    direction, so a region may be bounded by several columns, or slanted, among irrelevant ones.
    """
    flagged = np.zeros(len(taken), bool)
    pending = [] if taken.all() else [(np.argsort(states.T, kind="stable"), 0)]
    while pending:
        orders, depth = pending.pop()
        rows = orders[0]
        if np.sum(~taken[rows]) <= longest or flagged[rows].all():
            continue
        slanted = rows[np.argsort(_held_out_fit(states[rows], taken[rows]))]
        splits = []
        for order in (*orders, slanted):
            run = np.cumsum(taken[order])
            flagged[order[(np.bincount(run)[run] > longest) & ~taken[order]]] = True
            splits += [(z, order[stretch]) for z, stretch in _odd_stretches(run)]
        z, odd = max(splits, key=lambda split: split[0])
        by_chance = (2 * np.log(100 * len(splits))) ** 0.5
        if z > by_chance and depth < MAX_DEPTH:
            inside = np.isin(orders, odd, kind="table")
            parts = (orders[side].reshape(len(orders), -1) for side in (inside, ~inside))
            pending += [(part, depth + 1) for part in parts]
    return flagged


def _held_out_fit(states: Array, flags: BoolArray) -> Array:
    """Least squares on the other half of the rows, since a fit can sort any few of its own."""
    centered, fitted = states - states.mean(axis=0), np.empty(len(flags))
    for half in (0, 1):
        x, y = centered[half::2], flags[half::2] - flags[half::2].mean()
        slopes = np.linalg.solve(x.T @ x + (1 + len(x) / 1000) * np.eye(x.shape[1]), y @ x)
        fitted[1 - half :: 2] = centered[1 - half :: 2] @ slopes
    return fitted


def _odd_stretches(counts: IntArray) -> Iterator[tuple[float, slice]]:
    """The beginning and the middle part whose rates differ most from the rest, with z-scores.

    `counts` is the cumulative sum of a sequence of flags.
    """
    share, before = counts[-1] / len(counts), np.arange(len(counts))
    excess = np.append(0, counts[:-1]) - share * before
    variance = share * (1 - share) * before * (1 - before / len(counts)) + 1
    cut = np.argmax(excess**2 / variance)
    for first, stop in ((0, cut), sorted([excess.argmin(), excess.argmax()])):
        yield abs(excess[stop] - excess[first]) / variance[stop - first] ** 0.5, slice(first, stop)
