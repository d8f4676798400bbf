"""Act with a behavior, and give the two probabilities whose quotient is ρ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ..common.arrays import Array, BoolArray, FloatArray
from ..common.errors import WislstdError
from ..common.spaces import Space, bounds
from .base import Policy
from .composite import Evaluation
from .distributions import (
    SAME_ACTION,
)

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
    """Sample the behavior at each row."""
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
        value, kind = evaluate(target).probability(action)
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
