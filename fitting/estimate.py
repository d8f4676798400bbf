"""The outcome of an automatic fit."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from ..common.arrays import Array
from ..common.seeds import generator
from .correction import Correction
from .holdout import Trial
from .horizon import Limit, Objective, stationary
from .sample import Sample
from .scaling import Scaler, StateIndex, scaled
from .value_function import Values


class Question(NamedTuple):
    """What is asked of a method."""

    gamma: float
    horizon: int | None
    """That of the episode return."""
    limit: Limit | None


class Method(Protocol):
    """A way to fit a sample. It is made from the sample, the target and the question."""

    description: str
    trials: list[Trial]
    spread: float
    """The standard deviation of the values, as far as held-out rows bear it out."""
    function: Values
    """The values with no horizon, before their correction."""
    sharpened: Values | None
    """A slower and more exact form of `function`."""

    def without_horizon(self) -> Correction: ...

    def with_horizon(self, objective: Objective) -> Correction: ...


@dataclass(kw_only=True)
class Estimate:
    """A value function, its start value and the episode return, with what judging them needs."""

    scaler: Scaler | StateIndex
    limit: Limit | None
    base_gamma: float
    value: Correction
    episode_return: Correction | None
    horizon: int | None
    function: Values
    sharpened: Values | None
    description: str
    trials: list[Trial]
    spread: float
    sample: Sample | None = field(default=None, metadata={"saved": False})
    """As it was fitted: shuffled, scaled and with no horizon."""

    @property
    def corrections(self) -> list[Correction]:
        """Of the values, and of the episode return if there is one. They may be the same."""
        return [self.value] if self.episode_return is None else [self.value, self.episode_return]

    @property
    def values_end_at(self) -> int | None:
        """The step at which the values end, if they do."""
        return self.value.horizon or (
            self.limit.steps if self.limit and self.limit.terminal else None
        )

    @property
    def values_cut_at(self) -> int | None:
        """The same, unless the episodes terminate there by themselves."""
        return None if self.limit and self.limit.terminated else self.values_end_at

    def forget_workings(self) -> None:
        """Free what only the checks need."""
        self.sample = None
        for correction in self.corrections:
            correction.kept = None

    def add(self, sample: Sample, seed: int) -> None:
        """Take rows beyond the sample."""
        rows = stationary(scaled(sample, self.scaler), self.limit, self.base_gamma).cut(-1)
        rows = replace(rows, fold=(rows.episode % 2).astype(np.int8), cluster=rows.episode)
        rng = generator(seed, "later rows", self.value.rows)
        for correction in dict.fromkeys(self.corrections):
            correction.add(rows, rng)

    def values(self, starts: Array, quick: bool = False) -> Values:
        """The function of raw observations. Over these starts, its mean is the start value."""
        if self.sharpened is not None and not quick:
            function, shift = self.value.function(self.sharpened), 0.0
        else:
            function, states = self.value.function(self.function), self.scaler(starts)
            shift = float(np.mean(self.value.start_values(states) - function(states)))
        return lambda rows: function(self.scaler(rows)) + shift
