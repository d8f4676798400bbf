"""Policies with custom parts, which run through their own torch code."""

import pickle
from typing import Any

import cloudpickle
import numpy as np
import torch
from gymnasium import spaces

from ...common.arrays import Array
from ...common.errors import WislstdError
from ...common.spaces import bounds, categories, from_rows, width
from .families import Family
from .model import ModelPolicy
from .network import Outputs


class TorchNetwork:
    """A private copy of a policy, in evaluation mode, on the CPU."""

    def __init__(self, policy: Any, family: Family) -> None:
        # deepcopy fails on the tensors that a policy keeps from its last forward pass.
        self._policy = pickle.loads(cloudpickle.dumps(policy)).cpu()
        self._policy.set_training_mode(False)
        self._family = family

    def __call__(self, rows: Array) -> Outputs:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # On small batches, more threads only wait for each other.
        try:
            with torch.no_grad():
                tensors = self._forward(self._policy.obs_to_tensor(self._observations(rows))[0])
        finally:
            torch.set_num_threads(threads)
        return Outputs(*(tensor.numpy().copy() for tensor in tensors))

    def require_agreement(self, policy: ModelPolicy) -> None:
        """Refuse a class whose `predict` does not act as the bare `policy` built on it does."""
        space, rng = policy.observation_space, np.random.default_rng(0)
        draws = np.clip(rng.standard_normal((32, width(space))), *bounds(space))
        sizes = categories(space)
        rows = np.where(sizes, rng.integers(np.maximum(sizes, 1), size=draws.shape), draws)
        with torch.random.fork_rng(devices=[]):
            expected = self._policy.predict(self._observations(rows), deterministic=True)[0]
            masks = np.ones((len(rows), categories(policy.action_space).sum()), bool)
            distribution = policy.distribution(rows, masks)
        expected = expected.reshape(len(rows), -1)
        if categories(policy.action_space).any():
            expected = expected.astype(np.int64)
        if not distribution.probability(expected).value.all():
            raise WislstdError(
                f"{type(self._policy).__name__}.predict does not take the actions that its network "
                "gives. Wrap the model in your own Policy."
            )

    def _observations(self, rows: Array) -> Any:
        """As `from_rows`, but in float32: normalised values need not fit the space's type."""
        space = self._policy.observation_space
        if isinstance(space, spaces.Dict):
            return from_rows(spaces.Dict([(k, _floating(v)) for k, v in space.items()]), rows)
        return from_rows(_floating(space), rows)

    def _forward(self, x: Any) -> tuple[torch.Tensor, ...]:
        policy, name = self._policy, self._family.name
        if name == "DQN":
            return (policy.q_net(x),)
        if name == "QR-DQN":
            return (policy.quantile_net(x).mean(dim=1),)
        if not self._family.samples:
            if name == "ARS":
                scores = policy.action_net(policy.extract_features(x, policy.features_extractor))
            else:
                scores = policy.actor(x)
            return (scores.double().atanh().clamp(-20, 20) if policy.squash_output else scores,)
        if self._family.off_policy:
            mean, log_std, extra = policy.actor.get_action_dist_params(x)
            wrapper = policy.actor.action_dist.proba_distribution(mean, log_std, **extra)
        else:
            wrapper = policy.get_distribution(x)
        inner = getattr(wrapper, "distributions", None) or wrapper.distribution
        if isinstance(inner, torch.distributions.Normal):
            return inner.loc, inner.scale
        if not type(wrapper).__module__.startswith(("stable_baselines3.", "sb3_contrib.")):
            raise WislstdError(
                f"The action distribution {type(wrapper).__name__} is not supported. Wrap the "
                "model in your own Policy."
            )
        components = inner if isinstance(inner, list) else [inner]
        return (torch.cat([component.logits for component in components], dim=1),)


def _floating(part: Any) -> Any:
    return spaces.Box(-np.inf, np.inf, part.shape) if isinstance(part, spaces.Box) else part
