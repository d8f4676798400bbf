"""Gathering what a learner found into a `Result`."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from ..assessment.verdict import MIN_ROWS, assess
from ..common.arrays import Array
from ..common.errors import SolveError
from ..estimators import effective_sample_size
from ..fitting.running import Outcome
from ..fitting.sample import thinned
from ..fitting.value_function import ValueFunction
from ..reporting import Result
from ..truth import Truth
from .learner import Learner

CHOSEN = ("trace_decay", "ridge", "emphasis")


def report(learner: Learner, origin: Mapping[str, Any], truth: Truth | None) -> Result:
    """The truth goes only into the scores: `assess` never sees it."""
    statistics, given = learner.statistics, asdict(learner.settings)
    try:
        function, estimate = learner.function(), learner.estimate()
    except SolveError as error:
        if learner.rows < MIN_ROWS:
            raise SolveError(f"Too few steps to fit ({learner.rows}). Collect more.") from error
        raise
    automatic = not (learner.plain or learner.stored)
    assessment = assess(estimate, function, statistics, learner.settings.gamma, automatic)
    if not np.isfinite([assessment.start_value, *assessment.interval]).all():
        raise SolveError("The estimate overflowed. Scale the rewards down, and check the ratios.")
    features, condition = estimate.features, estimate.evidence.condition
    chosen = {name: getattr(estimate, name) for name in CHOSEN}
    chosen |= {"feature_description": estimate.description, "ridge": estimate.finest_ridge}
    if learner.plain:
        running = learner.running
        features, main = running.features or features, running.variants[0]
        chosen = {
            "trace_decay": main.trace_decay,
            "ridge": main.ridge,
            "emphasis": running.emphasis,
        }
        chosen["feature_description"], condition = str(features), running.condition
    unset = [name for name in CHOSEN if given[name] is None]
    unset += ["features"] * (given["features"] == "auto" and learner.features is None)
    evidence = {name: fact for name, fact in vars(estimate.evidence).items() if name != "condition"}
    sample = learner.sample
    size = effective_sample_size(sample.weights(chosen["trace_decay"]))
    diagnostics = {
        "episodes": statistics.starts.seen,
        "mean_ratio": statistics.mean_ratio()[0],
        "largest_ratio": statistics.largest_ratio,
        "effective_sample_size": size * learner.rows / len(sample),
        # An estimate, whose last bits vary from one solve to the next.
        "condition": condition and float(f"{condition:.3g}"),
        "clipped_share": float(features.clipped(thinned(sample.observation, 20_000)).mean()),
        "fit_margin": assessment.fit_margin,
        "evidence": evidence,
    }
    result = Result(
        start_value=assessment.start_value,
        interval=assessment.interval,
        verdict="unreliable" if assessment.reasons else "reliable",
        reasons=assessment.reasons,
        truth=truth.summary() if truth else None,
        value_error=truth.value_error(function(truth.observations)) if truth else None,
        settings={
            **origin,
            **given,
            **chosen,
            "estimator": list(learner.settings.estimator),
            "steps": learner.rows,
            "automatic": unset,
            "version": version("wislstd"),
        },
        diagnostics=diagnostics,
        trials=[] if learner.plain else [asdict(trial) for trial in estimate.trials],
        baselines={
            name: scores(one, statistics.start_states, truth)._asdict()
            for name, one in learner.baselines().items()
        },
    )
    return Result(**_plain(vars(result)))


def _plain(value: Any) -> Any:
    """As strict JSON can hold it: Python's own numbers, and None for one that overflowed."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Scores(NamedTuple):
    start_value: float | None = None
    value_error: float | None = None
    failure: str | None = None


@np.errstate(all="ignore")
def scores(outcome: Outcome, starts: Array, truth: Truth | None) -> Scores:
    """What an estimator's outcome says about the start states, and how far it is from the truth."""
    if isinstance(outcome, SolveError):
        return Scores(failure=str(outcome))
    if not isinstance(outcome, ValueFunction):
        return Scores(outcome)
    error = truth.value_error(outcome(truth.observations)) if truth else None
    start = float(outcome(starts).mean())
    finite = math.isfinite(start * start + (error or 0))
    return Scores(start, error) if finite else Scores(failure="Values overflowed.")
