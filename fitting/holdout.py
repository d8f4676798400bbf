"""A shuffled sample cut in two, so that what is fitted to one half is scored on the other."""

import numpy as np

from ..common.arrays import FloatArray
from ..common.seeds import generator
from ..common.settings import Settings
from ..features import FeatureMap
from .evidence import root_mean_square
from .sample import Sample
from .stages import TOLERANCE, Fit, Stage, traced_errors
from .value_function import ValueFunction

MAX_PIECE = 1000
"""Longer episodes are shuffled in pieces of this many rows."""
TRACE_SAMPLE_SHARE = 0.03
EMPHASIS_SAMPLE_SHARE = 0.7
"""The shares of the effective sample size that λ and the emphasis may leave."""


class Holdout:
    """Any first part of `sample` resembles the whole. The first half ends at row `middle`."""

    def __init__(self, sample: Sample, settings: Settings, tabular: bool) -> None:
        self.sample = sample = _shuffled(sample, settings.seed)
        self.size, self.middle = len(sample), _middle(sample)
        self.constant = Fit.of(ValueFunction(sample.best_constant()), sample)
        self.long_decay = sample.largest_trace_decay(TRACE_SAMPLE_SHARE)
        # With a feature for each state, λ = 0 and equal weights give the maximum-likelihood fit.
        trace_decay = 0.0 if tabular else self.long_decay
        emphasis = 0.0 if tabular else sample.largest_emphasis(EMPHASIS_SAMPLE_SHARE)
        self.trace_decay = trace_decay if settings.trace_decay is None else settings.trace_decay
        self.emphasis = emphasis if settings.emphasis is None else settings.emphasis
        self.interest = sample.interest(self.emphasis)
        self.interest /= self.interest.mean()
        self._tolerance = None if tabular else TOLERANCE

    def stage(
        self, rows: int, base: Fit, features: FeatureMap, decay: float | None = None
    ) -> Stage:
        """A stage on the first `rows`, by default at the chosen λ."""
        decay = self.trace_decay if decay is None else decay
        return Stage(self.sample, rows, base, features, decay, self.interest, self._tolerance)

    def held_out(self, fit: Fit) -> FloatArray:
        """Multi-step errors on the second half, scaled so that their norm is `score`."""
        weights = self.sample.rho[self.middle :]
        errors = traced_errors(self.sample, fit.values)[self.middle :]
        return np.asarray(errors * np.sqrt(weights / (weights.sum() or 1.0)))

    def score(self, fit: Fit) -> float:
        """The root mean square multi-step error on the second half."""
        return float(np.linalg.norm(self.held_out(fit)))

    def step_error(self, fit: Fit) -> float:
        """The root mean square TD error on the second half."""
        errors = self.sample.td_errors(fit.values)
        return root_mean_square(errors[self.middle :], self.sample.rho[self.middle :])

    def start_value(self, fit: Fit) -> float:
        return float(fit.values[: self.size][self.sample.start].mean())


def _shuffled(sample: Sample, seed: int) -> Sample:
    rows = np.arange(len(sample))
    first_row = np.maximum.accumulate(rows * np.append(True, sample.last[:-1]))
    sample = sample.cut((rows - first_row + 1) % MAX_PIECE == 0).cut(-1)
    piece = sample.episode
    places = generator(seed, "tuning order").permutation(piece[-1] + 1)
    return sample[np.argsort(places[piece], kind="stable")]


def _middle(sample: Sample) -> int:
    """The episode boundary nearest the middle, or the middle itself if none is near."""
    ends, middle = np.flatnonzero(sample.last) + 1, (len(sample) + 1) // 2
    nearest = int(ends[np.abs(ends - middle).argmin()])
    return nearest if abs(nearest - middle) < middle / 2 else middle
