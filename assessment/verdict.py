"""The interval and the verdict. Nothing here reads ground truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from scipy.special import stdtrit

from ..common.arrays import FloatArray
from ..fitting.estimate import Estimate
from ..fitting.evidence import root_mean_square
from ..fitting.sample import SAMPLE_ROWS
from ..fitting.statistics import Statistics
from ..fitting.value_function import ValueFunction

Z95, Z99 = 1.96, 2.58
TOLERATED = 0.1
"""A reliable estimate is off by less than this share of the values' scale."""
MAX_EDGE_SHARE = 0.22
MAX_OUTLIVES = 3.0
MAX_RATIO_GAP = 0.02
MAX_DRIFT = 2.0
MAX_NEW_STATES = 0.01
MIN_EPISODES = 5
MIN_ROWS = 200


@dataclass(frozen=True)
class Assessment:
    """There are no reasons if the estimate is reliable."""

    start_value: float
    interval: tuple[float, float]
    fit_margin: float
    """The half-width that is left if the start states were known exactly."""
    reasons: list[str]


def assess(
    fitted: Estimate, function: ValueFunction, statistics: Statistics, gamma: float, automatic: bool
) -> Assessment:
    """Judge the start value of `function`, by the automatic fit of the sample."""
    evidence, (lowest, highest) = fitted.evidence, statistics.value_bounds(gamma)
    at_starts = function(statistics.start_states)
    estimate = float(at_starts.mean())
    scale = max(abs(estimate), evidence.value_spread)

    # The evidence is about the automatic fit of the sample, which other settings are held to.
    reference = min(max(float(fitted.function(statistics.start_states).mean()), lowest), highest)
    gap, sampling = abs(estimate - reference), evidence.sampling_error
    approximation, stray = evidence.approximation_error, gap
    if automatic:
        sampling *= math.sqrt(evidence.rows / statistics.rows)
        approximation = math.hypot(approximation, gap if evidence.approximation_error else 0.0)
        reference, stray = estimate, 0.0
    unseen = evidence.unseen_share * (highest - lowest)
    fit_error, start_error = math.hypot(sampling, approximation), standard_error(at_starts)
    # Student's t, since errors are estimated from the episodes.
    quantile = float(stdtrit(max(statistics.starts.seen - 1, MIN_EPISODES), 0.975))
    margin = quantile * math.hypot(fit_error, start_error) + unseen
    low, high = min(reference, estimate) - margin, max(reference, estimate) + margin

    noise, roughness = Z99 * math.hypot(sampling, start_error), Z95 * approximation
    if reasons := list(_faults(fitted, statistics)):
        low, high = lowest, highest
    elif max(noise, roughness) + unseen + stray > TOLERATED * scale:
        causes = {
            "the settings given put it far from the automatic fit. Leave them unset": stray,
            "the target reaches states where the data never takes its action. Collect more, "
            "or explore less so that the behavior gets there": unseen,
            "the data is too little for how much returns vary. Collect more": noise,
            "the values are too rough for this data. Explore less, or collect more": roughness,
        }
        cause = max(causes, key=causes.__getitem__)
        reasons = [f"The estimate may be off by {margin + stray:.3g} or more, because {cause}."]
        # Errors that large are themselves poorly known, and past the scale, not at all.
        low, high = (low - margin, high + margin) if margin < scale else (lowest, highest)
    interval = min(max(low, lowest), estimate), max(min(high, highest), estimate)
    return Assessment(estimate, interval, quantile * fit_error + unseen + stray, reasons)


def standard_error(values: FloatArray) -> float:
    """Of the mean."""
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0


def ratio_faults(statistics: Statistics) -> Iterator[str]:
    """The finding that the ratios do not average 1, if they do not."""
    mean_ratio, ratio_error = statistics.mean_ratio()
    if abs(mean_ratio - 1) > max(MAX_RATIO_GAP, 4 * ratio_error):
        yield (
            f"The importance ratios average {mean_ratio:.3g} instead of 1: the probabilities are "
            "wrong, or the behavior does not take all of the target's actions. Check that "
            "behavior_prob and target_prob are those of the logged action."
        )


def _faults(fitted: Estimate, statistics: Statistics) -> Iterator[str]:
    """The findings after which the data limits the value no more than its rewards do."""
    evidence = fitted.evidence
    yield from ratio_faults(statistics)
    if statistics.effective_sample_size() < MIN_ROWS:
        yield (
            f"The data is worth only {statistics.effective_sample_size():.0f} steps of the target. "
            "Collect more, or explore less."
        )
        return
    if statistics.starts.seen < MIN_EPISODES:
        yield (
            f"The data shows only {statistics.starts.seen} start states, too few to average over. "
            "Collect more episodes."
        )
    if not any(statistics.rewards):
        yield (
            "Every reward in the data is 0, so it cannot show what the target might earn, and "
            "the interval supposes rewards of size 1. Collect more, or explore less so that the "
            "behavior reaches a reward."
        )
    if evidence.edge_share > MAX_EDGE_SHARE:
        yield (
            f"The target would spend {evidence.edge_share:.0%} of its time at the edge of the "
            "data, heading for states that the data never shows. Use a behavior closer to the "
            "target, so that it reaches them."
        )
    if evidence.outlives > MAX_OUTLIVES:
        yield (
            f"The estimate has the target last {evidence.outlives:.1f} times as long as the "
            "behavior does, which no episode in the data shows. Explore less."
        )
    if _drifted(fitted, statistics):
        yield (
            f"The rows after the first {SAMPLE_ROWS:,} differ from those, which the features "
            "were chosen for. Put the episodes in random order."
        )


def _drifted(fitted: Estimate, statistics: Statistics) -> bool:
    if len(later := statistics.witnesses(after=SAMPLE_ROWS)) < MIN_ROWS:
        return False
    if str(fitted.features).startswith("one-hot"):
        return bool(fitted.features.clipped(later.observation).mean() > MAX_NEW_STATES)
    errors = later.td_errors(fitted.function(later.states))
    rounding = 1e-3 * max(map(abs, statistics.rewards))
    return root_mean_square(errors, later.rho) > MAX_DRIFT * fitted.evidence.step_error + rounding
