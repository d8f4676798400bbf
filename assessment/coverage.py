"""Whether the data shows the states that the target reaches, and its actions there."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..common.arrays import Array, FloatArray
from ..fitting.correction import Visits, Workings
from ..fitting.sample import Sample, thinned

QUERIES = 1000
SEARCHED_NUMBERS = 300_000
"""The rows times columns among which neighbors are sought."""
FEW_COLUMNS = 10
BEYOND = 0.01
"""The share of its own held-out rows that lie outside the data, by the definition used here."""
NEAR = 0.05
"""In standard deviations. Nothing this near a logged row is outside."""
EDGE, NEIGHBORS = 0.05, 8
"""The edge of the data is this share of the behavior's states: those farthest from others."""
SCANNED_NUMBERS = 3_000_000


class Outside(NamedTuple):
    """The target's share of time away from the data, and the columns that put it there."""

    share: float
    columns: list[int]
    """The most telling first. The number after the observation's last column is the action."""

    @property
    def excess(self) -> float:
        """The share beyond what the data's own rows have by two tests, and by chance."""
        return max(self.share - 3 * BEYOND, 0)


def outside(visits: Visits, sample: Sample) -> Outside:
    """Imagined pairs of a state and an action that are further from the log than its own are."""
    imagined, width = np.hstack([visits.states, visits.actions]), sample.width
    known, held_out = (
        np.hstack(
            [thinned(side[half], most) for side in (sample.observation, visits.logged_actions)]
        )
        for half, most in zip(sample.halves, (_searched(imagined), 2 * QUERIES), strict=True)
    )
    if not len(held_out):
        return Outside(1.0, [])
    search = _search(known)
    distances, nearest = search(imagined, 1)
    far = distances > max(np.quantile(search(held_out, 1)[0], 1 - BEYOND), NEAR)
    # Among many columns, distances hide a shift in one of them.
    tail, logged = BEYOND / 2 / width, thinned(sample.observation, SCANNED_NUMBERS // width)
    low, high = np.quantile(logged, [tail, 1 - tail], axis=0)
    beyond = (visits.states < low - NEAR) | (visits.states > high + NEAR)
    gaps = (imagined - known[nearest]) ** 2
    blame = np.c_[gaps[:, :width], gaps[:, width:].sum(axis=1)].argmax(axis=1)
    blame = np.where(beyond.any(axis=1), beyond.argmax(axis=1), blame)
    counts = np.bincount(blame[away := far | beyond.any(axis=1)], minlength=1)
    named = [int(c) for c in np.argsort(-counts, kind="stable")[:3] if counts[c] > away.sum() / 10]
    return Outside(float(away.mean()), named)


def at_edge(workings: Workings, sample: Sample, rng: np.random.Generator) -> Outside:
    """With no model, a target that leaves the data shows as time piled up at its edge."""
    usable = sample.observation[sample.rho > 0]
    search = _search(thinned(usable, _searched(usable)))

    def gaps(weights: FloatArray) -> FloatArray:
        drawn = rng.choice(len(sample), QUERIES, p=weights / weights.sum())
        return search(sample.observation[drawn], NEIGHBORS)[0]

    discounted = workings.rows.discounts()
    usual = [gaps(weights) for weights in (np.ones(len(sample)), discounted)]
    edge = max(np.quantile(usual, 1 - EDGE, axis=1, method="higher").max(), NEAR)
    return Outside(float(np.mean(gaps(np.maximum(workings.time_spent, 1e-300)) > edge)), [])


def _search(known: Array) -> Callable[[Array, int], tuple[Array, Array]]:
    """A function that gives the distance to each row's kth nearest known row, and which that is."""
    tree = KDTree(known) if known.shape[1] <= FEW_COLUMNS or len(known) <= NEIGHBORS else None

    def search(rows: Array, k: int) -> tuple[Array, Array]:
        if tree is not None:
            distances, found = tree.query(rows, [k], eps=0.5)
            return np.ravel(distances), np.ravel(found)
        parts = np.array_split(rows, len(rows) // 256 + 1)
        sizes = (known**2).sum(axis=1)
        kth = np.concatenate(
            [(sizes - 2 * p @ known.T).argpartition(k - 1)[:, k - 1] for p in parts]
        )
        return np.linalg.norm(rows - known[kth], axis=1), kth

    return search


def _searched(rows: Array) -> int:
    """A tree is quick in few dimensions, and beyond those, no quicker than trying every row."""
    return 50_000 if rows.shape[1] <= FEW_COLUMNS else max(SEARCHED_NUMBERS // rows.shape[1], 2000)
