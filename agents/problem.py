"""What is being evaluated: a target, and if it can be run, an environment and a behavior."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..common.errors import WislstdError
from ..common.parallel import Workers
from ..common.paths import location
from ..experience import EnvSource, LogSource, Transitions, estimate_behavior, read_log
from ..experience.live.registry import current_id
from ..policies import Policy, describe, fingerprint, load_policy, make_behavior, target_probability
from ..policies.behaviors import uniform_share
from ..truth import Truth, measure_truth

SAME_PROBABILITY = 1e-4
"""The relative difference that float32 networks show between batch sizes."""
ABOUT_DATA = ("log", "columns", "behavior_estimated")
ABOUT_BEHAVIOR = ("behavior", "epsilon", "behavior_description")


@dataclass(frozen=True)
class Problem:
    """`origin` is JSON: how the parts were given, as far as names and paths can say it."""

    source: EnvSource | None
    target: Policy | None
    behavior: Policy | None
    origin: dict[str, Any]

    @classmethod
    def load(
        cls,
        env: Any = None,
        target: Any = None,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        stochastic: bool = False,
        vecnormalize: Any = None,
        exploration_rate: float | None = None,
        behavior: Any = None,
        epsilon: float | None = None,
        trust: bool = False,
    ) -> "Problem":
        """Open the parts. See `EnvSource`, `load_policy` and `make_behavior` for each argument."""
        source = env if env is None or isinstance(env, EnvSource) else EnvSource(env, env_kwargs)
        policy = None
        if target is not None:
            policy = load_policy(
                target,
                stochastic=stochastic,
                observation_space=None if source is None else source.observation_space,
                action_space=None if source is None else source.action_space,
                vecnormalize=vecnormalize,
                trust=trust,
                exploration_rate=exploration_rate,
            )
        elif source is not None or stochastic or vecnormalize is not None:
            raise WislstdError("Name the target: the policy whose value is wanted.")
        recipe = (source and source.recipe) or {}
        origin = {
            "env": recipe.get("id"),
            "env_kwargs": recipe.get("kwargs", {}),
            "target": location(target),
            "stochastic": stochastic,
            "vecnormalize": location(vecnormalize),
            "exploration_rate": exploration_rate,
            "target_description": policy and describe(policy),
            "target_fingerprint": policy and fingerprint(policy),
            **dict.fromkeys(ABOUT_BEHAVIOR),
            "log": [],
            "columns": {},
            "behavior_estimated": False,
        }
        targets = [] if policy is None else [policy]
        return cls(source, policy, None, origin).acting(targets, behavior, epsilon, trust)

    def acting(
        self, targets: Sequence[Policy], behavior: Any, epsilon: float | None, trust: bool
    ) -> "Problem":
        """The problem with a behavior that covers these targets, if it has an environment."""
        if self.source is None:
            if behavior is not None or epsilon is not None:
                raise WislstdError("behavior and epsilon need an environment. A log has its own.")
            return self
        policy = make_behavior(targets, behavior, epsilon, trust=trust)
        facts = location(behavior), uniform_share(behavior, epsilon), describe(policy)
        origin = self.origin | dict(zip(ABOUT_BEHAVIOR, facts, strict=True))
        return replace(self, behavior=policy, origin=origin)

    def follow(self, saved: Mapping[str, Any]) -> None:
        """Take over a saved origin's record of the data, and of the parts that this one lacks."""
        prints = {origin["target_fingerprint"] for origin in (saved, self.origin)}
        if len(prints - {None}) > 1:
            target = self.origin["target"] or "The target"
            raise WislstdError(f"{target} is not the policy that the saved agent evaluated.")
        kept = [*ABOUT_DATA, *("env", "env_kwargs", *ABOUT_BEHAVIOR) * (self.source is None)]
        self.origin.update(saved if self.target is None else {name: saved[name] for name in kept})

    def live(self) -> tuple[EnvSource, Policy, Policy]:
        """The environment, the target and the behavior, where all three exist."""
        if self.source is None or self.target is None or self.behavior is None:
            raise WislstdError("This needs an environment and a target. Give both to the agent.")
        return self.source, self.target, self.behavior

    def truth(self, gamma: float, seed: int, workers: Workers | None, **sizes: Any) -> Truth:
        """The target's true values."""
        return measure_truth(*self.live(), gamma, seed, workers=workers, **sizes)

    def read(
        self, log: LogSource, columns: Mapping[str, Any] | None, behavior_optional: bool
    ) -> Iterator[Transitions]:
        """A log's batches, checked against the target's spaces. The last episode is closed."""
        batches = read_log(
            log,
            columns=columns,
            observation_space=None if self.target is None else self.target.observation_space,
            action_space=None if self.target is None else self.target.action_space,
            behavior_optional=behavior_optional,
        )
        sources = log if isinstance(log, list | tuple) else [log]
        names = [location(one) or f"a {type(one).__name__}" for one in sources]
        self.origin["log"] = list(dict.fromkeys([*self.origin["log"], *names]))
        self.origin["columns"] = dict(columns or {})
        held = next(batches)
        for batch in batches:
            yield held
            held = batch
        truncated = np.append(held.truncated[:-1], held.truncated[-1] or not held.terminated[-1])
        yield replace(held, truncated=truncated)

    def with_target_prob(self, batch: Transitions) -> Transitions:
        """The batch with this target's probabilities, whatever policy the log's own are for."""
        self.origin["behavior_estimated"] |= bool(np.isnan(batch.behavior_prob).any())
        if self.target is None:
            return batch
        probs = target_probability(self.target, batch.observation, batch.action, batch.action_mask)
        if batch.target_prob is not None:  # Where they agree, the log's repeat a live run exactly.
            same = np.isclose(batch.target_prob, probs, rtol=SAME_PROBABILITY, atol=1e-12)
            probs = np.where(same, batch.target_prob, probs)
        return replace(batch, target_prob=probs)

    def prepared(self, batches: Iterable[Transitions], estimate: bool) -> Iterator[Transitions]:
        """Batches with the target's probabilities and, if asked, estimated ones of the behavior."""
        filled = map(self.with_target_prob, batches)
        return estimate_behavior(filled) if estimate else filled


def saved_arguments(
    origin: Mapping[str, Any], env: Any, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments given, with a saved origin's where they are missing. Trust is never saved."""
    names = ["stochastic", "vecnormalize", "exploration_rate"]
    if env is not None and "behavior" not in given:
        names += ["behavior", "epsilon"]
    if isinstance(env, str) and current_id(env) == origin["env"]:
        names.append("env_kwargs")
    return {**{name: origin[name] for name in names}, **given}
