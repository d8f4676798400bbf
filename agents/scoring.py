"""Ground truth for an agent. It only ever scores the estimate."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import Array
from ..common.errors import SolveError
from ..common.parallel import Workers
from ..common.settings import Settings
from ..fitting.running import Outcome
from ..truth import EndlessError, ReturnTruth, Truth, is_slow, measure_return, measure_truth
from .problem import Problem


class Scores(NamedTuple):
    start_value: float | None = None
    value_error: float | None = None
    failure: str | None = None


@np.errstate(all="ignore")
def scores(outcome: Outcome, starts: Array, truth: Truth | None) -> Scores:
    """What an estimator's outcome says about the start states, and how far it is from the truth."""
    if isinstance(outcome, SolveError):
        return Scores(failure=str(outcome))
    if not callable(outcome):
        return Scores(outcome)
    error = truth.value_error(outcome(truth.observations)) if truth else None
    start = float(outcome(starts).mean())
    finite = math.isfinite(start * start + (error or 0))
    return Scores(start, error) if finite else Scores(failure="Values overflowed.")


@dataclass
class Truths:
    """The true values and episode return, each measured once it is known what the estimate means.

    Attributes:
        sizes: The arguments of `measure_truth`, or None if no truth is wanted.
        for_curves: The values, or for a slow environment, a rough first look at them.
    """

    sizes: dict[str, Any] | None
    values: Truth | None = None
    episode_return: ReturnTruth | None = None
    for_curves: Truth | None = None
    _begun: bool = False
    _measured: tuple[int | None, int | None] | None = None

    def begin(self, problem: Problem, settings: Settings, workers: Workers) -> None:
        """Measure what the curves need."""
        if self.sizes is not None and not self._begun and self._measured is None:
            self._begun, rough = True, is_slow(*problem.live()[:2])
            try:
                self.for_curves = self._measure(problem, settings, workers, None, rough=rough)
            except EndlessError:
                return
            if not rough:
                self.values, self._measured = self.for_curves, (None, None)

    def complete(
        self,
        problem: Problem,
        settings: Settings,
        workers: Workers,
        cut_at: int | None,
        horizon: int | None,
    ) -> None:
        """Measure values that end after any `cut_at` steps, and the return within `horizon`."""
        if self.sizes is None or self._measured == (cut_at, horizon):
            return
        if self._measured is None or self._measured[0] != cut_at:
            try:
                self.values = self.for_curves = self._measure(problem, settings, workers, cut_at)
            except EndlessError as error:
                if horizon is None:
                    raise
                self.values = self.for_curves = None
                problem.note(f"The start value has no truth. {error}")
        shared = {
            name: self.sizes[name] for name in self.sizes.keys() & {"n_starts", "cache", "exact"}
        }
        source, target, _ = problem.live()
        self.episode_return = (
            None
            if horizon is None
            else measure_return(source, target, horizon, settings.seed, workers=workers, **shared)
        )
        self._measured = cut_at, horizon

    def _measure(
        self,
        problem: Problem,
        settings: Settings,
        workers: Workers,
        cut_at: int | None,
        **more: Any,
    ) -> Truth:
        source, target, behavior = problem.live()
        source = source if cut_at is None else source.ending_at(cut_at)
        sizes = (self.sizes or {}) | more
        return measure_truth(
            source, target, behavior, settings.gamma, settings.seed, workers=workers, **sizes
        )
