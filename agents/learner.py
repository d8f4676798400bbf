"""Transitions in, values out: the part of the agent that needs no environment."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..common.errors import WislstdError
from ..common.settings import Settings
from ..experience import Transitions
from ..features import FeatureMap
from ..fitting.estimate import Estimate
from ..fitting.feature_choice import FeatureChoice, parse_features
from ..fitting.methods import fit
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
from ..fitting.sample import SAMPLE_ROWS, Sample
from ..fitting.statistics import Statistics
from ..fitting.target import Target
from ..fitting.value_function import ValueFunction

MAX_SENT_FEATURES = 2048
"""A larger A takes longer to send from a worker than to build at home."""
DENSITY, SLOW_DENSITY = 32, 4
"""Curves have half as many points for each doubling of the rows."""


class Snapshot(NamedTuple):
    """The running estimators' outcomes, by name, after some rows."""

    rows: int
    outcomes: dict[str, Outcome]


class Learner:
    """Feeds every row to the running estimators, and keeps a sample for the automatic fit.

    Attributes:
        plain: Whether the result is the running WIS-LSTD, which the automatic fit only judges.
        stored: The outcomes in a file from an earlier release. They stand until more rows come.
    """

    def __init__(self, settings: Settings, target: Target, features: FeatureMap | None) -> None:
        named = (
            settings.features != "auto" and features is None and parse_features(settings.features)
        )
        require_known(settings.estimator)
        self.settings, self.target, self.features = settings, target, features
        self.plain = bool(named or features or settings.ridge is not None)
        self.statistics = Statistics()
        self.stored: dict[str, Outcome] = {}
        self._parts: list[Sample] = []
        self._running: Running | None = None
        self._estimate: Estimate | None = None
        self._correction: Running | None = None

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

    def add(
        self, batch: Transitions, learned: Running | None = None, watched: bool = False
    ) -> list[Snapshot]:
        """Take the next rows, and if `watched`, return the curves' points among them.

        `learned` is what `splitter` made of the same rows elsewhere.
        """
        rows = Sample.of(batch, self.settings.gamma, self.statistics.next_step)
        if self.rows and (width := self._parts[0].width) != rows.width:
            raise WislstdError(
                f"These observations have {rows.width} numbers, and the earlier ones had {width}."
            )
        if self.rows < PILOT_ROWS:
            self._running = None
        room, self.stored = max(SAMPLE_ROWS - self.rows, 0), {}
        for part in filter(len, (rows[:room], rows[room:])):
            if self.rows < SAMPLE_ROWS:
                self._parts.append(part.copy())
                self._estimate = self._correction = None
            elif not self.plain or any(map(needs_values, self.settings.estimator)):
                self._corrected().add(part)
            self.statistics.add(part)
        if self._running is not None:
            return self._run(self._running, rows, learned, watched)
        if self.rows < PILOT_ROWS:
            return []
        return self.start(watched) + self._run(self.running, rows[room:], None, watched)

    def start(self, watched: bool) -> list[Snapshot]:
        """Start the running estimators on the rows at hand, however few, unless they run."""
        if self._running is not None:
            return []
        choice = FeatureChoice(self.sample.states, self.target, self.settings.seed)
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

    def splitter(self) -> Callable[[Transitions], Running] | None:
        """A function with which workers can add up A and b for whole episodes, if they should."""
        running, gamma = self.running, self.settings.gamma
        if len(running.variants) > 1 or running.features.n_features > MAX_SENT_FEATURES:  # type: ignore[union-attr]
            return None
        empty = replace(running, rows=0, carry=0.0)

        def learn(batch: Transitions) -> Running:
            (part := replace(empty)).add(Sample.of(batch, gamma))
            return part

        return learn

    def estimate(self) -> Estimate:
        """The automatic fit of the sample, made now if it is out of date."""
        if self._estimate is None:
            unset = replace(self.settings, trace_decay=None, emphasis=None)
            self._estimate = fit(self.sample, self.target, unset if self.plain else self.settings)
        return self._estimate

    def function(self) -> ValueFunction:
        """The value function that is the result."""
        if isinstance(stored := self.stored.get(MAIN), ValueFunction):
            return stored
        if self.plain:
            return self.running.function()
        streamed = self.rows > SAMPLE_ROWS
        function = self._corrected().function() if streamed else self.estimate().function
        return replace(function, limits=self.statistics.value_bounds(self.settings.gamma))

    def baselines(self) -> dict[str, Outcome]:
        """The outcome of each baseline."""
        found = _by_name(self.running, 1)
        if any(map(needs_values, self.settings.estimator)):
            found |= _by_name(self._corrected(), 1)
        return {
            n: self.stored.get(n, found.get(n, 0.0)) for n in self.settings.estimator if n in found
        }

    def state(self) -> dict[str, Any]:
        """All that was learned. Nothing is fitted for it."""
        stored = self.stored.items()
        return {
            "plain": self.plain,
            "statistics": self.statistics.state(),
            "sample": [self.sample.columns()] if self._parts else [],
            "estimate": self._estimate and self._estimate.config(),
            "running": self._running and self._running.state(),
            "correction": self._correction and self._correction.state(),
            "stored": {
                n: one.config() if isinstance(one, ValueFunction) else one for n, one in stored
            },
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continue exactly where `state` was taken, with the same settings."""
        self.plain, self.statistics = state["plain"], Statistics.from_state(state["statistics"])
        self._parts = [Sample(**columns) for columns in state["sample"]]
        self._estimate = state["estimate"] and Estimate.from_config(state["estimate"])
        self._running = state["running"] and Running.from_state(state["running"])
        self._correction = state["correction"] and Running.from_state(state["correction"])
        for name, one in state["stored"].items():
            self.stored[name] = ValueFunction.from_config(one) if name == MAIN else float(one)

    def _corrected(self) -> Running:
        """The automatic fit's own correction, which the rows beyond the sample go through."""
        if self._correction is None:
            one = self.estimate()
            robust = map(Variant, filter(needs_values, self.settings.estimator))
            variants = [Variant(MAIN, None, one.trace_decay, one.ridge), *robust]
            self._correction = Running(variants, one.features, one.function, one.emphasis)
            self._correction.add(self.sample)
        return self._correction

    def _run(
        self, running: Running, rows: Sample, learned: Running | None, watched: bool
    ) -> list[Snapshot]:
        """Stop at each point, watched or not, so that watching never changes the rounding."""
        if learned is not None:
            running.merge(learned)
            return [Snapshot(running.rows, _by_name(running))] if watched else []
        assert running.features is not None
        density = DENSITY if running.features.n_features <= QUICK_FEATURES else SLOW_DENSITY
        snapshots = []
        for stretch, due in running.stretches(rows, self.settings.curve_every, density):
            running.add(stretch)
            if watched and due:
                snapshots.append(Snapshot(running.rows, _by_name(running)))
        return snapshots


def _by_name(running: Running, first: int = 0) -> dict[str, Outcome]:
    outcomes = running.outcomes(running.variants[first:])
    return {variant.estimator: outcome for variant, outcome in outcomes.items()}
