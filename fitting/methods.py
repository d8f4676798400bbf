"""The automatic fit: the one choice among the methods, and the objectives that it answers."""

from dataclasses import replace

from ..common.errors import SolveError
from ..common.settings import Settings
from ..common.threads import one_thread
from .correction import Correction
from .estimate import Estimate, Method, Question
from .feature_choice import FeatureChoice
from .holdout import Holdout, shuffled
from .horizon import Objective, stationary
from .model_based import ModelBased
from .model_free import ModelFree
from .model_prior import Models
from .sample import Sample
from .scaling import Scaler, StateIndex, scaled
from .screening import telling_columns
from .tabular import Tabular
from .target import Target

BASE_GAMMA = 0.99
"""Where values end at a horizon, those with none serve only as a feature. They must exist."""


def fit(
    sample: Sample, target: Target, question: Question, settings: Settings, models: Models
) -> Estimate:
    """A pure function of its arguments, whatever the order of the episodes.

    Of the settings, it reads λ, the emphasis and the seed. `models` only saves time.
    """
    limit, horizon = question.limit, question.horizon
    hidden_end = limit.steps if limit and limit.terminal and not limit.observed else None
    with one_thread():
        if hidden_end is None and (question.gamma < 1 or horizon is None):
            return _fit(sample, target, question, settings, models, None)
        timed = Objective(question.gamma, hidden_end or horizon)
        discounted = question._replace(gamma=min(question.gamma, BASE_GAMMA))
        estimate = _fit(sample, target, discounted, settings, models, timed)
        if hidden_end or _outlasts_horizon(estimate.value):
            return estimate
        return _fit(sample, target, question, settings, models, None)


def _fit(
    sample: Sample,
    target: Target,
    question: Question,
    settings: Settings,
    models: Models,
    timed: Objective | None,
) -> Estimate:
    """`timed` is the objective of the values, if they end at a horizon."""
    (gamma, horizon, limit), seed = question, settings.seed
    sample, scaler = _with_states(stationary(sample, limit, gamma), target, seed)
    data = Holdout(sample, settings.trace_decay, settings.emphasis)
    method: Method
    if isinstance(scaler, StateIndex):
        method = Tabular(data, scaler.features, gamma, seed)
    elif target.policy is not None and sample.action is not None:
        method = ModelBased(data, scaler, target.policy, question, seed, models)
    elif sample.by_kernel:
        raise SolveError("This data has no usable ratios, so its fit needs the target. Give it.")
    else:
        method = ModelFree(data, gamma, seed)

    value = method.without_horizon() if timed is None else method.with_horizon(timed)
    episode_return = None
    if horizon is not None:
        ends = limit.steps if limit and limit.terminal else horizon
        objective = Objective(1.0, min(horizon, ends))
        same = objective == timed or (ends == 1 and limit is not None and limit.terminal)
        episode_return = value if same else method.with_horizon(objective)
    return Estimate(
        scaler=scaler,
        limit=limit,
        base_gamma=gamma,
        value=value,
        episode_return=episode_return,
        horizon=horizon,
        function=value.prior if timed else method.function,
        sharpened=None if timed else method.sharpened,
        description=method.description,
        trials=method.trials,
        spread=method.spread,
        sample=sample,
    )


def _with_states(sample: Sample, target: Target, seed: int) -> tuple[Sample, Scaler | StateIndex]:
    """Shuffled, with the numbers of tabular states, or else the telling columns, standardized."""
    sample = shuffled(sample, seed)
    choice = FeatureChoice(sample.observation, target, seed)
    if choice.tabular and not sample.by_kernel:
        index = StateIndex(choice.one_per_state(sample.states))
        return scaled(sample, index), index
    del choice  # It would keep the raw observations in memory.
    sample = scaled(sample, scaler := Scaler.fit(sample))
    if len(kept := telling_columns(sample)) == sample.width:
        return sample, scaler
    return replace(sample, states=sample.states.take(kept, axis=1)), replace(scaler, kept=kept)


def _outlasts_horizon(value: Correction) -> bool:
    """Whether most of the target's episodes are still going near the horizon.

    Such a target has no undiscounted value beyond it.
    """
    assert value.clock is not None
    late = value.workings.rows.step >= (first := value.clock.horizon * 3 // 4)
    return bool(value.workings.time_spent @ late > (value.clock.horizon - first) / 2)
