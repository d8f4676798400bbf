"""What a sample says about the error of the start value that was fitted to it."""

from dataclasses import dataclass, replace

import numpy as np

from ..common.arrays import FloatArray
from ..features import FeatureMap
from .sample import Sample
from .stages import Fit, Stage, weighted_residuals
from .value_function import ValueFunction

REGRESSED_ROWS = 10_000
REGRESSION_RIDGE = 1e-2


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All of it comes from the behavior's data. Errors are in units of value."""

    rows: int
    value_spread: float
    """The standard deviation of the fitted values over visited states."""
    sampling_error: float
    """The standard error that the luck of the transitions causes."""
    approximation_error: float
    """A like figure for what the features cannot express."""
    step_error: float
    """The root mean square TD error on held-out rows."""
    condition: float | None
    unseen_share: float = 0.0
    """For tabular states: the discounted chance of reaching one with no usable data."""
    edge_share: float = 0.0
    """For other states: see `Coverage`."""
    outlives: float = 1.0
    """How many times longer the target seems to last than the behavior, discounted."""


class Influence:
    """How a stage's start value responds to each of its rows."""

    def __init__(self, stage: Stage, ridge: float) -> None:
        self._sample, self._trace_decay = stage.sample, stage.trace_decay
        self._occupancy = stage.occupancy(ridge)

    def sampling_error(self, whole: Fit, half: Fit, middle: int) -> float:
        """The sandwich standard error, clustered by episode.

        Residuals on the rows that a fit saw are too small, and those on the held-out half can
        miss a rare event, so it takes the larger of the two.
        """
        size, episode = len(self._sample), self._sample.episode
        variances = []
        for fit, first in ((whole, 0), (half, middle)):
            moves = self._occupancy * weighted_residuals(
                self._sample, fit.values, self._trace_decay
            )
            by_episode = np.bincount(episode[first:], moves[first:])
            variances.append(by_episode @ by_episode * size / max(size - first, 1))
        return float(np.sqrt(max(variances)))

    def unseen_share(self) -> float:
        """How far the start value follows the ridge's prior, when that is raised by 1."""
        unrewarded = replace(self._sample, reward=np.zeros(len(self._sample)))
        raised = weighted_residuals(unrewarded, np.ones(len(unrewarded.states)), self._trace_decay)
        return float(np.clip(1 + self._occupancy @ raised, 0, 1))

    def shares(self) -> FloatArray:
        """Each row's weight in the target's own visits, up to a factor."""
        return np.abs(self._occupancy) * self._sample.rho


def systematic_share(steps: Sample, function: ValueFunction, features: FeatureMap) -> float:
    """How much of the TD errors' size is left without the noise in rewards and next states.

    Both are replaced by their regression on the state. Where that fits badly, as it may when
    there is no noise at all, the errors do not shrink and the share is 1.
    """
    steps = steps[np.flatnonzero(steps.rho)]
    steps = steps[:: len(steps) // REGRESSED_ROWS + 1]
    if not len(steps):
        return 1.0
    centered = steps.observation - steps.observation.mean(axis=0)
    linear = centered / np.maximum(np.abs(centered).max(axis=0), np.finfo(float).tiny)
    inputs = np.c_[linear, np.asarray(features(steps.observation))]
    outputs = np.c_[steps.reward, steps.next_observation - steps.observation]
    weighted = inputs.T * steps.rho / steps.rho.mean()
    gram = weighted @ inputs + REGRESSION_RIDGE * np.eye(len(weighted))
    expected = inputs @ np.linalg.solve(gram, weighted @ outputs)

    def size(outcomes: FloatArray) -> float:
        following = steps.gamma_next * function(steps.observation + outcomes[:, 1:])
        errors = outcomes[:, 0] + following - function(steps.observation)
        return root_mean_square(errors - np.average(errors, weights=steps.rho), steps.rho)

    actual = size(outputs)
    return min(size(expected) / actual, 1.0) if actual else 1.0


def root_mean_square(errors: FloatArray, weights: FloatArray) -> float:
    """The weighted root mean square, or 0 where nothing has weight."""
    return float(np.sqrt(weights @ errors**2 / (weights.sum() or 1.0)))
