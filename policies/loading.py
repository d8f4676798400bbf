"""One door for everything that can serve as a policy."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ..common.errors import WislstdError
from ..common.spaces import Space, column_order, width
from . import compatibility
from .base import Policy
from .function import FunctionPolicy
from .sb3 import locations, zoo
from .sb3.families import Family, family_of
from .sb3.model import ModelPolicy
from .sb3.network import Perceptron
from .sb3.saved import read_model
from .sb3.statistics import (
    are_blank,
    find_statistics,
    given_statistics,
    live_statistics,
    was_normalized,
)
from .sb3.training import Training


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
            function from observations to actions, or from a batch of them to action
            probabilities. The last two are used as given.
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
    modules = (ancestor.__module__ for ancestor in type(_uncompiled(source)).__mro__)
    return isinstance(source, str | os.PathLike) or any(
        module.startswith("stable_baselines3.") for module in modules
    )


def is_function(source: Any) -> bool:
    """Whether this is a plain function, which has no spaces of its own."""
    return callable(source) and not (is_model(source) or isinstance(source, Policy))


def _uncompiled(module: Any) -> Any:
    return getattr(module, "_modules", {}).get("_orig_mod", module)


def _from_model(
    source: Any, stochastic: bool, vecnormalize: Any, trust: bool, exploration_rate: float | None
) -> ModelPolicy:
    path, required = None, False
    if isinstance(source, str | os.PathLike):
        path = locations.model_file(Path(source))
        zoo.training_env(path)  # Refuses the wrappers that cannot be reproduced.
        required = zoo.asks_for_statistics(path)
        network, data = read_model(path, trust)
        moments = data.moments
    else:
        network, data = _uncompiled(getattr(source, "policy", source)), source
        live = live_statistics(getattr(source, "env", None))
        if vecnormalize is None and not are_blank(live, source):
            vecnormalize = live
        required = live is not None
        optimizer = getattr(getattr(network, "actor", network), "optimizer", None)
        moments = optimizer.state_dict()["state"] if optimizer else {}
    family = family_of(type(network).__mro__)
    policy = _copy(network, family, family.algorithm(data))
    if not isinstance(policy.network, Perceptron) or family.name == "CrossQ":
        moments = {}  # Its first weights need not see the observations themselves.
    space = policy.observation_space
    training = Training.of(str(path or "The model"), data, space, moments)
    if vecnormalize is None:
        needed = required or was_normalized(data, training, family.off_policy)
        normalization, settled = find_statistics(path, training, needed)
        training = replace(training, undecided=not settled)
    else:
        normalization = given_statistics(vecnormalize, space)
    vouched = isinstance(vecnormalize, str) and vecnormalize == "none"
    policy = replace(policy, normalization=normalization, training=None if vouched else training)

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


def _reading_from(policy: ModelPolicy, space: Space) -> ModelPolicy:
    """The same policy, reading rows that are laid out as `space`."""
    own = policy.observation_space
    compatibility.require_same_observations(own, space, any_key_order=True)
    compatibility.notice_other_bounds(own, space)
    columns = column_order(space, own)
    if columns is None and isinstance(own, spaces.Dict):  # Saved fingerprints have it so.
        columns = np.arange(width(own))
    return replace(policy, observation_space=space, columns=columns)
