"""The policy protocol, and the optional facts that a policy may state about itself."""

from typing import Protocol, runtime_checkable

from ..common.arrays import Array, BoolArray
from ..common.network import HiddenLayers
from ..common.spaces import Space
from .distributions import Distribution


@runtime_checkable
class Policy(Protocol):
    """Rows of raw observations in, a distribution over actions for each out.

    A policy may also have the attributes `deterministic`, `needs_masks`, `fingerprint`,
    `hidden_layers` and `description`, which the functions of this module read.
    """

    @property
    def observation_space(self) -> Space: ...

    @property
    def action_space(self) -> Space: ...

    def distribution(self, rows: Array, masks: BoolArray | None = None, /) -> Distribution:
        """The distribution at each row; `masks` marks the legal actions, if any are illegal."""
        ...


def is_deterministic(policy: Policy) -> bool:
    """Whether the policy is known to take one fixed action in each state."""
    return bool(getattr(policy, "deterministic", False))


def needs_masks(policy: Policy) -> bool:
    """Whether the policy must be told the legal actions."""
    return bool(getattr(policy, "needs_masks", False))


def fingerprint(policy: Policy) -> str | None:
    """A hash of all that determines the policy's actions, or None where that is unknown."""
    return getattr(policy, "fingerprint", None)


def hidden_layers(policy: Policy) -> HiddenLayers | None:
    """The hidden layers of the policy's network, where plain arrays can express them."""
    return getattr(policy, "hidden_layers", None)


def describe(policy: Policy) -> str:
    """One line that says what the policy is and what it samples."""
    return getattr(policy, "description", type(policy).__name__)
