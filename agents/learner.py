"""Transitions in, values out: the part of the agent that needs no environment."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..assessment.evidence import Evidence, examine
from ..common.errors import WislstdError
from ..common.settings import Settings
from ..common.threads import one_thread
from ..experience import Transitions
from ..features import FeatureMap
from ..fitting.estimate import Estimate, Question
from ..fitting.feature_choice import FeatureChoice, parse_features
from ..fitting.horizon import find_limit
from ..fitting.methods import fit
from ..fitting.model_prior import Models
from ..fitting.running import (
    MAIN,
    PILOT_ROWS,
    QUICK_FEATURES,
    Outcome,
    Running,
    Variant,
    needs_values,
    require_known,
)
from ..fitting.sample import SAMPLE_ROWS, Ratios, Sample
from ..fitting.statistics import Statistics
from ..fitting.target import Target
from ..fitting.value_function import Values
from .records import decoded, encoded

MAX_SENT_FEATURES = 2048
"""A larger A takes longer to send from a worker than to build at home."""
DENSITY, SLOW_DENSITY = 32, 4
"""Curves have half as many points for each doubling of the rows."""

Fitted = tuple[Estimate, list[Evidence]]


class Batch(NamedTuple):
    """Transitions that have usable ratios."""

    transitions: Transitions
    ratios: Ratios = Ratios.LOGGED
    learned: Running | None = None
    """What `Learner.splitter` made of them elsewhere."""


class Snapshot(NamedTuple):
    """The running estimators' outcomes, by name, after some rows."""

    rows: int
    outcomes: dict[str, Outcome]


class Learner:
    """Feeds every row to the running estimators, and keeps a sample for the automatic fit.

    Attributes:
        plain: Whether the result is the running WIS-LSTD, which the automatic fit only judges.
        time_limit: The environment's, if it has one.
        trained_limit: That of the target's training, for a log that shows none and outlasts none.
        cut_at: The step at which the episodes of an environment with no limit were cut.
        doubts: Signs that the target is not the policy that was trained.
        stored: The outcomes in a file from an earlier release. They stand until more rows come.
        rows_in_order: The rows that such a file took from a log in the log's own order.
        fitted: The automatic fit with the evidence on it, unless it is out of date.
    """

    def __init__(self, settings: Settings, target: Target, features: FeatureMap | None) -> None:
        named = settings.features != "auto" and not features and parse_features(settings.features)
        require_known(settings.estimator)
        self.settings, self.target, self.features = settings, target, features
        self.plain = bool(named or features or settings.ridge is not None)
        self.time_limit: int | None = None
        self.trained_limit: int | None = None
        self.cut_at: int | None = None
        self.doubts: list[str] = []
        self.stored: dict[str, Outcome] = {}
        self.rows_in_order = 0
        self.statistics = Statistics()
        self.fitted: Fitted | None = None
        self.models: Models | None = None
        self._parts: list[Sample] = []
        self._running: Running | None = None
        self._robust: Running | None = None

    @property
    def rows(self) -> int:
        """The number of transitions added."""
        return self.statistics.rows

    @property
    def sample(self) -> Sample:
        """The rows that are kept."""
        if not self._parts:
            raise WislstdError("The agent has no data yet. Call learn or learn_from_log first.")
        if len(self._parts) > 1:
            self._parts = [Sample.join(self._parts)]
        return self._parts[0]

    def add(self, batch: Batch, watched: bool = False) -> list[Snapshot]:
        """Take the next rows, and if `watched`, return the curves' points among them."""
        rows = Sample.of(
            batch.transitions, self.settings.gamma, self.statistics.next_step, batch.ratios
        )
        if self.rows and (width := self._parts[0].width) != rows.width:
            raise WislstdError(
                f"These observations have {rows.width} numbers, and the earlier ones had {width}."
            )
        if self.rows < PILOT_ROWS:
            self._running = None
        room, self.stored = max(SAMPLE_ROWS - self.rows, 0), {}
        if room:
            self._parts.append(rows if len(rows) <= room else rows[:room].copy())
            self.statistics.add(self._parts[-1])
            self.fitted = self._robust = None
        if len(later := rows[room:]):
            with one_thread():
                self.estimate().add(later, self.settings.seed)
            self._add_to_robust(later)
            self.statistics.add(later)
        if self._running is not None:
            return self._run(self._running, rows, batch.learned, watched)
        if self.rows < PILOT_ROWS:
            return []
        return self.start(watched) + self._run(self.running, later, None, watched)

    def start(self, watched: bool) -> list[Snapshot]:
        """Start the running estimators on the rows at hand, however few, unless they run."""
        if self._running is not None:
            return []
        choice = FeatureChoice(self.sample.observation, self.target, self.settings.seed)
        features = self.features or (
            choice.named(self.settings.features) if self.plain else choice.quick(QUICK_FEATURES)
        )
        self._running = Running.of(self.settings, features, self.sample)
        return self._run(self._running, self.sample, None, watched)

    @property
    def running(self) -> Running:
        """WIS-LSTD and its baselines, on all rows."""
        self.start(watched=False)
        assert self._running is not None
        return self._running

    def end_episode(self) -> None:
        """Truncate the episode that an interrupted log left open."""
        if self.statistics.next_step:
            self.statistics.next_step = 0
            if self.rows <= SAMPLE_ROWS:
                self._parts[-1], self._running = self._parts[-1].cut(-1), None

    def splitter(self) -> Callable[[Batch], Running] | None:
        """A function with which workers can add up A and b for whole episodes, if they should."""
        running, gamma = self.running, self.settings.gamma
        assert running.features is not None
        if len(running.variants) > 1 or running.features.n_features > MAX_SENT_FEATURES:
            return None
        empty = replace(running, rows=0, carry=0.0)

        def learn(batch: Batch) -> Running:
            (part := replace(empty)).add(Sample.of(batch.transitions, gamma))
            return part

        return learn

    def estimate(self) -> Estimate:
        """The automatic fit, made now if it is out of date."""
        if self.fitted is None:
            settings = self.settings
            if self.plain:
                settings = replace(settings, trace_decay=None, emphasis=None)
            found = fit(
                self.sample, self.target, self._question(), settings, self.models or Models()
            )
            self.fitted = found, examine(found, self.sample, self.target.policy, settings.seed)
            found.forget_workings()
        return self.fitted[0]

    def function(self, quick: bool = False) -> Values:
        """The value function that is the result. A `quick` one never rolls out in a model."""
        if callable(stored := self.stored.get(MAIN)):
            return stored
        return self.running.function() if self.plain else self._automatic(quick)

    def baselines(self) -> dict[str, Outcome]:
        """The outcome of each baseline."""
        self._add_to_robust(None)
        found = _by_name(self.running, 1) | (_by_name(self._robust) if self._robust else {})
        return {n: self.stored.get(n, found[n]) for n in self.settings.estimator if n in found}

    def state(self) -> dict[str, Any]:
        """All that was learned. Nothing is fitted for it."""
        return {name: getattr(self, name) for name in _PLAIN_STATE} | {
            "statistics": vars(self.statistics),
            "sample": [self.sample.columns()] if self._parts else [],
            "fitted": encoded(self.fitted),
            "stored": encoded(self.stored),
            "running": self._running and self._running.state(),
            "robust": self._robust and self._robust.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continue exactly where `state` was taken, with the same settings."""
        vars(self).update({name: state[name] for name in _PLAIN_STATE})
        self.statistics = Statistics(**state["statistics"])
        self._parts = [Sample.of_columns(**columns) for columns in state["sample"]]
        self.fitted, self.stored = decoded(state["fitted"]), decoded(state["stored"])
        self._running = state["running"] and Running.from_state(state["running"])
        self._robust = state["robust"] and Running.from_state(state["robust"])

    def _question(self) -> Question:
        limit, settings = find_limit(self.sample), self.settings
        if limit is not None and limit.steps == self.cut_at and not limit.terminated:
            limit = None
        trained = self.trained_limit if self.sample.step.max() < (self.trained_limit or 0) else None
        horizon = settings.horizon or self.time_limit or (limit.steps if limit else trained)
        return Question(settings.gamma, horizon, limit)

    def _automatic(self, quick: bool) -> Values:
        """Within what the rewards allow."""
        estimate = self.estimate()
        values = estimate.values(self.statistics.start_states, quick)
        bounds = self.statistics.value_bounds(self.settings.gamma, estimate.value.horizon)
        return lambda rows: np.clip(values(rows), *bounds)

    def _add_to_robust(self, later: Sample | None) -> None:
        """Doubly robust baselines correct the automatic fit, so they begin once there is one."""
        if names := list(filter(needs_values, self.settings.estimator)):
            parts = [] if self._robust else [self.sample]
            self._robust = self._robust or Running(list(map(Variant, names)))
            for rows in filter(None, [*parts, later]):
                self._robust.add(rows, self._automatic(quick=True))

    def _run(
        self, running: Running, rows: Sample, learned: Running | None, watched: bool
    ) -> list[Snapshot]:
        """Stop at each point, watched or not, so that watching never changes the rounding."""
        if learned is not None:
            running.merge(learned)
            return [Snapshot(running.rows, _by_name(running))] if watched else []
        assert running.features is not None
        quick, snapshots = running.features.n_features <= QUICK_FEATURES, []
        density = DENSITY if quick else SLOW_DENSITY
        with one_thread() if quick else nullcontext():
            for stretch, due in running.stretches(rows, self.settings.curve_every, density):
                running.add(stretch)
                if watched and due:
                    snapshots.append(Snapshot(running.rows, _by_name(running)))
        return snapshots


_PLAIN_STATE = "plain", "time_limit", "trained_limit", "cut_at", "doubts", "rows_in_order"


def _by_name(running: Running, first: int = 0) -> dict[str, Outcome]:
    outcomes = running.outcomes(running.variants[first:])
    return {variant.estimator: outcome for variant, outcome in outcomes.items()}
