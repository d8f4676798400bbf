"""Build the behavior for a set of targets."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gymnasium import spaces

from ..common.errors import WislstdError
from .base import Policy, describe, is_deterministic, needs_masks
from .compatibility import require_same_actions, require_same_observations
from .composite import Mixed, Softened, UniformPolicy
from .loading import is_model, load_policy
from .sb3.model import ModelPolicy

DEFAULT_EPSILON = 0.3
DEFAULT_TEMPERATURE = 2.0


def make_behavior(
    targets: Sequence[Policy],
    behavior: Any = None,
    epsilon: float | None = None,
    *,
    trust: bool = False,
) -> Policy:
    """The policy that acts while the targets are evaluated.

    Uniform actions never hit a given continuous action or a bound. So with Box actions, the
    targets take over half the steps of another policy that is mixed with uniform actions, and
    half the steps of a softened deterministic target.

    Args:
        targets: The policies to cover, all on the same spaces.
        behavior: None for the targets in equal shares, "uniform", "soft", "soft:T" for the
            targets at temperature T, or anything that `load_policy` takes.
        epsilon: The share of uniform actions. By default 0.3 for the targets or another SB3
            model, and otherwise 0. With 0, another model samples its actions if it can.
        trust: Allow a behavior's file to run its code.
    """
    if not targets:
        raise WislstdError("A behavior needs at least one target.")
    observation_space, action_space = targets[0].observation_space, targets[0].action_space
    for target in targets[1:]:
        require_same_observations(target.observation_space, observation_space)
        require_same_actions(target.action_space, action_space)
    if epsilon is not None and not 0 <= epsilon <= 1:
        raise WislstdError(f"epsilon must lie in [0, 1], not {epsilon}.")
    continuous = isinstance(action_space, spaces.Box)
    name = behavior if isinstance(behavior, str) else ""

    epsilon = uniform_share(behavior, epsilon)
    groups: list[Sequence[Policy]]
    if behavior is None or name == "uniform":
        groups = [targets]
    elif name.partition(":")[0] == "soft":
        groups = [[_soften(target, _temperature(name)) for target in targets]]
        if continuous and any(map(is_deterministic, targets)):
            groups.append(targets)
    else:
        other = load_policy(
            behavior,
            stochastic=epsilon == 0,
            observation_space=observation_space,
            action_space=action_space,
            trust=trust,
        )
        groups = [[other], targets] if continuous and epsilon else [[other]]

    uniform = UniformPolicy(observation_space, action_space, all(map(needs_masks, targets)))
    shares = [(one, (1 - epsilon) / len(groups) / len(group)) for group in groups for one in group]
    parts, weights = zip(*[pair for pair in [*shares, (uniform, epsilon)] if pair[1]], strict=True)
    return parts[0] if len(parts) == 1 else Mixed(parts, weights)


def uniform_share(behavior: Any, epsilon: float | None) -> float:
    """The share of uniform actions that `make_behavior` mixes in, given these arguments."""
    name = behavior if isinstance(behavior, str) else ""
    if name == "uniform":
        return 1.0
    if epsilon is not None:
        return epsilon
    explores = name.partition(":")[0] == "soft" or not (behavior is None or is_model(behavior))
    return 0.0 if explores else DEFAULT_EPSILON


def _temperature(name: str) -> float:
    text = name.partition(":")[2] or DEFAULT_TEMPERATURE
    try:
        if 0 < (temperature := float(text)) < math.inf:
            return temperature
    except ValueError:
        pass
    raise WislstdError(f"The temperature in {name!r} must be a number above 0, as in 'soft:2'.")


def _soften(target: Policy, temperature: float) -> Policy:
    if isinstance(target, ModelPolicy):
        sampling = replace(target, deterministic=False, epsilon=0.0)
        return Softened(sampling, temperature, target.algorithm)
    return Softened(target, temperature, describe(target))
