"""Gathering what a learner found into a `Result`."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from ..assessment.verdict import MIN_ROWS, assess
from ..common.errors import SolveError
from ..fitting.learner import Learner
from ..fitting.running import Outcome
from ..fitting.value_function import ValueFunction
from ..reporting import Result
from ..truth import Truth

CHOSEN = ("trace_decay", "ridge", "emphasis")


def report(learner: Learner, origin: Mapping[str, Any], truth: Truth | None) -> Result:
    """The truth goes only into the scores: `assess` never sees it."""
    try:
        assessment, plan, tally = assess(learner), learner.plan(), learner.tally
    except SolveError as error:
        if learner.rows < MIN_ROWS:
            raise SolveError(f"Too few steps to fit ({learner.rows}). Collect more.") from error
        raise
    if not np.isfinite([assessment.start_value, *assessment.interval]).all():
        raise SolveError("The estimate overflowed. Scale the rewards down, and check the ratios.")
    tuned, given = learner.tuned(), asdict(learner.settings)
    chosen = {name: getattr(plan, name) for name in CHOSEN}
    if not learner.automatic:
        chosen["feature_description"] = str(plan.features)
    else:
        chosen |= {"feature_description": tuned.description, "ridge": tuned.finest_ridge}
    automatic = [name for name in CHOSEN if given[name] is None]
    automatic += ["features"] * (given["features"] == "auto" and learner.features is None)
    evidence = {name: fact for name, fact in vars(tuned.evidence).items() if name != "condition"}
    diagnostics = {
        "episodes": tally.starts.seen,
        "mean_ratio": tally.mean_ratio()[0],
        "largest_ratio": tally.largest_ratio,
        "effective_sample_size": learner.effective_sample_size(),
        "condition": condition(learner),
        "clipped_share": float(plan.features.clipped(tally.witnesses().observation).mean()),
        "fit_margin": assessment.fit_margin,
        "evidence": evidence,
    }
    result = Result(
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
            "estimator": list(learner.settings.estimator),
            "steps": learner.rows,
            "automatic": automatic,
            "version": version("wislstd"),
        },
        diagnostics=diagnostics,
        trials=[asdict(trial) for trial in tuned.trials] if learner.automatic else [],
        baselines={name: _scored(one, learner, truth) for name, one in learner.baselines().items()},
    )
    return Result(**_plain(vars(result)))


def condition(learner: Learner) -> float | None:
    """To three digits: it is an estimate, whose last bits vary from one solve to the next."""
    estimate = learner.condition()
    return estimate and float(f"{estimate:.3g}")


def _plain(value: Any) -> Any:
    """As strict JSON can hold it: Python's own numbers, and None for one that overflowed."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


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
