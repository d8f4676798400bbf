"""The interval and the verdict: a pure function of an estimate and the evidence on it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..fitting.correction import Correction
from ..fitting.statistics import Statistics
from .evidence import Evidence
from .interval import Noise

TOLERATED = 0.1
"""A reliable estimate is off by less than this share of its scale."""
# These two, and the interval's STRETCH, were set on the accuracy benchmark.
MAX_OUTSIDE = 0.3
WIDENING = 2.0
"""Of an unreliable interval's allowances for bias and for a long tail, which are poorly known."""

MIN_EPISODES, MIN_ROWS = 5, 200
ROUNDING = 1e-4


@dataclass(frozen=True, kw_only=True)
class Case:
    """An estimate, with all that bears on it."""

    value: float
    """The automatic fit's."""
    given: float | None = None
    """That of the user's own settings, which is then the one to judge."""
    correction: Correction
    evidence: Evidence
    statistics: Statistics
    spread: float
    bounds: tuple[float, float]
    """What the rewards allow."""
    from_log: bool
    ratios_logged: bool
    doubts: Sequence[str] = ()


@dataclass(frozen=True)
class Assessment:
    """There are no reasons if the estimate is reliable."""

    estimate: float
    interval: tuple[float, float]
    reasons: list[str]
    noise: Noise
    bias: float
    """The part of the interval's half-width that more episodes of the same kind would leave.
    It has no bound if the data cannot give an answer."""
    bounded_by_rewards: bool
    """Whether the interval leans on the range of the rewards that were seen."""


class Finding(NamedTuple):
    """A reason not to rely on an estimate, whatever its noise."""

    reason: str
    blind: float
    """The share of the value that the data then says nothing about."""


def assess(case: Case) -> Assessment:
    """Judge one number."""
    evidence, noise, value = case.evidence, Noise.of(case.correction), case.value
    estimate = value if case.given is None else case.given
    scale, stray = max(abs(value), case.spread), abs(estimate - value)
    findings = [finding for check in CHECKS if (finding := check(case))]
    findings += [Finding(doubt, 0.0) for doubt in case.doubts]
    bias = max(evidence.disagreement, evidence.hidden_state) + evidence.outside_cost
    bias += ROUNDING * scale

    def reach(blind: float) -> tuple[float, float]:
        low, high = evidence.plausible if any(case.statistics.rewards) else case.bounds
        return blind * max(value - low, 0), blind * max(high - value, 0)

    # Where the data is silent, the fit may lie at one end of the span and the truth at the other.
    at_stake = evidence.unseen_share * sum(reach(1))
    unseen = [min(side, at_stake, evidence.unseen_cost or side) for side in reach(1)]
    margins = np.array(noise.margins(0.95))
    reasons = [finding.reason for finding in findings]
    if not reasons and (bound := max(margins) + bias + max(unseen) + stray) > TOLERATED * scale:
        causes = _causes(case, noise, max(margins), max(unseen), stray)
        reasons = [f"It may be off by {bound:.3g}, because {max(causes, key=causes.__getitem__)}."]
    blind = reach(min(max((finding.blind for finding in findings), default=0), 1))
    allowances = bias + np.maximum(unseen, blind)
    if reasons:
        # A skewed sample may have missed the far end of its long tail altogether.
        lean = np.maximum([-noise.skew, noise.skew], 0)
        margins = np.array(noise.margins(0.99))
        allowances = WIDENING * (allowances + lean * margins)
        allowances = np.maximum(allowances, [-evidence.rival, evidence.rival])
    below, above = allowances + margins
    low, high = max(value - below, case.bounds[0]), min(value + above, case.bounds[1])
    return Assessment(
        estimate,
        (float(min(low, estimate)), float(max(high, estimate))),
        reasons,
        noise,
        math.inf if findings else float(allowances.max()) + stray,
        max(*unseen, *blind) > ROUNDING * scale,
    )


def _causes(case: Case, noise: Noise, sure: float, unseen: float, stray: float) -> dict[str, float]:
    """Each source of error in words, with its size."""
    closer = "Log a behavior closer to the target" if case.from_log else "Lower epsilon"
    luck = "returns vary too much for this many episodes. Collect more"
    if noise.freedom < 10:
        luck = "a few episodes carry the estimate, as rare large rewards make them do. Collect more"
    return {
        luck: sure,
        f"ways of fitting this data that should agree do not. {closer}, or collect more": (
            case.evidence.disagreement
        ),
        f"the target would spend {case.evidence.outside_share:.0%} of its time outside the data, "
        f"where the model may err. {closer}": case.evidence.outside_cost,
        "an episode's past predicts the fit's errors. If the observation hides part of the state, "
        "add that to it, such as the step number or recent rewards. If not, collect more": (
            case.evidence.hidden_state
        ),
        f"the target has up to a {case.evidence.unseen_share:.1%} chance of reaching states where "
        "the data never takes its action. Collect data that tries that action there": unseen,
        f"these features and settings give {case.given or 0:.4g} where the automatic fit gives "
        f"{case.value:.4g}. Try richer features, another ridge or a larger λ": stray,
    }


def wrong_ratios(statistics: Statistics, from_log: bool) -> Finding | None:
    """Importance ratios average 1."""
    mean, error = statistics.mean_ratio()
    if abs(mean - 1) <= max(0.02, 4 * error):
        return None
    cause = "the behavior takes some of the target's actions too seldom, or never. Raise epsilon"
    if from_log:
        cause = "the logged probabilities are wrong" + (
            ", or the behavior never takes some of the target's actions" * (mean < 1)
        )
        cause += ". --estimate-behavior disregards them"
    return Finding(
        f"The importance ratios average {mean:.3g} instead of 1: {cause}.", abs(mean - 1)
    )


def _wrong_probabilities(case: Case) -> Finding | None:
    if not case.ratios_logged:
        return None
    if (found := wrong_ratios(case.statistics, case.from_log)) or not case.evidence.miscalibration:
        return found
    return Finding(
        "Some actions occur far more often than their behavior_prob says, so that column is not "
        "the behavior's probability of the logged action. Correct it, or pass --estimate-behavior.",
        case.evidence.miscalibration,
    )


def _too_little(case: Case) -> Finding | None:
    size, episodes = case.statistics.effective_steps(), case.statistics.episodes
    if size < MIN_ROWS:
        return Finding(f"The data is worth only {size:.0f} steps of the target. Collect more.", 1.0)
    if episodes < MIN_EPISODES:
        return Finding(
            f"The data shows only {episodes} start states. Collect more episodes.", 1 / episodes
        )
    return None


def _no_reward(case: Case) -> Finding | None:
    """An event that n trials never showed may yet have a chance of 3 / n."""
    if not (largest := max(map(abs, case.statistics.rewards))):
        return Finding(
            "Every reward in the data is 0, so the interval supposes rewards of size 1. Collect "
            "more, with a behavior that reaches a reward.",
            1.0,
        )
    if max(abs(case.value), case.spread) > 1e-9 * largest:
        return None
    return Finding(
        "The target's own actions never lead to a reward in the data, so a rare one cannot be "
        "ruled out. If one is possible, collect more, with a behavior closer to the target.",
        3 * case.evidence.heaviest_row,
    )


def _leaves_the_data(case: Case) -> Finding | None:
    if (share := case.evidence.outside_share) <= MAX_OUTSIDE:
        return None
    where = "at the edge of the data, heading for states that it never shows"
    if case.evidence.by_model:
        width = case.statistics.start_states.shape[1]
        names = [
            f"observation[{c}]" if c < width else "the action"
            for c in case.evidence.outside_columns
        ]
        where = (
            f"outside the data, mostly in {' and '.join(names)}" if names else "outside the data"
        )
    advice = "Collect data with a behavior closer to the target"
    return Finding(f"The target would spend {share:.0%} of its time {where}. {advice}.", share)


CHECKS: list[Callable[[Case], Finding | None]] = [
    _wrong_probabilities,
    _too_little,
    _no_reward,
    _leaves_the_data,
]
