"""Gathering what a learner found into a `Result`."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from ..assessment.verdict import MIN_ROWS, Assessment, Case, assess
from ..common.errors import SolveError
from ..estimators import effective_sample_size
from ..fitting.horizon import behavior_return
from ..fitting.sample import thinned
from ..fitting.scaling import Scaler
from ..reporting import Result
from .learner import Learner
from .scoring import Truths, scores

CHOSEN = ("trace_decay", "ridge", "emphasis")
UNLOGGED = "the behavior acted on the logged observation alone"
UNSEEN_REWARDS = "no reward lies beyond those in the data"
UNTRIED = "the model carries over to actions that the data never tries in some states"
UNCHECKED = "the target itself acted, as the equal probabilities say"


def assessments(learner: Learner, from_log: bool) -> list[Assessment]:
    """Of the start value, and of the episode return if it has a horizon. No truth goes in."""
    try:
        function = learner.function() if learner.plain or learner.stored else None
        estimate, statistics = learner.estimate(), learner.statistics
    except SolveError as error:
        if learner.rows < MIN_ROWS:
            raise SolveError(f"Too few steps to fit ({learner.rows}). Collect more.") from error
        if 0 < (worth := learner.statistics.effective_steps()) < MIN_ROWS:
            raise SolveError(
                f"A few importance ratios, of up to {learner.statistics.largest_ratio:.3g}, leave "
                f"the data worth only {worth:.0f} steps of the target, too few to fit. Check the "
                "behavior's probabilities, or use a behavior closer to the target."
            ) from error
        raise
    assert learner.fitted is not None
    starts, found = statistics.start_states, list[Assessment]()
    for correction, evidence in zip(estimate.corrections, learner.fitted[1], strict=True):
        gamma = correction.clock.gamma if correction.clock else learner.settings.gamma
        bounds = statistics.value_bounds(gamma, correction.horizon)
        value = correction.start_values(estimate.scaler(starts)).mean()
        case = Case(
            value=float(np.clip(value, *bounds)),
            given=float(function(starts).mean()) if function and not found else None,
            correction=correction,
            evidence=evidence,
            statistics=statistics,
            spread=estimate.spread if correction is estimate.value else 0.0,
            bounds=bounds,
            from_log=from_log,
            ratios_logged=not learner.sample.estimated,
            doubts=learner.doubts,
        )
        found.append(assess(case))
        if not np.isfinite([value, found[-1].estimate, *found[-1].interval]).all():
            raise SolveError(
                "The estimate overflowed. Scale the rewards down, and check the ratios."
            )
    return found


def report(
    learner: Learner, found: list[Assessment], origin: Mapping[str, Any], truths: Truths
) -> Result:
    """The truth goes only into the scores."""
    value, *returns = found
    estimate, truth, starts = learner.estimate(), truths.values, learner.statistics.start_states
    episode_return = None
    for one in returns:
        known = truths.episode_return
        episode_return = {"estimate": one.estimate, "horizon": estimate.horizon, **_judged(one)}
        episode_return["truth"] = known and known._asdict()
    given, chosen = asdict(learner.settings), _chosen(learner)
    unset = [name for name in CHOSEN if given[name] is None]
    unset += ["features"] * (given["features"] == "auto" and learner.features is None)
    result = Result(
        start_value=value.estimate,
        **_judged(value),
        episode_return=episode_return,
        truth=truth.summary() if truth else None,
        value_error=truth.value_error(learner.function()(truth.observations)) if truth else None,
        settings={
            **origin,
            **given,
            **chosen,
            "behavior_estimated": learner.sample.estimated,
            "estimator": list(learner.settings.estimator),
            "steps": learner.rows,
            "automatic": unset,
            "version": version("wislstd"),
        },
        diagnostics=_diagnostics(learner, found, chosen["trace_decay"]),
        trials=[] if learner.plain else [trial._asdict() for trial in estimate.trials],
        baselines={
            n: scores(one, starts, truth)._asdict() for n, one in learner.baselines().items()
        },
    )
    return Result(**_plain(vars(result)))


def _judged(one: Assessment) -> dict[str, Any]:
    verdict = "unreliable" if one.reasons else "reliable"
    return {"interval": one.interval, "verdict": verdict, "reasons": one.reasons}


def _chosen(learner: Learner) -> dict[str, Any]:
    estimate, running = learner.estimate(), learner.running
    if not learner.plain:
        chosen = {name: getattr(estimate.value, name) for name in CHOSEN}
        return chosen | {"feature_description": estimate.description}
    values = running.variants[0].trace_decay, running.variants[0].ridge, running.emphasis
    return dict(zip(CHOSEN, values, strict=True)) | {"feature_description": str(running.features)}


def _diagnostics(learner: Learner, found: list[Assessment], trace_decay: float) -> dict[str, Any]:
    assert learner.fitted is not None
    (estimate, evidence), statistics, sample = learner.fitted, learner.statistics, learner.sample
    features, condition = estimate.value.features, estimate.value.estimator.condition
    states = thinned(sample.observation, 20_000)
    if learner.plain:
        features, condition = learner.running.features or features, learner.running.condition
    else:
        states = estimate.value.at_start(estimate.scaler(states))
    scaler = None if learner.plain else estimate.scaler
    size = effective_sample_size(sample.weights(trace_decay))
    bounded = any(one.bounded_by_rewards for one in found)
    untried = bounded and any(one.unseen_cost for one in evidence)
    leans = {UNLOGGED: sample.estimated, UNSEEN_REWARDS: bounded, UNTRIED: untried}
    continuous = sample.action is not None and sample.discrete_actions is None
    leans[UNCHECKED] = continuous and bool((sample.rho == 1).all())
    return {
        "episodes": statistics.episodes,
        "mean_ratio": statistics.mean_ratio()[0],
        "largest_ratio": statistics.largest_ratio,
        "effective_steps": statistics.effective_steps(),
        "effective_sample_size": size * learner.rows / len(sample),
        # An estimate, whose last bits vary from one solve to the next.
        "condition": condition and float(f"{condition:.3g}"),
        "clipped_share": float(features.clipped(states).mean()),
        "fit_margin": np.ptp(found[0].interval) / 2,
        "evidence": evidence[0].summary(),
        "return_evidence": evidence[1].summary() if evidence[1:] else None,
        "columns_used": scaler.columns.tolist() if isinstance(scaler, Scaler) else None,
        "values_end_at": estimate.values_end_at,
        "behavior_return": estimate.horizon and behavior_return(sample, estimate.horizon),
        "assumptions": [assumption for assumption, needed in leans.items() if needed],
    }


def _plain(value: Any) -> Any:
    """As strict JSON can hold it: Python's own numbers, and None for one that overflowed."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
