"""What a sample says about the error of an estimate that was fitted to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.seeds import generator
from ..common.threads import one_thread
from ..estimators.scan import scan
from ..fitting.correction import RIVAL, Correction, Gap, Visits, Workings
from ..fitting.estimate import Estimate
from ..fitting.sample import Sample
from ..fitting.scaling import Scaler
from ..policies import Policy
from . import coverage
from .calibration import miscalibration
from .hidden_state import hidden_bias
from .untried import never_taken, unseen_moves


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """About one objective. All of it comes from the behavior's data."""

    disagreement: float
    """The most that other ways of fitting differ from the estimate, beyond their noise."""
    rival: float
    """The estimate of the method that was not chosen, minus this one."""
    hidden_state: float
    """How far a fit that also sees the episode's past may differ."""
    outside_share: float
    outside_columns: list[int]
    by_model: bool
    """Whether that share is of imagined time, and not of time at the edge of the data."""
    unseen_share: float
    """The discounted chance of reaching a state in which the target's action never occurs."""
    unseen_cost: float | None
    """What those moves add, with any logged reward, and a model that errs as on other actions."""
    miscalibration: float
    """How far the logged actions are from what their probabilities predict, as a share."""
    plausible: list[float]
    """The values that the data's own returns span."""
    imagined: Array | None
    """Raw observations that the target visits in the model."""
    heaviest_row: float = 1.0
    """The most that one row's reward counts in the estimate."""
    outside_cost: float = 0.0
    """What imagined steps outside the data add, if the model errs on them as much as inside."""

    def summary(self) -> dict[str, Any]:
        """As JSON."""
        return {name: fact for name, fact in vars(self).items() if name != "imagined"}


def examine(estimate: Estimate, raw: Sample, target: Policy | None, seed: int) -> list[Evidence]:
    """The evidence on the start value, and on the episode return if there is one.

    `raw` is the sample before it was shuffled and scaled.
    """
    sample, rng = estimate.sample, generator(seed, "evidence")
    assert sample is not None
    scaler = estimate.scaler if isinstance(estimate.scaler, Scaler) else None
    named = [*scaler.columns.tolist(), raw.width] if scaler else []

    def one(correction: Correction, hides: bool) -> Evidence:
        workings = correction.workings
        visits, away = workings.visits, coverage.Outside(0.0, [])
        if workings.missing is not None:
            unseen = float(workings.time_spent @ workings.missing)
        else:
            unseen = unseen_moves(missing, workings, sample)
            away = (
                coverage.outside(visits, sample)
                if visits
                else coverage.at_edge(workings, sample, rng)
            )
        return Evidence(
            disagreement=max((gap.excess for gap in workings.gaps.values()), default=0.0),
            rival=workings.gaps.get(RIVAL, Gap(0.0, 0.0)).size,
            hidden_state=0.0 if sample.last.all() else hidden_bias(correction, sample, hides),
            outside_share=away.share,
            outside_columns=[named[column] for column in away.columns],
            by_model=visits is not None,
            unseen_share=float(np.clip(unseen, 0, 1)),
            unseen_cost=max(unseen, 0) * _surprise(workings, visits, missing) if visits else None,
            miscalibration=off,
            plausible=_plausible(correction),
            imagined=scaler.rows(visits.states) if scaler and visits else None,
            outside_cost=away.excess * workings.accumulated_error if visits else 0.0,
            heaviest_row=float(workings.time_spent.max()),
        )

    with one_thread():
        missing = never_taken(sample) if scaler else np.zeros(0)
        off = miscalibration(raw, target, generator(seed, "calibration"))
        first = one(estimate.value, hides=False)
        # The episode return's clock can soak up the signs of hidden state, but not its bias.
        return [
            first if correction is estimate.value else one(correction, first.hidden_state > 0)
            for correction in estimate.corrections
        ]


def _surprise(workings: Workings, visits: Visits, missing: FloatArray) -> float:
    """The range of one kind of step's rewards, plus the model's mean error in those states."""
    rows = workings.rows
    kinds = rows.reward[rows.terminated], rows.reward[~rows.terminated]
    error = np.average(np.abs(workings.residuals), weights=missing + 1e-300)
    span = max(np.ptp(rewards) for rewards in kinds if len(rewards))
    return float(visits.reward_sway * span + error)


def _plausible(correction: Correction) -> list[float]:
    """From the behavior's returns, the prior's values, one last reward and no end at all."""
    rows, clock = correction.workings.rows, correction.clock
    returns = np.quantile(scan(rows.gamma_next * ~rows.last, rows.reward), [0.001, 0.999])
    gamma = float(rows.gamma_next.max())
    steps = min(1 / max(1 - gamma, 1e-12), clock.horizon if clock else np.inf)
    lasting = rows.reward[~rows.terminated].mean() * steps if gamma > 0 and steps < 1e12 else 0.0
    single = [0.0, lasting, rows.reward.min(), rows.reward.max()]
    values = np.concatenate([returns, correction.prior(correction.states), single])
    return [float(values.min()), float(values.max())]
