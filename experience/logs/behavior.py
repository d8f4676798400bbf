"""Behavior probabilities for a log that lacks them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ...common.arrays import Array, FloatArray, IntArray
from ...common.errors import WislstdError
from ...common.seeds import generator
from ...common.threads import one_thread
from ..transitions import Transitions

__all__ = ["estimate_behavior"]

SAMPLE_ROWS = 200_000
ROWS_PER_CELL = (25, 25, 25, 100, 100, 400, 400, 1600, 6400)
MAX_ACTIONS = 1000
MAX_COLUMNS = 6
"""In more, a cell of 25 rows spans nearly the whole range of each."""


def estimate_behavior(batches: Iterable[Transitions]) -> Iterator[Transitions]:
    """Fill in `behavior_prob` from a model of μ(a|s) fitted to the first 200,000 rows.

    The model is a mixture, weighted to maximise the leave-one-out likelihood of the logged
    actions. Its parts are the uniform policy, the target itself, and frequencies counted in
    cells of the observation space, from one cell up to one per state: those of each action and,
    for a deterministic target, that of agreeing with it. Fill in `target_prob` first, since a
    behavior that is the target with noise is then recovered almost exactly.

    Batches whose probabilities were logged pass through unchanged.
    """
    stream = iter(batches)
    head: list[Transitions] = []
    for batch in stream:
        head.append(batch)
        if sum(map(len, head)) >= SAMPLE_ROWS:
            break
    if not any(np.isnan(batch.behavior_prob).any() for batch in head):
        yield from chain(head, stream)
        return
    model = _Mixture(Transitions.join(head)[:SAMPLE_ROWS])
    counted = model.counted
    for batch in chain(head, stream):
        own, counted = counted[: len(batch)], counted[len(batch) :]
        later = model.probability(batch[len(own) :]) if len(own) < len(batch) else own[:0]
        yield replace(batch, behavior_prob=np.append(own, later))


class _Mixture:
    def __init__(self, sample: Transitions) -> None:
        from scipy.spatial import KDTree

        actions = np.unique(_action_rows(sample), axis=0)
        if len(actions) > MAX_ACTIONS or (actions != actions.round()).any():
            raise WislstdError(
                f"Behavior probabilities can be estimated only for up to {MAX_ACTIONS} discrete "
                "actions. Log them in a behavior_prob column."
            )
        self._actions, self._n_actions = KDTree(actions), len(actions)
        self._deterministic = (
            sample.target_prob is not None
            and self._n_actions > 1
            and bool(np.isin(sample.target_prob, (0, 1)).all())
        )
        spread = sample.observation.std(axis=0, dtype=np.float64)
        self._scale = np.where(spread > 0, spread, 1)
        self._columns: IntArray = np.arange(len(spread))
        outcomes, states = self._outcomes(sample), np.unique(sample.observation, axis=0)
        sizes = [1, len(states)]
        if sample.observation.dtype.kind == "f" and 2 * len(states) > len(sample):
            sizes = [1, *(len(sample) // rows for rows in ROWS_PER_CELL)]
            self._columns = _telling_columns(sample.observation, outcomes[0])
        states = (states / self._scale)[:, self._columns]
        random = generator(0, "behavior cells")
        self._cells = [
            KDTree(random.choice(states, min(size, len(states)), replace=False))
            for size in sizes
            if size
        ]
        cells = self._locate(sample)
        self._counts = []
        for tree, cell in zip(self._cells, cells, strict=True):
            counts = np.zeros((len(outcomes), tree.n, self._n_actions + 1), np.int32)
            np.add.at(counts, (np.arange(len(outcomes))[:, None], cell, outcomes), 1)
            self._counts.append(counts)
        self._weights = _mixture_weights(self._parts(sample, cells, -1))
        self.counted = self._mixed(self._parts(sample, cells, 0))
        """μ(a|s) of the sample's own rows."""

    def probability(self, batch: Transitions) -> FloatArray:
        """μ(a|s) of rows beyond the sample.

        Each row counts once in its own cell: with k of the n others alike, (n + 1) / (k + 1)
        is an almost unbiased estimate of 1 / μ, which is what the ratios need.
        """
        return self._mixed(self._parts(batch, self._locate(batch), 1))

    def _mixed(self, parts: FloatArray) -> FloatArray:
        return np.asarray(np.clip(self._weights @ parts, 1 / SAMPLE_ROWS, 1))

    def _locate(self, batch: Transitions) -> list[IntArray]:
        points = (batch.observation / self._scale)[:, self._columns]
        return [np.asarray(tree.query(points, eps=1)[1]) for tree in self._cells]

    def _outcomes(self, batch: Transitions) -> IntArray:
        """What is counted: the action (one index stands for all unseen), and the agreement."""
        outcomes: list[Any] = [
            self._actions.query(_action_rows(batch), distance_upper_bound=0.5)[1]
        ]
        if self._deterministic:
            outcomes.append(np.asarray(batch.target_prob) > 0.5)
        return np.array(outcomes, np.int64)

    def _parts(self, batch: Transitions, cells: list[IntArray], own: int) -> FloatArray:
        """Each part's probability of the logged actions, with `own` added to the counts."""
        uniform = np.full(len(batch), 1 / self._n_actions)
        parts = [uniform] if batch.target_prob is None else [uniform, batch.target_prob]
        outcomes = self._outcomes(batch)
        for counts, cell in zip(self._counts, cells, strict=True):
            total = counts[0].sum(axis=1)[cell] + own
            for kind, outcome in enumerate(outcomes):
                share = (counts[kind, cell, outcome] + own) / np.maximum(total, 1)
                if kind == 1:  # Disagreement is shared among the other actions.
                    share = np.where(outcome, share, share / (self._n_actions - 1))
                parts.append(np.where(total > 0, share, uniform))
        return np.array(parts)


def _telling_columns(observations: Array, action: IntArray) -> IntArray:
    """The columns whose deciles best predict the action."""
    rows, purities = slice(None, None, len(action) // 20_000 + 1), []
    for column in observations[rows].T:
        counts = np.zeros((10, action.max() + 1))
        decile = np.searchsorted(np.quantile(column, np.arange(1, 10) / 10), column)
        np.add.at(counts, (decile, action[rows]), 1)
        purities.append(np.sum(counts**2 / np.maximum(counts.sum(axis=1, keepdims=True), 1)))
    return np.sort(np.argsort(purities, kind="stable")[-MAX_COLUMNS:])


def _action_rows(batch: Transitions) -> Array:
    return batch.action.reshape(len(batch), -1).astype(np.float64)


def _mixture_weights(parts: FloatArray) -> FloatArray:
    """The w on the simplex that maximises Σᵢ log (w · partsᵢ), for parts of shape (k, n)."""
    from scipy.optimize import minimize

    def loss(weights: FloatArray) -> tuple[float, FloatArray]:
        # Subtracting Σw makes the maximum sum to 1 without a constraint.
        mixed = weights @ parts + 1e-12
        return weights.sum() - np.log(mixed).mean(), 1 - parts @ (1 / mixed) / len(mixed)

    start = np.full(len(parts), 1 / len(parts))
    with one_thread():
        fit = minimize(loss, start, jac=True, bounds=[(0, None)] * len(parts), tol=1e-12)
    weights: FloatArray = fit.x / fit.x.sum()
    return weights
