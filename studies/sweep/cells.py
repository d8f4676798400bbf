"""A sweep's settings, and the fitting of many of them to one body of experience."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...assessment.verdict import ratio_faults
from ...common.arrays import Array, FloatArray
from ...common.errors import WislstdError
from ...common.memory import require_memory
from ...common.network import HiddenLayers
from ...common.settings import Settings
from ...common.spaces import Space
from ...estimators import ESTIMATORS, LSTD, START_VALUE_ESTIMATORS, Estimator
from ...experience import Transitions
from ...features import FeatureMap
from ...fitting.feature_choice import FeatureChoice, parse_features
from ...fitting.learner import PILOT_ROWS, Learner, next_milestone
from ...fitting.running import make_estimator, takes_ridge
from ...fitting.sample import Steps
from ...fitting.statistics import Tally
from ...fitting.value_function import linear_values
from ...truth import Truth
from ..sweep_options import AUTO, SweepOptions

__all__ = ["Job", "Point", "Setting", "failed", "groups"]

PASS_BYTES = 1e9
"""The most that the estimators of one pass over the data may hold, unless one alone needs more."""
BYTES_PER_CELL = 4000


class Setting(NamedTuple):
    """One estimator with all its settings. Those that it does not take are None."""

    estimator: str
    features: str | None = None
    trace_decay: float | None = None
    ridge: float | None = None
    step_size: float | None = None
    correction: float | None = None


class Point(NamedTuple):
    """A setting's scores after some steps, or the reason why it has none."""

    steps: int
    start_value: float | None = None
    start_error: float | None = None
    value_error: float | None = None
    failure: str | None = None


def groups(options: SweepOptions) -> list[list[Setting]]:
    """Every setting, grouped by the features that they share."""
    if unknown := set(options.estimator) - {AUTO, *ESTIMATORS, *START_VALUE_ESTIMATORS}:
        known = ", ".join([AUTO, *ESTIMATORS, *START_VALUE_ESTIMATORS])
        raise WislstdError(f"Unknown estimator {min(unknown)!r}. Choose from {known}.")
    for text in set(options.features) - {AUTO}:
        parse_features(text)
    grids = {name: _axes(name, options) for name in options.estimator if name in ESTIMATORS}
    cells = sum(math.prod(map(len, axes)) for axes in grids.values()) * len(options.features)
    cells *= len(options.seed) * len(options.behavior) * max(len(options.epsilon), 1)
    require_memory(cells * BYTES_PER_CELL, f"The results of {cells:,} cells", "Use fewer values.")
    on_features = [
        [Setting(name, text, *values) for name, axes in grids.items() for values in product(*axes)]
        for text in options.features
    ]
    plain = [Setting(name) for name in options.estimator if name not in grids]
    return [group for group in [plain, *on_features] if group]


def _axes(name: str, options: SweepOptions) -> list[Sequence[Any]]:
    if takes_ridge(name):
        return [options.trace_decay, options.ridge]
    corrections = options.correction if name == "gtd" else [None]
    return [options.trace_decay, [None], options.step_size, corrections]


def failed(error: Exception, steps: int) -> Point:
    """The record of a failure."""
    refusal = isinstance(error, WislstdError)
    return Point(steps, failure=str(error) if refusal else f"{type(error).__name__}: {error}")


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a worker needs to score one group of settings on one seed's experience."""

    group: list[Setting]
    data: Transitions
    settings: Settings
    """The discount, the emphasis and the seed."""
    space: Space | None
    network: HiddenLayers | None
    wrapper_features: FeatureMap | None
    truth: Truth | None
    curves: bool

    def run(self) -> tuple[list[list[Point]], list[str]]:
        """Each setting's points, the last of them on all rows, and any doubts about the data."""
        fit = _Fit(self, Steps.of(self.data, self.settings.gamma))
        try:
            fit.plain() if self.group[0].features is None else fit.on_features()
        except Exception as error:  # Recorded, so that the other cells are not lost.
            fit.fail(self.group, error)
        curves = [sorted(points.values()) for points in fit.points.values()]
        return curves, list(ratio_faults(fit.tally))


@dataclass
class _Fit:
    job: Job
    steps: Steps
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self.tally.add(self.steps)
        self.points: dict[Setting, dict[int, Point]] = {one: {} for one in self.job.group}

    def on_features(self) -> None:
        """Each pass maps the states once, and keeps one A for all ridges at each λ."""
        job, pilot = self.job, self.steps[:PILOT_ROWS]
        choice = FeatureChoice(pilot.states, job.space, job.network, job.settings.seed)
        features = job.wrapper_features or choice.named(str(job.group[0].features))
        sharing: dict[Setting, list[Setting]] = {}
        for setting in job.group:
            sharing.setdefault(setting._replace(ridge=None), []).append(setting)
        passes = list(_passes(list(sharing), features.n_features))
        while passes:
            members = passes.pop()
            try:
                self._one_pass({one: sharing[one] for one in members}, features)
            except Exception as error:
                if len(members) == 1:
                    self.fail(sharing[members[0]], error)
                else:  # Each goes alone, so that only the one at fault fails.
                    passes += [[one] for one in members]

    def plain(self) -> None:
        """The start-value estimators and the automatic fit. What rests on that fit has no curve."""
        job, steps = self.job, self.steps
        kinds = {one: START_VALUE_ESTIMATORS.get(one.estimator) for one in job.group}
        fitted = [one for one, kind in kinds.items() if kind is None or kind.needs_values]
        for setting in kinds.keys() - fitted:
            self._start_value(setting, [], self._stretches())
        if not fitted:
            return
        settings = replace(job.settings, emphasis=None)
        learner = Learner(settings, job.space, job.network, job.wrapper_features)
        learner.add(job.data)
        for setting in fitted:
            if setting.estimator == AUTO:
                self._score(setting, len(steps), learner.values(self._scored_states()))
            else:
                values = learner.tuned().function(steps.states)
                pair = [values[: len(steps)], values[steps.following]]
                self._start_value(setting, pair, [slice(len(steps))])

    def fail(self, settings: list[Setting], error: Exception) -> None:
        """Record the error for each of these settings that has no final point."""
        for setting in settings:
            self.points[setting].setdefault(len(self.steps), failed(error, len(self.steps)))

    def _one_pass(self, sharing: Mapping[Setting, list[Setting]], features: FeatureMap) -> None:
        estimators = {
            one: make_estimator(
                one.estimator,
                features.n_features,
                step_size=one.step_size,
                correction=one.correction,
            )
            for one in sharing
        }
        learners = [(estimators[one], one.trace_decay or 0.0) for one in sharing]
        interest = self.steps.interest(self.job.settings.emphasis or 0.0)
        for rows in self._stretches():
            part = self.steps[rows]
            part.feed(learners, features, part.reward, interest[rows])
            for one, estimator in estimators.items():
                self._solve(estimator, sharing[one], features, rows.stop)

    def _solve(
        self, estimator: Estimator, settings: list[Setting], features: FeatureMap, rows: int
    ) -> None:
        # The copy shares A, and takes the factors with it when it goes.
        solver = copy.copy(estimator) if isinstance(estimator, LSTD) else None
        weights = {}
        # Large ridges come first: an iterative solve starts from the last solution.
        for setting in sorted(settings, key=lambda one: -(one.ridge or 0)):
            try:
                weights[setting] = solver.solve(setting.ridge) if solver else estimator.weights
            except WislstdError as error:
                self.points[setting][rows] = failed(error, rows)
        if weights:
            matrix = np.stack(list(weights.values()), axis=1)
            values = linear_values(features, matrix, self._scored_states())
            for setting, column in zip(weights, values.T, strict=True):
                self._score(setting, rows, column)

    def _start_value(
        self, setting: Setting, values: list[FloatArray], stretches: Iterable[slice]
    ) -> None:
        estimator, steps = START_VALUE_ESTIMATORS[setting.estimator](), self.steps
        columns: list[Array] = [steps.reward, steps.rho, steps.gamma_next, steps.last, *values]
        for rows in stretches:
            try:
                estimator.update_batch(*(column[rows] for column in columns))
                self._record(setting, rows.stop, estimator.value, None)
            except WislstdError as error:
                self.points[setting][rows.stop] = failed(error, rows.stop)

    def _stretches(self) -> Iterator[slice]:
        """The rows from one point of a curve to the next."""
        first, total = 0, len(self.steps)
        while first < total:
            stop = min(next_milestone(first), total) if self.job.curves else total
            yield slice(first, stop)
            first = stop

    def _scored_states(self) -> Array:
        """The start states, and then the truth's probes."""
        starts, truth = self.tally.start_states, self.job.truth
        return np.vstack([starts, truth.observations]) if truth else starts

    @np.errstate(all="ignore")
    def _score(self, setting: Setting, rows: int, values: FloatArray) -> None:
        at_starts, at_probes = np.split(values, [len(self.tally.start_states)])
        error = self.job.truth.value_error(at_probes) if self.job.truth else None
        self._record(setting, rows, float(at_starts.mean()), error)

    def _record(self, setting: Setting, rows: int, start: float, error: float | None) -> None:
        truth = self.job.truth
        point = Point(rows, start, abs(start - truth.start_value) if truth else None, error)
        finite = math.isfinite(start * start + (error or 0))
        self.points[setting][rows] = point if finite else Point(rows, failure="Values overflowed.")


def _passes(settings: list[Setting], n_features: int) -> Iterator[list[Setting]]:
    """Lists of settings whose estimators fit in `PASS_BYTES`. LSTD holds up to two matrices."""
    members: list[Setting] = []
    held = 0
    for setting in settings:
        size = 16 * n_features**2 if takes_ridge(setting.estimator) else 48 * n_features
        if members and held + size > PASS_BYTES:
            yield members
            members, held = [], 0
        members.append(setting)
        held += size
    yield members
