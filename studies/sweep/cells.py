"""A sweep's settings, and the fitting of many of them to one body of experience."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, TypeVar

from ...agents.learner import Batch, Learner
from ...agents.scoring import scores
from ...assessment.verdict import wrong_ratios
from ...common.errors import WislstdError
from ...common.memory import require_memory
from ...common.settings import Settings
from ...estimators import ESTIMATORS
from ...features import FeatureMap
from ...fitting.feature_choice import FeatureChoice, parse_features
from ...fitting.running import Outcome, Running, Variant, needs_values, require_known, takes_ridge
from ...fitting.sample import Ratios, Sample
from ...fitting.statistics import Statistics
from ...fitting.target import Target
from ...truth import Truth
from ..sweep_options import AUTO, SweepOptions

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

PASS_BYTES = 1e9
"""The most that the estimators of one pass over the data may hold, unless one alone needs more."""
BYTES_PER_CELL = 4000

BLURRED = (
    "The data has no usable ratios for the target's continuous actions, so every estimator but "
    "auto values a blurred target. Use auto, or a behavior that sometimes takes those actions."
)


class Score(NamedTuple):
    """A setting's scores after some steps, or the reason why it has none."""

    steps: int
    start_value: float | None = None
    start_error: float | None = None
    value_error: float | None = None
    failure: str | None = None


def groups(options: SweepOptions) -> list[list[Variant]]:
    """Every setting, grouped by the features that they share."""
    require_known(options.estimator, AUTO)
    for text in set(options.features) - {AUTO}:
        parse_features(text)
    grids = {name: _axes(name, options) for name in options.estimator if name in ESTIMATORS}
    cells = sum(math.prod(map(len, axes)) for axes in grids.values()) * len(options.features)
    cells *= len(options.seed) * len(options.behavior) * max(len(options.epsilon), 1)
    require_memory(cells * BYTES_PER_CELL, f"The results of {cells:,} cells", "Use fewer values.")
    on_features = [
        [Variant(name, text, *values) for name, axes in grids.items() for values in product(*axes)]
        for text in options.features
    ]
    plain = [Variant(name) for name in options.estimator if name not in grids]
    return [group for group in [plain, *on_features] if group]


def _axes(name: str, options: SweepOptions) -> list[Sequence[Any]]:
    if takes_ridge(name):
        return [options.trace_decay, options.ridge]
    corrections = options.correction if name == "gtd" else [None]
    return [options.trace_decay, [None], options.step_size, corrections]


def failed(error: Exception, steps: int) -> Score:
    """The record of a failure."""
    refusal = isinstance(error, WislstdError)
    return Score(steps, failure=str(error) if refusal else f"{type(error).__name__}: {error}")


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a worker needs to score one group of settings on one seed's experience."""

    group: list[Variant]
    data: Batch
    settings: Settings
    """The discount, the emphasis and the seed."""
    target: Target
    wrapper_features: FeatureMap | None
    pilot_rows: int
    """The rows that size the features, as in `train`."""
    truth: Truth | None
    curves: bool

    def run(self) -> tuple[list[list[Score]], list[str]]:
        """Each variant's scores, the last of them on all rows, and any doubts about the data."""
        sample, statistics = Sample.of(self.data.transitions, self.settings.gamma), Statistics()
        statistics.add(sample)
        curves: dict[Variant, list[Score]] = {}

        def attempt(variants: list[Variant], features: FeatureMap | None) -> None:
            try:
                curves.update({one: [] for one in variants})
                for rows, outcomes in self._outcomes(variants, features, sample):
                    for one, outcome in outcomes.items():
                        curves[one].append(self._score(rows, outcome, statistics))
            except Exception as error:  # Recorded, so that the other cells are not lost.
                parts = list(_sharing(variants).values())
                curves.update({one: [failed(error, len(sample))] for one in variants})
                for part in parts if len(parts) > 1 else ():  # Only the one at fault is to fail.
                    attempt(part, features)

        try:
            features = self._features(sample)
        except Exception as error:
            return [[failed(error, len(sample))]] * len(self.group), []
        for variants in _passes(self.group, features):
            attempt(variants, features)
        fault = not self.data.ratios and wrong_ratios(statistics, from_log=True)
        doubts = [fault.reason] if fault else [BLURRED] * (self.data.ratios == Ratios.KERNEL)
        return [curves[one] for one in self.group], doubts

    def _features(self, sample: Sample) -> FeatureMap | None:
        if (text := self.group[0].features) is None:
            return None
        choice = FeatureChoice(
            sample[: self.pilot_rows].observation, self.target, self.settings.seed
        )
        return self.wrapper_features or choice.named(text)

    def _outcomes(
        self, variants: list[Variant], features: FeatureMap | None, sample: Sample
    ) -> Iterator[tuple[int, dict[Variant, Outcome]]]:
        """At each point of the curves. What rests on the automatic fit has only the last."""
        fitted = [one for one in variants if one.estimator == AUTO or needs_values(one.estimator)]
        if others := [one for one in variants if one not in fitted]:
            running = Running(others, features, emphasis=self.settings.emphasis or 0.0)
            every = self.settings.curve_every if self.curves else len(sample)
            for stretch, _ in running.stretches(sample, every, density=1):
                running.add(stretch)
                yield running.rows, running.outcomes()
        if fitted:
            names = tuple(one.estimator for one in fitted if one.estimator != AUTO)
            settings = replace(self.settings, emphasis=None, estimator=names)
            learner = Learner(settings, self.target, self.wrapper_features)
            learner.add(self.data)
            found: dict[str, Outcome] = {AUTO: learner.function(), **learner.baselines()}
            yield len(sample), {one: found[one.estimator] for one in fitted}

    def _score(self, rows: int, outcome: Outcome, statistics: Statistics) -> Score:
        start, error, failure = scores(outcome, statistics.start_states, self.truth)
        off = None if start is None or not self.truth else abs(start - self.truth.start_value)
        return Score(rows, start, off, error, failure)


def _sharing(variants: list[Variant]) -> dict[Variant, list[Variant]]:
    """The variants that each estimator serves."""
    return grouped(variants, lambda one: one._replace(ridge=None))


def _passes(variants: list[Variant], features: FeatureMap | None) -> Iterator[list[Variant]]:
    """Lists whose estimators fit in `PASS_BYTES`. LSTD holds up to two matrices."""
    members: list[Variant] = []
    held, n = 0, features.n_features if features else 0
    for shared, served in _sharing(variants).items():
        size = 16 * n**2 if takes_ridge(shared.estimator) else 48 * n
        if members and held + size > PASS_BYTES:
            yield members
            members, held = [], 0
        # Large ridges come first: an iterative solve starts from the last solution.
        members += sorted(served, key=lambda one: -(one.ridge or 0))
        held += size
    yield members


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items with each key, in order of appearance."""
    found: dict[Key, list[Item]] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return found
