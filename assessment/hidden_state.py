"""Whether the past predicts what the observation does not.

If the observation is the whole state, features of an episode's past cannot move the start value
by more than noise. So the correction is solved again with them (a Hausman test).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..common.arrays import ActiveFeatures, Array, FloatArray
from ..common.errors import SolveError
from ..estimators.scan import forward_scan
from ..fitting.correction import Correction, Gap, solve
from ..fitting.sample import Sample

MEMORIES = (0.0, 0.9, 0.98)
"""The decay rates of running means of rewards, residuals and agreement with the target."""
AGES = (3, 20, 150)
"""The time scales of functions of the step number."""


@dataclass(frozen=True)
class _WithPast:
    """Binary features of the first columns, and then the other columns as they are."""

    features: Any
    width: int
    n_features: int
    binary = True

    def __call__(self, rows: Array) -> ActiveFeatures:
        phi = self.features(rows[:, : self.width])
        return ActiveFeatures(phi.indices, phi.n_binary, rows[:, self.width :].astype(np.float64))


def history_gap(correction: Correction, sample: Sample) -> Gap:
    """How far the past moves the estimate. `sample` has the true step numbers."""
    workings = correction.workings
    rows, chosen = workings.rows, workings.chosen
    signals = np.column_stack([sample.reward, workings.residuals, np.minimum(sample.rho, 1)])
    signals -= signals.mean(axis=0)
    signals = np.clip(signals / np.maximum(signals.std(axis=0), 1e-300), -3, 3)
    going_on, step = 1.0 * ~sample.last, np.where(sample.step < 0, 1e9, sample.step)[:, None]
    after = np.hstack([forward_scan(rate * going_on, (1 - rate) * signals) for rate in MEMORIES])
    before = np.roll(after * going_on[:, None], 1, axis=0)

    def widened(states: Array, past: FloatArray, step: Array) -> Array:
        return np.hstack([states, past, 1 - np.exp(-step / AGES)], dtype=np.float32)

    timed = replace(
        rows,
        observation=widened(rows.observation, before, step),
        next_observation=widened(rows.next_observation, after, step + 1),
    )
    extra = timed.width - rows.width
    features: Any = _WithPast(
        correction.features, rows.width, correction.features.n_features + extra
    )
    starts, decays = np.pad(workings.starts, [(0, 0), (0, extra)]), [chosen.trace_decay]
    try:
        (other,) = solve(
            timed, starts, workings.residuals, workings.interest, features, decays, correction.ridge
        )
    except SolveError:
        return Gap(0.0, 0.0)
    return Gap.between(other, chosen)
