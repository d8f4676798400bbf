"""What a fit knows about the target."""

from dataclasses import dataclass
from typing import Self

from ..common.network import HiddenLayers
from ..common.spaces import Space
from ..policies import Policy, hidden_layers


@dataclass(frozen=True)
class Target:
    """Any part may be missing: a log with `target_prob` needs none, and no policy is saved."""

    policy: Policy | None = None
    space: Space | None = None
    """Of its observations."""
    network: HiddenLayers | None = None

    @classmethod
    def of(cls, policy: Policy | None) -> Self:
        """All that a policy tells."""
        return cls(policy, policy.observation_space, hidden_layers(policy)) if policy else cls()
