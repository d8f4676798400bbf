"""The last step of every automatic fit: WIS-LSTD(λ) on the real rows corrects a prior.

Its rewards are the prior's residuals, so its values are the truth minus the prior. The start value
is linear in those residuals, which gives each episode's part in its error.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.errors import SolveError
from ..estimators import WISLSTD, weighted_returns
from ..features import FeatureMap
from .clock import Clock
from .holdout import Holdout
from .sample import Sample, thinned
from .tiled import active_tiles, tiled
from .value_function import ValueFunction, linear_values

SIGNIFICANT = 2.5
"""Standard errors. Noise alone passes it once in 80 times."""
RIVAL = "other method"


class Prior(Protocol):
    """Values of states, and what real rows say is missing from them."""

    def __call__(self, states: Array, /) -> FloatArray: ...

    def residuals(self, rows: Sample, rng: np.random.Generator, /) -> FloatArray: ...


class Solution(NamedTuple):
    """One WIS-LSTD(λ) on the residuals, seen from the start states."""

    trace_decay: float
    estimator: WISLSTD
    occupancy: FloatArray
    """A⁻ᵀφ̄₀. Times φ, it is how far the start value moves with a state's weighted residual."""
    shift: float
    """What it adds to the start value."""
    scores: FloatArray
    """Each episode's part in the error of `shift`."""


class Gap(NamedTuple):
    """Another estimate minus the chosen one, and the standard error of that."""

    size: float
    error: float

    @classmethod
    def between(cls, other: Solution, chosen: Solution) -> Self:
        return cls(other.shift - chosen.shift, float(np.linalg.norm(other.scores - chosen.scores)))

    @property
    def excess(self) -> float:
        """The part of the size that noise does not explain."""
        return float(np.sqrt(max(self.size**2 - (SIGNIFICANT * self.error) ** 2, 0)))


class Visits(NamedTuple):
    """Where the target goes in a learned model, in proportion to its discounted time."""

    states: Array
    actions: Array
    logged_actions: Array
    """Those of the real rows, encoded in the same way."""
    reward_sway: float
    """The share of the rewards' range that another action may change a reward by."""


@dataclass
class Workings:
    """What the checks of a correction need. It is never saved."""

    rows: Sample
    """As `tiled` gives them."""
    features: Any
    start_features: FloatArray
    """φ̄₀, their mean over the starts."""
    residuals: FloatArray
    interest: FloatArray
    chosen: Solution
    gaps: dict[str, Gap]
    time_spent: FloatArray
    """The target's expected discounted visits to each row."""
    visits: Visits | None = None
    missing: FloatArray | None = None
    """For tabular states: the target's chance of a move that the data never shows, by row."""

    @property
    def accumulated_error(self) -> float:
        """What residuals of the usual size would add to the value, if all had one sign."""
        usual = np.average(np.abs(self.residuals), weights=self.rows.rho)
        return float(abs(self.time_spent.sum()) * usual)


def solve(
    rows: Sample,
    start_features: FloatArray,
    residuals: FloatArray,
    interest: FloatArray,
    features: FeatureMap,
    decays: list[float],
    ridge: float,
) -> list[Solution]:
    """The solution at each λ that has one."""
    learners = [(WISLSTD(features.n_features, ridge), decay) for decay in decays]
    rows.feed(learners, features, residuals, interest)
    solutions, failure = [], None
    for estimator, decay in learners:
        try:
            occupancy = estimator.solve_transposed(start_features)
            weights = interest * linear_values(features, occupancy, rows.observation)
            pulls = _pulls(rows, residuals, weights, decay)
            scores = np.bincount(rows.clusters, pulls - pulls.mean()).astype(float)
            solutions.append(Solution(decay, estimator, occupancy, float(pulls.sum()), scores))
        except SolveError as error:
            failure = error
    if failure and not solutions:
        raise failure
    return solutions


@dataclass(kw_only=True, eq=False)
class Correction:
    """An estimate for one objective. Rows beyond the sample stream through `add`."""

    clock: Clock | None
    prior: Prior
    features: FeatureMap
    trace_decay: float
    emphasis: float
    ridge: float
    estimator: WISLSTD
    occupancy: ValueFunction
    mean_interest: float
    sample_rows: int
    rows: int
    states: Array
    """Some of the sample's."""
    noise: float
    """The mean square of the correction's own error over those states."""
    start_mean: float
    start_count: int
    scores: FloatArray
    """Each episode's part in the error of the sample's start value."""
    later_powers: FloatArray = field(default_factory=lambda: np.zeros(5))
    """Σ (score / unit)ᵏ over later episodes, for k from 0 to 4."""
    offset: float = 0.0
    """How far the returns of rollouts in a model lay above the prior at their starts."""
    offset_error: float = 0.0
    """Its standard error, which the scores include."""
    tabular: bool = False
    kept: Workings | None = field(default=None, metadata={"saved": False})

    @classmethod
    def fit(
        cls,
        data: Holdout,
        starts: Array,
        prior: Prior,
        residuals: FloatArray,
        features: FeatureMap,
        ridge: float,
        clock: Clock | None = None,
    ) -> Self:
        """λ is that of the least noise."""
        decays = sorted({0.0, min(data.short, data.decays[-1]), *data.decays})
        starts = starts if clock is None else clock.states(starts, 0)
        rows, tiles = tiled(data.sample, features)
        counts = np.bincount(active_tiles(features, starts).ravel(), minlength=tiles.n_features)
        mean = counts / len(starts)
        found = solve(rows, mean, residuals, data.interest, tiles, decays, ridge)
        allowed = [one for one in found if one.trace_decay in data.decays] or found
        chosen = min(allowed, key=lambda one: one.scores @ one.scores)
        time_spent = linear_values(tiles, found[0].occupancy, rows.observation)
        time_spent *= data.interest * rows.rho
        # A long trace's heavy-tailed weights would raise a false alarm once in ten times.
        checked = [one for one in found if one.trace_decay <= data.short]
        gaps = {f"λ {one.trace_decay:g}": Gap.between(one, chosen) for one in checked}
        # Past the data's own steps or actions, a correction removes only part of the prior's error.
        error = float(np.linalg.norm(chosen.scores))
        if rows.by_kernel or (clock is not None and clock.staggered):
            gaps["prior"] = Gap(abs(chosen.shift) + error * rows.by_kernel, 0.0)
        elif rows.estimated:
            gaps["prior"] = Gap(-chosen.shift, error)

        # Flipping the signs of whole episodes' residuals leaves only their noise.
        flipped, states = (
            WISLSTD(features.n_features),
            thinned(data.sample.observation, 2000).copy(),
        )
        signs = (1 - 2 * rows.folds) * (residuals - np.average(residuals, weights=rows.rho))
        if features.n_features <= 1024:
            rows.feed([(flipped, chosen.trace_decay)], tiles, signs, data.interest)
        noise = linear_values(features, flipped.solve(ridge), states)

        at_starts = prior(starts) + linear_values(features, chosen.estimator.weights, starts)
        scores = chosen.scores.copy()
        scores[rows.clusters[data.starts]] += (at_starts - at_starts.mean()) / len(starts)
        return cls(
            clock=clock,
            prior=prior,
            features=features,
            trace_decay=chosen.trace_decay,
            emphasis=data.emphasis,
            ridge=ridge,
            estimator=chosen.estimator,
            occupancy=ValueFunction(0.0, {features: chosen.occupancy}),
            mean_interest=float(rows.interest(data.emphasis).mean()),
            sample_rows=len(rows),
            rows=len(rows),
            states=states,
            noise=float(np.mean(noise**2)),
            start_mean=float(at_starts.mean()),
            start_count=len(starts),
            scores=scores,
            kept=Workings(rows, tiles, mean, residuals, data.interest, chosen, gaps, time_spent),
        )

    def add(self, sample: Sample, rng: np.random.Generator) -> None:
        """Take more stationary rows, which end with an episode."""
        rows = sample if self.clock is None else self.clock.timed(sample, rng)
        residuals = self.prior.residuals(rows, rng)
        interest = rows.interest(self.emphasis) / self.mean_interest
        rows, tiles = tiled(rows, self.features)
        rows.feed([(self.estimator, self.trace_decay)], tiles, residuals, interest)
        occupancy = linear_values(tiles, self.occupancy.terms[self.features], rows.observation)
        pulls = _pulls(rows, residuals, interest * occupancy, self.trace_decay)
        starts = self.prior(self.at_start(sample.observation[sample.start]))
        pulls[sample.start] += (starts - self.start_mean) / self.start_count
        scores = np.bincount(rows.clusters, pulls) / self.unit
        self.later_powers = self.later_powers + [np.sum(scores**k) for k in range(5)]
        self.rows += len(rows)

    def at_start(self, states: Array) -> Array:
        """States as the prior takes them, with the whole horizon ahead."""
        return states if self.clock is None else self.clock.states(states, 0)

    def start_values(self, states: Array) -> FloatArray:
        """The corrected value of each."""
        states, weights = self.at_start(states), self.estimator.solve(self.ridge)
        corrections = linear_values(self.features, weights, states) + self.offset
        return np.asarray(self.prior(states) + corrections)

    def function(self, base: Callable[[Array], FloatArray]) -> Callable[[Array], FloatArray]:
        """Values with as much of the correction as stands out from its noise (James and Stein)."""
        added = ValueFunction(0.0, {self.features: self.estimator.solve(self.ridge)})
        size, noise = np.mean(added(self.states) ** 2), self.noise * self.sample_rows / self.rows
        added *= float(1 - noise / size) if size > noise else 0.0
        return lambda states: base(timed := self.at_start(states)) + added(timed)

    @property
    def workings(self) -> Workings:
        """They are kept only until the checks are made."""
        assert self.kept is not None
        return self.kept

    @property
    def horizon(self) -> int | None:
        return self.clock.horizon if self.clock else None

    @property
    def unit(self) -> float:
        """The size of a large score."""
        return float(np.abs(self.scores).max()) or abs(self.start_mean) or 1.0


def _pulls(rows: Sample, residuals: FloatArray, weights: FloatArray, decay: float) -> FloatArray:
    """What each row adds to the start value. `weights` are its interest times its occupancy."""
    columns = rows.rho, rows.gamma_next, decay, rows.last, residuals, np.zeros(len(rows))
    return weights * weighted_returns(*columns)[1]
