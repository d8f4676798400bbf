"""Whether the past predicts what the observation does not.

If the observation is the whole state, features of an episode's past cannot predict the residuals
(a score test). Where they do, the correction is solved again with them, to see how far it moves.
"""

from dataclasses import replace

import numpy as np

from ..common.arrays import Array
from ..common.errors import SolveError
from ..estimators.scan import forward_scan
from ..fitting.correction import Correction, Gap, solve
from ..fitting.holdout import stage
from ..fitting.sample import Sample

MEMORIES = (0.0, 0.9, 0.98)
"""The decay rates of running means of rewards, residuals, actions and agreement with the target."""
ACTIONS = 3
AGES = (3, 20, 150)
"""The time scales of functions of the step number."""
IMPLAUSIBLE = 4.5
"""Standard errors."""


def hidden_bias(correction: Correction, sample: Sample, known: bool) -> float:
    """How far the past may move the estimate, if it predicts the residuals.

    Where state is `known` to be hidden, it need not predict them. `sample` has the true step
    numbers.
    """
    workings = correction.workings
    rows, chosen = workings.rows, workings.chosen
    signals = np.column_stack(
        [sample.reward, workings.residuals, np.minimum(sample.rho, 1), _actions(sample)]
    )
    signals -= signals.mean(axis=0)
    signals = np.clip(signals / np.maximum(signals.std(axis=0), 1e-300), -3, 3)
    going_on, step = 1.0 * ~sample.last, np.where(sample.step < 0, 1e9, sample.step)[:, None]
    after = np.hstack([forward_scan(rate * going_on, (1 - rate) * signals) for rate in MEMORIES])
    before = np.roll(after * going_on[:, None], 1, axis=0)

    past = np.hstack([before, 1 - np.exp(-step / AGES)])
    # The last reward and residual are left out: they share any error in this state's own value.
    if not (known or _predicts(past[:, 2:], correction)):
        return 0.0
    later, extra = np.hstack([after, 1 - np.exp(-(step + 1) / AGES)]), past.shape[1]
    added = np.vstack([past, later[rows.following >= len(rows)]])
    with_past = replace(rows, states=np.hstack([rows.states, added], dtype=np.float32))
    features, starts = replace(workings.features, dense=extra), workings.start_features
    fitted = workings.residuals, workings.interest, features, [chosen.trace_decay]
    try:
        (other,) = solve(with_past, np.pad(starts, (0, extra)), *fitted, correction.ridge)
    except SolveError:
        return 0.0
    gap = Gap.between(other, chosen)
    # A noisy move may be a near-singular solve, so it counts only as far as errors can add up.
    return min(abs(gap.size) + gap.error, gap.excess + workings.accumulated_error)


def _actions(sample: Sample) -> Array:
    """A few of an action's components, or flags for its most common values."""
    if sample.action is None:
        return np.empty((len(sample), 0))
    actions = sample.action.reshape(len(sample), -1)
    if actions.shape[1] > 1 or actions.dtype.kind == "f":
        return actions[:, :ACTIONS]
    values, counts = np.unique(actions, return_counts=True)
    return np.asarray(actions == values[np.argsort(-counts)[:-1][:ACTIONS]])


def _predicts(past: Array, correction: Correction) -> bool:
    """Whether some column goes with what the state leaves of the residuals, beyond chance."""
    workings = correction.workings
    rows, weights = workings.rows, workings.rows.rho * workings.interest
    # The root tames heavy tails, and unlike clipping, keeps rare endings.
    errors = np.sign(workings.residuals) * np.sqrt(np.abs(workings.residuals))
    one_step = replace(rows, gamma_next=np.zeros(len(rows)))
    by_state = stage(one_step, errors, workings.features, 0, correction.ridge, workings.interest)
    errors -= by_state(rows.observation)
    errors = weights * (errors - np.average(errors, weights=weights))
    centered = past - np.average(past, axis=0, weights=weights)
    variances = errors**2 @ centered**2
    return bool((np.abs(errors @ centered) > IMPLAUSIBLE * np.sqrt(variances)).any())
