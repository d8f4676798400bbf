"""Copy the actor out of a torch policy, without calling or changing the original."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common import torch_layers
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from torch import nn

from ...common.arrays import Array
from ...common.network import Layer
from .families import Family, stock_family
from .network import InputEncoder, Perceptron

ACTIVATIONS = {nn.Tanh: "tanh", nn.ReLU: "relu", nn.Identity: "identity"}


class _NeedsTorchError(Exception):
    pass


def to_perceptron(policy: Any, family: Family) -> Perceptron | None:
    """The actor as plain arrays, or None if any part of it is custom or has no NumPy form."""
    if not stock_family(type(policy).__module__, type(policy).__name__):
        return None
    for module in policy.modules():
        if not type(module).__module__.startswith(("torch.", "stable_baselines3.", "sb3_contrib.")):
            return None
        if isinstance(module, torch_layers.NatureCNN):
            return None
    modules = _flatten(policy.get_submodule(family.trunk))
    if family.head:
        modules += _flatten(policy.get_submodule(family.head))
    elif policy.squash_output:
        modules.pop()  # The final tanh is taken in float64, with the rescaling.
    limit = modules.pop().max_val if type(modules[-1]) is nn.Hardtanh else None
    try:
        *hidden, head = _layers(modules)
    except _NeedsTorchError:
        return None
    if family.name == "QR-DQN":
        head = _mean_over_quantiles(head, policy.n_quantiles)
    return Perceptron(
        encoder=InputEncoder(policy.observation_space),
        hidden=tuple(hidden),
        head=head,
        limit=limit,
        **_noise(getattr(policy, "actor", policy), head),
    )


def _flatten(module: nn.Module) -> list[Any]:
    return list(module) if type(module) is nn.Sequential else [module]


def _layers(modules: list[Any]) -> list[Layer]:
    layers: list[Layer] = []
    for module in modules:
        if type(module) is nn.Linear:
            bias = torch.zeros(module.out_features) if module.bias is None else module.bias
            layers.append(_linear(_array(module.weight).T, _array(bias)))
        elif type(module).__name__ == "BatchRenorm1d":  # Running statistics, as in evaluation.
            gain = _array(module.scale) / np.sqrt(_array(module.ra_var) + module.eps)
            offset = _array(module.bias) - gain * _array(module.ra_mean)
            layers.append(_linear(np.diag(gain), offset))
        elif type(module) in ACTIVATIONS and layers and layers[-1].activation == "identity":
            layers[-1] = Layer(layers[-1].weight, layers[-1].bias, ACTIVATIONS[type(module)])
        else:
            raise _NeedsTorchError
    return layers


def _noise(actor: Any, head: Layer) -> dict[str, Any]:
    if not hasattr(actor, "log_std"):
        return {}
    if actor.use_sde:
        with torch.no_grad():
            std = _array(actor.action_dist.get_std(actor.log_std))
        return {"variance": _linear(std**2, np.full(len(head.bias), actor.action_dist.epsilon))}
    if isinstance(actor.log_std, nn.Linear):
        return {"log_std": _layers([actor.log_std])[0], "log_std_range": (LOG_STD_MIN, LOG_STD_MAX)}
    return {"log_std": _linear(np.zeros_like(head.weight), _array(actor.log_std))}


def _mean_over_quantiles(head: Layer, n_quantiles: int) -> Layer:
    weight = head.weight.reshape(len(head.weight), n_quantiles, -1).mean(axis=1, dtype=np.float64)
    return _linear(weight, head.bias.reshape(n_quantiles, -1).mean(axis=0, dtype=np.float64))


def _linear(weight: Array, bias: Array) -> Layer:
    copies: list[Array] = [np.array(array, np.float32, order="C") for array in (weight, bias)]
    return Layer(copies[0], copies[1], "identity")


def _array(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().numpy()
