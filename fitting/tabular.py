"""The automatic fit of tabular states, whose model is counts.

WIS-LSTD(0) on one-hot features gives exactly the values of that model.
"""

from dataclasses import replace

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.seeds import generator
from ..features import FeatureMap, OneHot, TileCoding
from .clock import Clock
from .correction import Correction
from .holdout import CrossFitted, Holdout, stage
from .horizon import Objective
from .sample import Sample
from .value_function import ValueFunction, Values

RIDGE = 1e-3


class Tabular:
    """States are numbers below `size`."""

    sharpened: Values | None = None

    def __init__(self, data: Holdout, features: FeatureMap, gamma: float, seed: int) -> None:
        self.size, self.gamma, self.rng = features.n_features, gamma, generator(seed, "tabular")
        self.state, self.cell = _cells(sample := data.sample)
        rho, shown = _counted_ratios(sample, self.state, self.cell, self.size)
        self.data = data = Holdout(
            sample := replace(sample, rho=rho), data.given[0], data.given[1] or 0.0
        )
        following = sample.states[sample.following, 0].astype(int)
        self.missing = sample.gamma_next * (1 - shown[following])
        self.missing_at_start = 1 - shown[self.state[data.starts]].mean()

        self.features, base = OneHot(self.size), ValueFunction(sample.best_constant())
        halves = data.stage(data.constant(base.constant), self.features, data.decays[0], RIDGE)
        errors = sample.td_errors(base(sample.states))
        self.function: Values = base + stage(
            sample, errors, self.features, data.decays[0], RIDGE, data.interest
        )
        self.description = str(features)
        self.trials, self.spread = data.blend({self.description: halves})[1], data.spread(halves)

    def without_horizon(self) -> Correction:
        return self._corrected(self.data, CrossFitted([self.function]), self.features, None)

    def with_horizon(self, objective: Objective) -> Correction:
        sample = self.data.sample
        clock = Clock.of(objective, CrossFitted([ValueFunction()]), self.gamma, np.zeros(1))
        table = clock.backward(sample, clock.timed(sample, self.rng), sample.rho, 0)
        clock = clock.covering(sample, table)
        data = self.data.on(clock.timed(sample, self.rng))
        features = TileCoding(
            [-0.5, 0, 0], [self.size - 0.5, 1, 1], [self.size, 1, 8], 1, [[0], [2]]
        )
        return self._corrected(data, CrossFitted([table]), features, clock)

    def _corrected(
        self, data: Holdout, prior: CrossFitted, features: FeatureMap, clock: Clock | None
    ) -> Correction:
        """The luck of which actions were taken has no part in the error, so it is taken out."""
        residuals, cell = prior.residuals(data.sample, self.rng), self.cell
        if _has_fixed_target(self.data.sample, cell):
            others = np.bincount(cell, residuals)[cell] - residuals
            residuals = residuals - others / np.maximum(np.bincount(cell)[cell] - 1, 1)
        starts = self.data.sample.observation[data.starts]
        found = Correction.fit(data, starts, prior, residuals, features, RIDGE, clock)
        found.tabular = True
        found.workings.missing = (
            self.missing + self.missing_at_start / found.workings.time_spent.sum()
        )
        return found


def _cells(sample: Sample) -> tuple[IntArray, IntArray]:
    """Each row's state, and the number of its pair of a state and an action."""
    state = sample.observation[:, 0].astype(np.int64)
    key = state.astype(float)
    if (actions := sample.discrete_actions) is not None:
        for column in actions.reshape(len(sample), -1).T:
            key = np.unique(
                key * (np.ptp(column) + 1.0) + column - column.min(), return_inverse=True
            )[1]
    return state, np.unique(key, return_inverse=True)[1]


def _has_fixed_target(sample: Sample, cell: IntArray) -> bool:
    """Whether actions are discrete, and the target's chance of each depends on the state alone."""
    if sample.discrete_actions is None or sample.target_prob is None:
        return False
    mean = np.bincount(cell, sample.target_prob) / np.bincount(cell)
    return bool(np.allclose(sample.target_prob, mean[cell], rtol=1e-3, atol=1e-6))


def _counted_ratios(
    sample: Sample, state: IntArray, cell: IntArray, size: int
) -> tuple[FloatArray, FloatArray]:
    """Ratios under which each action has exactly the target's share of its state's weight.

    Also gives, for each state, the target's chance of an action that the data shows there.
    """
    if not _has_fixed_target(sample, cell):
        return sample.rho, (np.bincount(state, sample.rho, size) > 0).astype(float)
    within = sample.rho / np.maximum(np.bincount(cell, sample.rho), np.finfo(float).tiny)[cell]
    shares = within * np.asarray(sample.target_prob)
    shown = np.bincount(state, shares, size)
    return shares * np.bincount(state)[state], np.minimum(shown, 1)
