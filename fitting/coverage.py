"""Whether the data reaches the states that the target would.

Walkers leave the start states and follow the data for as long as it acts as the target would.
Where it does not, they jump to a nearby row that does. If the target heads for states that the
data lacks, the walkers pile up at its edge, where rows lie far apart.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..common.arrays import FloatArray, IntArray
from ..estimators.scan import forward_scan
from .sample import Sample

WALKERS = 256
MAX_WALK = 600
FADED = 0.03
"""Walks stop at this discount."""
NEIGHBORS = 8
MEASURED = 3000
MAX_DIMENSIONS = 10
EDGE = 0.05
"""The edge of the data is this share of the behavior's states: those farthest from others."""


@dataclass(frozen=True)
class Coverage:
    """Means over the walkers, all discounted."""

    edge_share: float
    """The share of their time at the edge: about `EDGE` or less, where the target is covered."""
    lifetime: float
    jumps: float


def measure_coverage(sample: Sample, scale: FloatArray, rng: np.random.Generator) -> Coverage:
    """Walk through a sample whose columns have these spreads."""
    points = _points(sample.states / scale)
    usable = np.flatnonzero(rng.random(len(sample)) < sample.rho)
    # Repeated states would make the tree slow, so those that are many times over are thinned.
    usable = usable[_few_copies(points[usable] @ rng.normal(size=points.shape[1]), rng)]
    if len(usable) <= NEIGHBORS:
        return Coverage(edge_share=1.0, lifetime=1.0, jumps=1.0)
    tree = KDTree(points[usable])

    def gaps(states: IntArray, weights: FloatArray) -> FloatArray:
        drawn = rng.choice(states, MEASURED, p=weights / weights.sum())
        return np.asarray(tree.query(points[drawn], [NEIGHBORS], eps=0.5)[0])[:, 0]

    state, discount = rng.choice(np.flatnonzero(sample.start), WALKERS), np.ones(WALKERS)
    follows = np.append(sample.rho, np.zeros(len(points) - len(sample)))
    states: list[IntArray] = []
    discounts, jumps = [], 0.0
    while len(state) and len(states) < MAX_WALK:
        states.append(state)
        discounts.append(discount)
        row, strays = state.copy(), rng.random(len(state)) >= follows[state]
        nearest = np.asarray(tree.query(points[state[strays]], 2, eps=0.5)[1])
        row[strays] = usable[nearest[np.arange(len(nearest)), rng.integers(2, size=len(nearest))]]
        jumps += discount @ strays
        discount = discount * sample.gamma_next[row]
        state, discount = sample.following[row][discount > FADED], discount[discount > FADED]

    rows, visits = np.arange(len(sample)), np.concatenate(discounts)
    discounted = forward_scan(sample.gamma_next * ~sample.last, sample.start.astype(float))
    usual = [gaps(rows, weights) for weights in (np.ones(len(sample)), discounted)]
    at_edge = gaps(np.concatenate(states), visits) > np.quantile(usual, 1 - EDGE, axis=1).max()
    return Coverage(float(at_edge.mean()), float(visits.sum() / WALKERS), float(jumps / WALKERS))


def _points(states: FloatArray) -> FloatArray:
    """The states along their main axes, few enough for a tree to search quickly."""
    centered = states - states.mean(axis=0)
    axes = np.linalg.eigh(centered.T @ centered).eigenvectors
    return np.asarray(centered @ axes[:, -MAX_DIMENSIONS:])


def _few_copies(keys: FloatArray, rng: np.random.Generator) -> IntArray:
    _, which, copies = np.unique(keys, return_inverse=True, return_counts=True)
    return np.flatnonzero(rng.random(len(keys)) * copies[which] < 4 * NEIGHBORS)
