"""From the user's settings and a sample to the one linear fit that every row then goes through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.errors import SolveError
from ..common.settings import Settings
from ..features import FeatureMap
from .estimate import Tuned
from .sample import Steps
from .stages import PLAIN_SAMPLE_SHARE, Fit, Stage, best_constant
from .value_function import ValueFunction

RIDGES = tuple(float(f"{digit}e{power}") for power in range(4, -4, -1) for digit in (3, 1))
COMPARED_STATES = 4000


@dataclass(frozen=True, kw_only=True)
class Plan:
    """v = base + φ·θ, where θ is fitted to the TD errors of `base`."""

    base: ValueFunction
    features: FeatureMap
    trace_decay: float
    emphasis: float
    ridge: float
    penalized: bool
    """Whether the ridge is multiplied by the features' own penalty."""

    @classmethod
    def correcting(cls, tuned: Tuned) -> "Plan":
        """The plan by which rows beyond the sample correct its automatic fit."""
        shared = ("features", "trace_decay", "emphasis", "ridge")
        return cls(base=tuned.function, penalized=False, **{n: getattr(tuned, n) for n in shared})

    @classmethod
    def on_features(
        cls, features: FeatureMap, sample: Steps, settings: Settings, tuned: Callable[[], Tuned]
    ) -> "Plan":
        """The plan for one map: the paper's estimator if the ridge is set.

        Otherwise the ridge shrinks toward the best constant, and is the one that brings the
        fit closest to the automatic one.
        """
        trace_decay, emphasis = settings.trace_decay, settings.emphasis or 0.0
        if trace_decay is None:
            trace_decay = sample.largest_trace_decay(PLAIN_SAMPLE_SHARE)
        base, ridge = ValueFunction(), settings.ridge
        if ridge is None:
            base = ValueFunction(best_constant(sample))
            interest = sample.interest(emphasis)
            stage = Stage(
                sample, len(sample), Fit.of(base, sample), features, trace_decay, interest
            )
            ridge = _closest_ridge(stage, tuned().function)
        return cls(
            base=base,
            features=features,
            trace_decay=trace_decay,
            emphasis=emphasis,
            ridge=ridge,
            penalized=settings.ridge is None,
        )

    def config(self) -> dict[str, Any]:
        """JSON values and arrays from which `from_config` rebuilds the plan."""
        parts = {"base": self.base.config(), "features": self.base.describe_map(self.features)}
        return vars(self) | parts

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Plan":
        """The inverse of `config`."""
        base = ValueFunction.from_config(config["base"])
        return cls(**{**config, "base": base, "features": base.find_map(config["features"])})


def _closest_ridge(stage: Stage, reference: ValueFunction) -> float:
    """Lower the ridge until the squared gap, over states and at the start, has clearly turned."""
    sample = stage.sample
    groups = sample.observation, sample.observation[sample.start]
    states, starts = (rows[:: len(rows) // COMPARED_STATES + 1] for rows in groups)
    wanted = reference + stage.base.function * -1.0
    at_states, at_start = wanted(states), wanted(starts).mean()
    gaps: dict[float, float] = {}
    for ridge in RIDGES:
        try:
            fitted = stage.correction(ridge)
        except SolveError:
            if gaps:
                break
            raise
        gap = np.mean((fitted(states) - at_states) ** 2) + (fitted(starts).mean() - at_start) ** 2
        gaps[ridge] = float(gap)
        if gap > 1.5 * min(gaps.values()):
            break
    return min(gaps, key=gaps.__getitem__)
