"""One door for everything that can serve as a policy."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ..common.arrays import IntArray
from ..common.errors import WislstdError
from ..common.spaces import Space, width
from . import compatibility
from .base import Policy
from .function import FunctionPolicy
from .sb3 import locations
from .sb3.families import Family, family_of
from .sb3.model import ModelPolicy
from .sb3.normalization import Normalization, explains_last_observation, freeze, was_normalized
from .sb3.saved import read_model, read_statistics

logger = logging.getLogger(__name__)

HARMLESS_WRAPPERS = ("VecNormalize", "VecMonitor", "VecCheckNan", "VecVideoRecorder")


def load_policy(
    source: Any,
    *,
    stochastic: bool = False,
    observation_space: Space | None = None,
    action_space: Space | None = None,
    vecnormalize: Any = None,
    trust: bool = False,
    exploration_rate: float | None = None,
) -> Policy:
    """Make a `Policy`. An SB3 model is copied as it is now, and is left untouched.

    Args:
        source: An SB3 model or policy, the path of a .zip or an RL Zoo folder, a `Policy`, or a
            function from a batch of observations to action probabilities. The last two are used
            as given.
        stochastic: Sample the model's actions instead of taking the most likely one.
        observation_space: Checked against the policy's. A function needs it.
        action_space: Likewise.
        vecnormalize: A VecNormalize, the path of its file, or "none" for raw observations. By
            default, statistics come from the model's environment or from beside its file.
        trust: Allow a file with custom classes to run its code.
        exploration_rate: The ε of a stochastic DQN or QR-DQN; by default, its last in training.
    """
    policy: Policy
    if is_model(source):
        policy = _from_model(source, stochastic, vecnormalize, trust, exploration_rate)
        if observation_space is not None:
            policy = _reading_from(policy, observation_space)
    elif vecnormalize is not None or exploration_rate is not None:
        raise WislstdError("vecnormalize and exploration_rate apply only to SB3 models.")
    elif isinstance(source, Policy):
        policy = source
    elif not callable(source):
        raise WislstdError(
            f"Cannot use a {type(source).__name__} as a policy. Give an SB3 model, its path, a "
            "Policy or a function."
        )
    elif observation_space is None or action_space is None:
        raise WislstdError("A policy function needs observation_space and action_space.")
    else:
        policy = FunctionPolicy(source, observation_space, action_space)
    compatibility.require_action_space(policy.action_space)
    if observation_space is not None:
        compatibility.require_same_observations(policy.observation_space, observation_space)
    if action_space is not None:
        compatibility.require_same_actions(policy.action_space, action_space)
    return policy


def is_model(source: Any) -> bool:
    """Whether this is an SB3 model, an SB3 policy or a path."""
    modules = (ancestor.__module__ for ancestor in type(source).__mro__)
    return isinstance(source, str | os.PathLike) or any(
        module.startswith("stable_baselines3.") for module in modules
    )


def _from_model(
    source: Any, stochastic: bool, vecnormalize: Any, trust: bool, exploration_rate: float | None
) -> ModelPolicy:
    path, required = None, False
    if isinstance(source, str | os.PathLike):
        path = locations.model_file(Path(source))
        required = locations.zoo_asks_for_statistics(path)
        network, data = read_model(path, trust)
    else:
        network, data = getattr(source, "policy", source), source
        live = _live_statistics(getattr(source, "env", None))
        vecnormalize = live if vecnormalize is None else vecnormalize
    family = family_of(type(network).__mro__)
    policy = _copy(network, family, family.algorithm(data))
    if vecnormalize is None:
        normalization = _find_statistics(path, data, policy.observation_space, family, required)
    else:
        normalization = _given_statistics(vecnormalize, policy.observation_space)
    policy = replace(policy, normalization=normalization)

    if exploration_rate is not None and not (stochastic and family.action_values):
        raise WislstdError("exploration_rate applies only to a stochastic DQN or QR-DQN.")
    if stochastic and family.action_values:
        epsilon = exploration_rate
        epsilon = getattr(data, "exploration_rate", None) if epsilon is None else epsilon
        if not (isinstance(epsilon, int | float) and 0 <= epsilon <= 1):
            raise WislstdError(f"A stochastic DQN needs exploration_rate in [0, 1], not {epsilon}.")
        return replace(policy, deterministic=epsilon == 0, epsilon=float(epsilon))
    return replace(policy, deterministic=not (stochastic and family.samples))


def _copy(source: Any, family: Family, algorithm: str) -> ModelPolicy:
    from .sb3.conversion import to_perceptron
    from .sb3.custom import TorchNetwork

    compatibility.require_model_spaces(source.observation_space, source.action_space)
    policy = ModelPolicy(
        observation_space=source.observation_space,
        action_space=source.action_space,
        algorithm=algorithm,
        network=to_perceptron(source, family) or TorchNetwork(source, family),
        squashed=source.squash_output,
        state_dependent_noise=getattr(getattr(source, "actor", source), "use_sde", False),
        needs_masks=family.name == "MaskablePPO",
    )
    if isinstance(policy.network, TorchNetwork):
        policy.network.require_agreement(policy)
    return policy


def _live_statistics(env: Any) -> Any:
    """The VecNormalize among a model's vector wrappers, which must not include others."""
    found = None
    while "venv" in getattr(env, "__dict__", ()):
        name = type(env).__name__
        if name == "VecTransposeImage":
            raise WislstdError("Image observations are not supported: use a vector of state.")
        if name not in HARMLESS_WRAPPERS or (name == "VecNormalize" and found is not None):
            raise WislstdError(
                f"The model's environment has a {name}, which cannot be reproduced. If it changes "
                "neither observations nor actions, pass model.policy and vecnormalize instead."
            )
        found, env = env if name == "VecNormalize" else found, env.venv
    return found


def _given_statistics(source: Any, space: Space) -> Normalization | None:
    if not isinstance(source, str | os.PathLike):
        return freeze(source, space, f"The {type(source).__name__}")
    if str(source) == "none":
        return None
    return freeze(read_statistics(Path(source)), space, str(source))


def _find_statistics(
    path: Path | None, data: Any, space: Space, family: Family, required: bool
) -> Normalization | None:
    needed = required or was_normalized(data, space, family.off_policy)
    file, own = locations.statistics_file(path) if path else (None, False)
    if file is None and needed:
        raise WislstdError(
            f"{path or 'The model'} was trained with VecNormalize, but its statistics were not "
            "found. Name their file with --vecnormalize, or pass 'none' if its observations were "
            "not normalised."
        )
    if file is None or (needed is False and not own):
        return None
    normalization = _given_statistics(file, space)
    if normalization and not (
        needed or own or explains_last_observation(normalization, data, space)
    ):
        logger.warning("Ignoring %s: it does not fit what %s last observed.", file, path)
        return None
    return normalization


def _reading_from(policy: ModelPolicy, space: Space) -> ModelPolicy:
    """The same policy, reading rows that are laid out as `space`."""
    own = policy.observation_space
    compatibility.require_same_observations(own, space, any_key_order=True)
    compatibility.notice_other_bounds(own, space)
    columns: IntArray | None = None
    if isinstance(own, spaces.Dict) and isinstance(space, spaces.Dict):
        keys = np.repeat(list(space.keys()), [width(part) for part in space.values()])
        columns = np.concatenate([np.flatnonzero(keys == key) for key in own])
    return replace(policy, observation_space=space, columns=columns)
