"""Targets and behaviors, their exact importance ratios, and reading SB3 models."""

from .base import Policy, describe, fingerprint, hidden_layers, is_deterministic, needs_masks
from .behaviors import DEFAULT_EPSILON, make_behavior
from .distributions import (
    Categorical,
    Distribution,
    Gaussian,
    Mixture,
    MultiCategorical,
    PointMass,
    Probability,
    Uniform,
)
from .loading import load_policy
from .ratios import Choice, act, target_probability
from .sb3.zoo import training_env_id

__all__ = [
    "DEFAULT_EPSILON",
    "Categorical",
    "Choice",
    "Distribution",
    "Gaussian",
    "Mixture",
    "MultiCategorical",
    "PointMass",
    "Policy",
    "Probability",
    "Uniform",
    "act",
    "describe",
    "fingerprint",
    "hidden_layers",
    "is_deterministic",
    "load_policy",
    "make_behavior",
    "needs_masks",
    "target_probability",
    "training_env_id",
]
