"""Running estimators: WIS-LSTD(λ) and its baselines, which take batches in flat memory."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from ..common.errors import SolveError, WislstdError
from ..common.settings import Settings
from ..estimators import ESTIMATORS, LSTD, START_VALUE_ESTIMATORS, StartValueEstimator, emphasis
from ..features import FeatureMap, features_from_config
from .sample import Sample
from .value_function import ValueFunction, Values

MAIN = "wis-lstd"
PILOT_ROWS = 3_000
"""A running estimator starts at this many rows, which fix its features' ranges and its λ."""
SAMPLE_SHARE = 0.6
"""Its λ is the largest that keeps this share of the effective sample size."""
RIDGE, ONE_HOT_RIDGE = 1.0, 0.01
"""In rows. One-hot features cannot be collinear, so they need next to none."""
QUICK_FEATURES = 1024
"""Up to this many features, a solve takes less time than a thousand environment steps."""

Outcome = Values | float | SolveError
"""What an estimator gives: values, a start value alone, or the reason why it has neither."""


class Variant(NamedTuple):
    """One estimator with its settings. Those that it does not take are None."""

    estimator: str
    features: str | None = None
    trace_decay: float | None = None
    ridge: float | None = None
    step_size: float | None = None
    correction: float | None = None


def takes_ridge(name: str) -> bool:
    """Whether an estimator is a least-squares one."""
    kind = ESTIMATORS.get(name)
    return isinstance(kind, type) and issubclass(kind, LSTD)


def needs_values(name: str) -> bool:
    """Whether an estimator is doubly robust, and so corrects a fitted value function."""
    return name in START_VALUE_ESTIMATORS and START_VALUE_ESTIMATORS[name].needs_values


def require_known(names: Sequence[str], *others: str) -> None:
    """Refuse a name that is no estimator's."""
    known = [*others, *ESTIMATORS, *START_VALUE_ESTIMATORS]
    if unknown := [name for name in names if name not in known]:
        raise WislstdError(f"Unknown estimator {unknown[0]!r}. Choose from {', '.join(known)}.")


@dataclass
class Running:
    """Variants on the same rows and features. Those that differ only in the ridge share an A.

    Each fits the TD errors of `base`, so v = base + φ·θ, and a ridge shrinks toward `base`.
    """

    variants: Sequence[Variant]
    features: FeatureMap | None = None
    base: ValueFunction = field(default_factory=ValueFunction)
    emphasis: float = 0.0
    penalized: bool = False
    """Whether ridges are multiplied by the features' own penalty."""
    rows: int = 0
    carry: float = 0.0

    def __post_init__(self) -> None:
        shared = dict.fromkeys(variant._replace(ridge=None) for variant in self.variants)
        self.estimators: dict[Variant, Any] = {one: self._make(one) for one in shared}

    @classmethod
    def of(cls, settings: Settings, features: FeatureMap, pilot: Sample) -> Self:
        """WIS-LSTD and its baselines. With the ridge set, it is exactly the paper's estimator."""
        trace_decay, ridge, base = settings.trace_decay, settings.ridge, ValueFunction()
        if trace_decay is None:
            trace_decay = pilot.largest_trace_decay(SAMPLE_SHARE)
        if ridge is None:
            one_hot = features.binary and features.unit[0] == 1
            ridge = ONE_HOT_RIDGE if one_hot else RIDGE
            with suppress(SolveError):
                base = ValueFunction(pilot.best_constant())
        names = [name for name in (MAIN, *settings.estimator) if not needs_values(name)]
        variants = [
            Variant(name, None, trace_decay, ridge, settings.step_size)
            for name in dict.fromkeys(names)
        ]
        return cls(variants, features, base, settings.emphasis or 0.0, settings.ridge is None)

    def add(self, sample: Sample, base: Values | None = None) -> None:
        """Learn from the next rows. Doubly robust variants take a `base` of any kind."""
        values = (base or self.base)(sample.states)
        interest, self.carry = emphasis(sample.rho, sample.last, self.emphasis, self.carry)
        learners = []
        for variant, estimator in self.estimators.items():
            if variant.estimator in ESTIMATORS:
                learners.append((estimator, variant.trace_decay or 0.0))
            else:
                columns = sample.reward, sample.rho, sample.gamma_next, sample.last
                estimator.update_batch(*columns, values[: len(sample)], values[sample.following])
        if self.features is not None:
            sample.feed(learners, self.features, sample.td_errors(values), interest)
        self.rows += len(sample)

    def stretches(
        self, sample: Sample, every: int | None, density: int
    ) -> Iterator[tuple[Sample, bool]]:
        """The next rows in parts, each with whether a point of the curves is due after it."""
        first = rows = self.rows
        while rows < first + len(sample):
            due = next_point(rows, every, density)
            yield sample[rows - first : due - first], due <= first + len(sample)
            rows = due

    def merge(self, other: Self) -> None:
        """Add the A and b of the same least-squares variants on other episodes."""
        for variant, estimator in self.estimators.items():
            estimator.merge(other.estimators[variant])
        self.rows += other.rows

    def outcomes(self, variants: Sequence[Variant] | None = None) -> dict[Variant, Outcome]:
        """What these variants, or all, give on the rows so far."""
        found: dict[Variant, Outcome] = {}
        chosen = self.variants if variants is None else variants
        for shared, served in groupby(chosen, lambda one: one._replace(ridge=None)):
            estimator = self.estimators[shared]
            if len(self.variants) > 1 and isinstance(estimator, LSTD):
                estimator = copy.copy(estimator)  # It shares A, and takes its factors away with it.
            for variant in served:
                try:
                    found[variant] = self._outcome(estimator, variant.ridge)
                except SolveError as error:
                    found[variant] = error
        return found

    def function(self) -> ValueFunction:
        """The values of the first variant."""
        function = self._outcome(next(iter(self.estimators.values())), self.variants[0].ridge)
        assert isinstance(function, ValueFunction)
        return function

    @property
    def condition(self) -> float | None:
        """The condition number of the first variant's latest solve, if it made one."""
        return getattr(next(iter(self.estimators.values())), "condition", None)

    def state(self) -> dict[str, Any]:
        """JSON values and arrays from which `from_state` goes on exactly."""
        return vars(self) | {
            "features": self.features and self.features.config(),
            "base": self.base.config(),
            "estimators": [estimator.state() for estimator in self.estimators.values()],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The inverse of `state`."""
        parts: dict[str, Any] = dict(state) | {
            "variants": [Variant(*variant) for variant in state["variants"]],
            "features": state["features"] and features_from_config(state["features"]),
            "base": ValueFunction.from_config(state["base"]),
        }
        learned = parts.pop("estimators")
        running = cls(**parts)
        for estimator, saved in zip(running.estimators.values(), learned, strict=True):
            estimator.restore(saved)
        return running

    def _outcome(self, estimator: Any, ridge: float | None) -> ValueFunction | float:
        if self.features is None or isinstance(estimator, StartValueEstimator):
            return float(estimator.value)
        ridges = np.multiply(ridge or 0.0, self.features.penalty if self.penalized else 1.0)
        weights = estimator.solve(ridges) if isinstance(estimator, LSTD) else estimator.weights
        return self.base + ValueFunction(0.0, {self.features: weights})

    def _make(self, variant: Variant) -> Any:
        if self.features is None or variant.estimator not in ESTIMATORS:
            return START_VALUE_ESTIMATORS[variant.estimator]()
        rates = {"step_size": variant.step_size, "correction": variant.correction}
        given = {} if takes_ridge(variant.estimator) else rates
        given = {name: rate for name, rate in given.items() if rate is not None}
        return ESTIMATORS[variant.estimator](self.features.n_features, **given)


def next_point(rows: int, every: int | None, density: int) -> int:
    """The next multiple of `every`. By default that is 1,000, doubled until `density` cover all."""
    every = every or 1000 << (rows // (1000 * density)).bit_length()
    return (rows // every + 1) * every
