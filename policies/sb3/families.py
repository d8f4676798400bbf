"""The SB3 policy classes that are understood, by name, so that no import is needed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...common.errors import WislstdError


@dataclass(frozen=True)
class Family:
    """The policy classes of one module."""

    name: str
    classes: tuple[str, ...]
    trunk: str
    """The path from the policy to its hidden layers."""
    head: str | None = None
    """The path to its output layer, unless that ends the trunk."""
    off_policy: bool = True

    @property
    def action_values(self) -> bool:
        """Whether it explores ε-greedily."""
        return self.name in ("DQN", "QR-DQN")

    @property
    def samples(self) -> bool:
        """Whether the network defines a distribution over actions."""
        return self.head is not None

    def algorithm(self, data: Any) -> str:
        """The algorithm's name, which files do not store, from its hyperparameters."""
        if self.name == "TD3" and getattr(data, "policy_delay", None) == 1:
            return "DDPG"
        marks = {"clip_range": "PPO", "cg_damping": "TRPO", "n_steps": "A2C"}
        found = [name for mark, name in marks.items() if hasattr(data, mark)]
        return found[0] if found and self.name == "actor-critic" else self.name


_ACTOR_CRITIC = ("mlp_extractor.policy_net", "action_net", False)
_SOFT_ACTOR = ("actor.latent_pi", "actor.mu")
FAMILIES = {
    "stable_baselines3.common.policies": Family(
        "actor-critic", ("ActorCriticPolicy", "MultiInputActorCriticPolicy"), *_ACTOR_CRITIC
    ),
    "stable_baselines3.dqn.policies": Family(
        "DQN", ("DQNPolicy", "MultiInputPolicy"), "q_net.q_net"
    ),
    "stable_baselines3.sac.policies": Family(
        "SAC", ("SACPolicy", "MultiInputPolicy"), *_SOFT_ACTOR
    ),
    "stable_baselines3.td3.policies": Family("TD3", ("TD3Policy", "MultiInputPolicy"), "actor.mu"),
    "sb3_contrib.ars.policies": Family(
        "ARS", ("ARSPolicy", "ARSLinearPolicy"), "action_net", off_policy=False
    ),
    "sb3_contrib.common.maskable.policies": Family(
        "MaskablePPO",
        ("MaskableActorCriticPolicy", "MaskableMultiInputActorCriticPolicy"),
        *_ACTOR_CRITIC,
    ),
    "sb3_contrib.crossq.policies": Family("CrossQ", ("CrossQPolicy",), *_SOFT_ACTOR),
    "sb3_contrib.qrdqn.policies": Family(
        "QR-DQN", ("QRDQNPolicy", "MultiInputPolicy"), "quantile_net.quantile_net"
    ),
    "sb3_contrib.tqc.policies": Family("TQC", ("TQCPolicy", "MultiInputPolicy"), *_SOFT_ACTOR),
}


def stock_family(module: str, name: str) -> Family | None:
    """The family of exactly this class, if SB3 or sb3-contrib ships it."""
    if module.startswith(("stable_baselines3.", "sb3_contrib.")):
        if "Recurrent" in name:
            raise WislstdError(
                f"Recurrent policies ({name}) are not supported: their value depends on the "
                "history, not on the observation alone."
            )
        if "Cnn" in name:
            raise WislstdError(f"Policies on image observations ({name}) are not supported.")
    family = FAMILIES.get(module)
    return family if family and name in family.classes else None


def family_of(ancestry: Iterable[type]) -> Family:
    """The family of the nearest stock class in a policy's method resolution order."""
    for ancestor in (classes := list(ancestry)):
        if family := stock_family(ancestor.__module__, ancestor.__name__):
            return family
    raise WislstdError(
        f"{classes[0].__name__} does not derive from a supported SB3 policy class. Wrap it in "
        "your own Policy."
    )
