"""Gathering what a learner found into a `Result`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ..reporting import Result
from ..truth import Truth
from .learner import Learner
from .stream import Outcome
from .value_function import ValueFunction
from .verdict import assess

CHOSEN = ("trace_decay", "ridge", "emphasis")


def report(learner: Learner, origin: Mapping[str, Any], truth: Truth | None) -> Result:
    """The truth goes only into the scores: `assess` never sees it."""
    assessment, plan, tally = assess(learner), learner.plan(), learner.tally
    tuned, given = learner.tuned(), asdict(learner.settings)
    chosen = {name: getattr(plan, name) for name in CHOSEN}
    if not learner.automatic:
        chosen["feature_description"] = str(plan.features)
    else:
        chosen |= {"feature_description": tuned.description, "ridge": tuned.finest_ridge}
    automatic = [name for name in CHOSEN if given[name] is None]
    automatic += ["features"] * (given["features"] == "auto" and learner.features is None)
    evidence = tuned.evidence
    diagnostics = {
        "episodes": tally.starts.seen,
        "mean_ratio": tally.mean_ratio()[0],
        "largest_ratio": tally.largest_ratio,
        "effective_sample_size": learner.effective_sample_size(),
        "condition": learner.condition(),
        "clipped_share": float(plan.features.clipped(tally.witnesses().observation).mean()),
        "fit_margin": assessment.fit_margin,
        "evidence": asdict(evidence),
    }
    return Result(
        start_value=assessment.start_value,
        interval=assessment.interval,
        verdict="unreliable" if assessment.reasons else "reliable",
        reasons=assessment.reasons,
        truth=truth.summary() if truth else None,
        value_error=truth.value_error(learner.values(truth.observations)) if truth else None,
        settings={
            **origin,
            **given,
            **chosen,
            "steps": learner.rows,
            "automatic": automatic,
        },
        diagnostics=diagnostics,
        trials=[asdict(trial) for trial in tuned.trials] if learner.automatic else [],
        baselines={name: _scored(one, learner, truth) for name, one in learner.baselines().items()},
    )


def _scored(outcome: Outcome, learner: Learner, truth: Truth | None) -> dict[str, Any]:
    scores: dict[str, Any] = {"start_value": None, "value_error": None, "failure": None}
    if isinstance(outcome, ValueFunction):
        scores["start_value"] = float(outcome(learner.tally.start_states).mean())
        scores["value_error"] = truth and truth.value_error(outcome(truth.observations))
    elif isinstance(outcome, float):
        scores["start_value"] = outcome
    else:
        scores["failure"] = str(outcome)
    return scores
