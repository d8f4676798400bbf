"""Act with a behavior, and give the two probabilities whose quotient is ρ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ..common.arrays import Array, BoolArray, FloatArray
from ..common.errors import WislstdError
from ..common.spaces import Space, bounds
from .base import Policy, describe
from .composite import Evaluation
from .distributions import (
    SAME_ACTION,
    Categorical,
    Distribution,
    Gaussian,
    Mixture,
    MultiCategorical,
    PointMass,
    Uniform,
)

NEGLIGIBLE = 1e-6
"""The share of a target's probability, in one state, that a behavior may leave uncovered."""
CHUNK = 2048


class Choice(NamedTuple):
    """The behavior's action on each of n rows. ρ = target_probs / behavior_prob."""

    action: Array
    """Shape (n,) for Discrete actions, otherwise (n, components); float64 for a Box."""
    behavior_prob: FloatArray
    """μ(a|s), a mass or a density; finite and above 0."""
    target_probs: FloatArray
    """π(a|s), shape (targets, n): of the same kind as μ, and 0 where π has only a thinner kind."""


def act(
    behavior: Policy,
    targets: Sequence[Policy],
    rows: Array,
    rng: np.random.Generator,
    masks: BoolArray | None = None,
) -> Choice:
    """Sample the behavior at each row, after checking that it covers every target there."""
    evaluate = Evaluation(rows, masks)
    mu = evaluate(behavior)
    action = mu.sample(rng)
    behavior_prob, dimensions = mu.probability(action)
    if len(action) != len(rows):
        raise WislstdError(f"The behavior gave {len(action)} actions for {len(rows)} observations.")
    if not (behavior_prob.min(initial=1) > 0 and behavior_prob.max(initial=1) < np.inf):
        raise WislstdError("The behavior's probability of its own action is 0 or not finite.")
    target_probs = np.empty((len(targets), len(rows)))
    for i, target in enumerate(targets):
        pi = evaluate(target)
        if np.count_nonzero(_uncovered(pi, mu) > NEGLIGIBLE):
            raise coverage_error(behavior, target)
        value, kind = pi.probability(action)
        target_probs[i] = value * (kind == dimensions)
    return Choice(action, behavior_prob, target_probs)


def target_probability(
    target: Policy, rows: Array, actions: Array, masks: BoolArray | None = None
) -> FloatArray:
    """π(a|s) of logged actions, shape (n,).

    For Box actions it is a mass on a deterministic target's own action and on the bounds, and
    otherwise a density in the environment's units.
    """
    actions = _checked(actions, len(rows), target.action_space)
    probs = np.empty(len(rows))
    for start in range(0, len(rows), CHUNK):
        chunk = slice(start, start + CHUNK)
        distribution = target.distribution(rows[chunk], None if masks is None else masks[chunk])
        probs[chunk] = distribution.probability(actions[chunk]).value
    return probs


def coverage_error(behavior: Policy, target: Policy) -> WislstdError:
    """The refusal of a pairing under which ρ would not average 1."""
    reason = "it cannot take an action that the target takes"
    if isinstance(target.action_space, spaces.Box):
        reason += " (a density never hits a given continuous action, or a bound, exactly)"
    return WislstdError(
        f"The behavior ({describe(behavior)}) does not cover the target ({describe(target)}): "
        f"{reason}. Use the default behavior, or a model with an epsilon between 0 and 1."
    )


def _uncovered(pi: Distribution, mu: Distribution) -> FloatArray | float:
    """At most this much of π's probability, on each row, lies where μ has none."""
    if pi is mu:
        return 0.0
    if isinstance(pi, Categorical) and isinstance(mu, Categorical):
        if pi.probs.shape != mu.probs.shape:
            raise WislstdError("The target and the behavior give different numbers of actions.")
        return 0.0 if mu.probs.all() else np.where(mu.probs > 0, 0.0, pi.probs).sum(axis=1)
    if isinstance(mu, Mixture) and pi in mu.components:
        return 0.0
    if isinstance(pi, Mixture):
        missed = [_uncovered(part, mu) for part in pi.components]
        return sum(weight * part for weight, part in zip(pi.weights.tolist(), missed, strict=True))
    if isinstance(mu, Mixture):
        missed = [_uncovered(pi, part) for part in mu.components]
        least: FloatArray = np.min(np.broadcast_arrays(*missed), axis=0)
        return least
    if isinstance(pi, MultiCategorical) and isinstance(mu, MultiCategorical):
        return sum(map(_uncovered, pi.components, mu.components))
    if isinstance(pi, PointMass):
        value, dimensions = mu.probability(pi.actions)
        return np.where((value > 0) & (dimensions == 0), 0.0, 1.0)
    if isinstance(pi, Gaussian) and isinstance(mu, Uniform):
        return pi.mass_on_bounds()
    if isinstance(pi, Gaussian | Uniform) and isinstance(mu, Gaussian | Uniform | PointMass):
        return float(isinstance(mu, PointMass))
    raise WislstdError(
        f"Cannot check that a {type(mu).__name__} covers a {type(pi).__name__}. Policies must "
        "return the distributions of wislstd.policies that suit their action space."
    )


def _checked(actions: Array, n: int, space: Space) -> Array:
    low, high = bounds(space)
    if len(actions) != n or np.size(actions) != n * len(low):
        raise WislstdError(f"Expected {n} actions from {space}, not shape {np.shape(actions)}.")
    actions = np.asarray(actions, np.float64).reshape(n, len(low))
    continuous = isinstance(space, spaces.Box)
    nearest = np.clip(actions if continuous else np.rint(actions), low, high)
    valid = (np.abs(actions - nearest) <= continuous * SAME_ACTION * (high - low)).all(axis=1)
    if not valid.all():
        raise WislstdError(
            f"The action {actions[valid.argmin()].tolist()} is not in the target's action space, "
            f"{space}. Log actions as the environment received them."
        )
    return nearest if continuous else nearest.astype(np.int64)
