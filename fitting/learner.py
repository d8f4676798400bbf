"""Transitions in, values out: the part of the agent that needs no environment and no policy."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.errors import WislstdError
from ..common.network import HiddenLayers
from ..common.settings import Settings
from ..common.spaces import Space
from ..estimators import START_VALUE_ESTIMATORS, WISLSTD, effective_sample_size
from ..experience import Transitions
from ..features import FeatureMap
from .automatic import tune
from .estimate import Tuned
from .feature_choice import FeatureChoice, parse_features
from .plan import Plan
from .running import MAIN, Outcome, Stream, baseline_names
from .sample import Steps
from .statistics import Tally
from .value_function import ValueFunction

SAMPLE_ROWS = 200_000
"""The first rows, which are kept: every choice is made from them."""
PILOT_ROWS = 25_000
"""With the ridge set, these are enough to choose what is left: the features' ranges, and λ."""
FIRST_MILESTONE = 1000

Watcher = Callable[[int, Mapping[str, Outcome]], None]
"""Is shown the estimators' outcomes after a number of rows."""


class Learner:
    """Keeps a bounded sample, fits it when values are asked for, and streams what follows.

    The result depends on the rows and their order, and not on how they were batched.
    """

    def __init__(
        self,
        settings: Settings,
        space: Space | None = None,
        network: HiddenLayers | None = None,
        features: FeatureMap | None = None,
    ) -> None:
        if settings.features != "auto" and features is None:
            parse_features(settings.features)
        valued, start_only = baseline_names(settings)
        self.settings, self.space, self.network, self.features = settings, space, network, features
        self.automatic = (
            settings.features == "auto"
            and features is None
            and settings.ridge is None
            and not valued
        )
        self._doubly_robust = any(START_VALUE_ESTIMATORS[n].needs_values for n in start_only)
        chooses = settings.ridge is None or self._doubly_robust
        self._plan_rows = SAMPLE_ROWS if chooses else PILOT_ROWS
        self.tally = Tally()
        self.watcher: Watcher | None = None
        self._sample: list[Steps] = []
        self._tuned: Tuned | None = None
        self._stream: Stream | None = None

    @property
    def rows(self) -> int:
        """The number of transitions added."""
        return self.tally.rows

    @property
    def width(self) -> int | None:
        """The numbers in an observation, once one has been seen."""
        return self.tally.start_states.shape[1] if self.rows else None

    @property
    def corrected(self) -> bool:
        """Whether the values come from the stream, and not from the automatic fit alone."""
        return not self.automatic or self.rows > SAMPLE_ROWS

    @property
    def tabular(self) -> bool:
        """Whether the automatic fit has a feature for each state."""
        return self._choice(self._joined()).tabular

    def add(self, batch: Transitions, learned: WISLSTD | None = None) -> None:
        """Take the next rows. `learned` is what `splitter` made of them elsewhere."""
        steps = Steps.of(batch, self.settings.gamma, self.tally.ends_episode)
        self._require_fitting(steps)
        if room := max(SAMPLE_ROWS - self.rows, 0):
            if self.rows < self._plan_rows:
                self._stream = None
            self._sample.append(steps[:room].copy())
            self._tuned = None
            self.tally.add(self._sample[-1])
            if self._plan_rows == PILOT_ROWS <= self.rows:
                self.stream()
        if len(later := steps[room:]):
            stream = self.stream()
            self.tally.add(later)
            if learned is None:
                self._feed(stream, later)
            else:
                stream.merge(learned, len(later))
                self._show(stream, next_milestone(self.rows - len(later)))

    def end_episode(self) -> None:
        """Truncate the episode that an interrupted log left open."""
        if not self.tally.ends_episode:
            self.tally.ends_episode = True
            if self.rows <= SAMPLE_ROWS:
                self._sample[-1], self._stream = self._sample[-1].cut(-1), None

    def splitter(self) -> Callable[[Transitions], WISLSTD] | None:
        """Once the sample is full, a function with which workers can learn whole episodes."""
        if self.rows < SAMPLE_ROWS or not self.tally.ends_episode or not self.stream().splits:
            return None
        plan, settings = self.stream().plan, self.settings

        def learn(batch: Transitions) -> WISLSTD:
            (part := Stream(plan, settings, None)).add(Steps.of(batch, settings.gamma))
            return part.main

        return learn

    def function(self) -> ValueFunction:
        """The value function, fitted now if it is out of date."""
        return self.stream().function() if self.corrected else self.tuned().function

    def values(self, rows: Array, function: ValueFunction | None = None) -> FloatArray:
        """The values of rows. Automatic ones stay within what the rewards allow."""
        values = (function or self.function())(rows)
        if self.automatic:
            np.clip(values, *self.tally.value_bounds(self.settings.gamma), out=values)
        return values

    def condition(self) -> float | None:
        """The condition number of the latest system that was factored, if one was."""
        latest = self._stream.main.condition if self._stream else None
        return latest or (self._tuned.evidence.condition if self._tuned else None)

    def effective_sample_size(self) -> float:
        """(Σw)² / Σw² at the λ in use, scaled from the sample to all rows."""
        sample = self._joined()
        return (
            effective_sample_size(sample.weights(self.plan().trace_decay)) * self.rows / len(sample)
        )

    def baselines(self) -> dict[str, Outcome]:
        """The outcome of each baseline."""
        return self.stream().outcomes(main=False) if any(baseline_names(self.settings)) else {}

    def tuned(self) -> Tuned:
        """The automatic fit of the sample. It is also what other fits are checked against."""
        if self._tuned is None:
            sample, watcher = self._joined(), self.watcher if self.automatic else None
            settings = self.settings if self.automatic else Settings(seed=self.settings.seed)
            watch = (lambda rows, values: watcher(rows, {MAIN: values})) if watcher else None
            self._tuned = tune(sample, self._choice(sample), settings, watch)
            if watch:
                watch(len(sample), self._tuned.function)
        return self._tuned

    def plan(self) -> Plan:
        """The features, λ, emphasis and ridge in use."""
        return self.stream().plan if self.corrected else Plan.correcting(self.tuned())

    def stream(self) -> Stream:
        """The running estimators, brought up to date."""
        if self._stream is None:
            self._stream = self._new_stream(self._new_plan())
        if self._stream.rows < min(self.rows, SAMPLE_ROWS):
            self._feed(self._stream, self._joined()[self._stream.rows :])
        return self._stream

    def state(self) -> dict[str, Any]:
        """All that was learned. Nothing is fitted for it."""
        return {
            "tally": self.tally.state(),
            "sample": [self._joined().columns()] if self._sample else [],
            "tuned": self._tuned and self._tuned.config(),
            "stream": self._stream and self._stream.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continue exactly where `state` was taken, with the same settings."""
        self.tally = Tally.from_state(state["tally"])
        self._sample = [Steps(**columns) for columns in state["sample"]]
        self._tuned = state["tuned"] and Tuned.from_config(state["tuned"])
        self._stream = None
        if state["stream"]:
            self._stream = self._new_stream(Plan.from_config(state["stream"]["plan"]))
            self._stream.restore(state["stream"])

    def _new_plan(self) -> Plan:
        if self.automatic:
            return Plan.correcting(self.tuned())
        sample = self._joined()[: self._plan_rows]
        features = self.features or self._choice(sample).named(self.settings.features)
        return Plan.on_features(features, sample, self.settings, self.tuned)

    def _new_stream(self, plan: Plan) -> Stream:
        return Stream(plan, self.settings, self.tuned().function if self._doubly_robust else None)

    def _choice(self, sample: Steps) -> FeatureChoice:
        return FeatureChoice(sample.states, self.space, self.network, self.settings.seed)

    def _joined(self) -> Steps:
        if not self._sample:
            raise WislstdError("The agent has no data yet. Call learn or learn_from_log first.")
        if len(self._sample) > 1:
            self._sample = [Steps.join(self._sample)]
        return self._sample[0]

    def _feed(self, stream: Stream, steps: Steps) -> None:
        """Stop at each milestone, watched or not, so that watching never changes the rounding."""
        while len(steps):
            milestone = next_milestone(stream.rows)
            size = milestone - stream.rows
            stream.add(steps[:size])
            steps = steps[size:]
            self._show(stream, milestone)

    def _show(self, stream: Stream, milestone: int) -> None:
        if self.watcher is not None and stream.rows >= milestone:
            main = not self.automatic or stream.rows > SAMPLE_ROWS
            self.watcher(stream.rows, stream.outcomes(main=main))

    def _require_fitting(self, steps: Steps) -> None:
        if not np.isfinite(steps.rho).all() or (steps.rho < 0).any():
            raise WislstdError("A ratio target_prob / behavior_prob is negative or not finite.")
        if self.width not in (None, steps.observation.shape[1]):
            raise WislstdError(
                f"These observations have {steps.observation.shape[1]} numbers, and the earlier "
                f"ones had {self.width}."
            )


def next_milestone(rows: int) -> int:
    """The first of 1,000, 2,000, 4,000, … that lies beyond `rows`."""
    return FIRST_MILESTONE << (rows // FIRST_MILESTONE).bit_length()
