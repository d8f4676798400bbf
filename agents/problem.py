"""What is being evaluated: a target, and if it can be run, an environment and a behavior."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..common.errors import WislstdError
from ..common.parallel import Workers
from ..common.paths import location
from ..common.spaces import to_rows
from ..experience import EnvSource, LogSource, Transitions, read_log
from ..experience.live.registry import registered_limit, same_task
from ..experience.live.trial import trial_doubts, trial_rows
from ..experience.logs.clipping import require_masses_on_bounds
from ..experience.logs.inferred import policy_for_log
from ..policies import Policy, describe, fingerprint, load_policy, make_behavior, target_probability
from ..policies.behaviors import uniform_share
from ..policies.function import TRIAL_ROWS, FunctionPolicy, function_name
from ..policies.loading import is_function, is_model
from ..policies.sb3.model import ModelPolicy
from ..policies.sb3.zoo import TrainingEnv, is_readable, training_env
from ..truth import Truth, measure_truth

logger = logging.getLogger(__name__)

SAME_PROBABILITY = 1e-4
"""The relative difference that float32 networks show between batch sizes."""
LATER_KEYS: dict[str, Any] = {"notes": [], "categories": {}}
"""The keys that an origin saved by version 1 may lack, with their defaults."""
ABOUT_LOG = ("log", "columns", *LATER_KEYS)
ABOUT_BEHAVIOR = ("behavior", "epsilon", "behavior_description")


@dataclass
class Problem:
    """`origin` is JSON: how the parts were given, as far as names and paths can say it."""

    source: EnvSource | None
    target: Policy | None
    behavior: Policy | None
    origin: dict[str, Any]
    horizon: int | None = None
    """The time limit, if the target observes the clock. Its values end there."""
    function: Any = None
    """A target with no environment to give it spaces. `read` makes `target` from it."""
    trial_doubts: tuple[str, ...] = ()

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
        """Open the parts. See `open_env`, `load_policy` and `make_behavior` for each argument."""
        source = None if env is None else open_env(env, env_kwargs, target)
        plain = vecnormalize is None and exploration_rate is None
        function = target if source is None and plain and is_function(target) else None
        policy = None
        if target is not None and function is None:
            policy = load_policy(
                target,
                stochastic=stochastic,
                observation_space=None if source is None else source.observation_space,
                action_space=None if source is None else source.action_space,
                vecnormalize=vecnormalize,
                trust=trust,
                exploration_rate=exploration_rate,
            )
        elif target is None and (source is not None or stochastic or vecnormalize is not None):
            raise WislstdError("Name the target: the policy whose value is wanted.")
        recipe = (source and source.recipe) or {}
        origin = {
            "env": recipe.get("id"),
            "env_kwargs": recipe.get("kwargs", {}),
            "target": location(target),
            "stochastic": stochastic,
            "vecnormalize": location(vecnormalize),
            "exploration_rate": exploration_rate,
            "target_description": describe(policy)
            if policy
            else function and function_name(function),
            "target_fingerprint": policy and fingerprint(policy),
            **dict.fromkeys(ABOUT_BEHAVIOR),
            "log": [],
            "columns": {},
            "notes": [*source.notes] if source else [],
            "categories": {},
        }
        doubts = _try_out(source, policy) if source and policy else []
        problem = cls(source, policy, None, origin, _horizon(source, target), function, (*doubts,))
        return problem.acting([] if policy is None else [policy], behavior, epsilon, trust)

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
        kept = [*ABOUT_LOG, *("env", "env_kwargs", *ABOUT_BEHAVIOR) * (self.source is None)]
        named = self.target is not None or self.function is not None
        self.origin.update({name: saved[name] for name in kept} if named else saved)

    def note(self, line: str) -> None:
        """Say what was done to the data, once, and keep it for the result."""
        if line not in self.origin["notes"]:
            self.origin["notes"] = [*self.origin["notes"], line]
            logger.warning("%s", line)

    def doubts(self, observations: Any, episode_returns: Any = None) -> list[str]:
        """Signs that this is not the policy that was trained, or not the task that it learned.

        Args:
            observations: Rows that the run saw.
            episode_returns: The undiscounted returns of whole episodes of the target itself.
        """
        if not isinstance(model := self.target, ModelPolicy) or model.training is None:
            return []
        found = [model.lost_normalization(to_rows(model.observation_space, observations))]
        if episode_returns is not None and not self.trial_doubts:
            found.append(model.training.shortfall(np.asarray(episode_returns, np.float64)))
        return [*filter(None, found), *self.trial_doubts]

    def live(self) -> tuple[EnvSource, Policy, Policy]:
        """The environment, the target and the behavior, where all three exist."""
        if self.source is None or self.target is None or self.behavior is None:
            raise WislstdError("This needs an environment and a target. Give both to the agent.")
        return self.source, self.target, self.behavior

    def truth(self, gamma: float, seed: int, workers: Workers | None, **sizes: Any) -> Truth:
        """The target's true values."""
        return measure_truth(*self.live(), gamma, seed, workers=workers, **sizes)

    def read(
        self, log: LogSource, columns: Mapping[str, Any] | None, estimate_behavior: bool
    ) -> Iterator[Transitions]:
        """A log's batches, checked against the target's spaces. The last episode is closed."""
        self.origin["columns"] = columns = dict(columns or {})
        if estimate_behavior:
            columns = columns | {"behavior_prob": [], "behavior_log_prob": []}
        if self.function is not None:
            self.target = policy_for_log(
                self.function, log, columns, self.origin["categories"], self.note
            )
        batches = read_log(
            log,
            columns=columns,
            observation_space=None if self.target is None else self.target.observation_space,
            action_space=None if self.target is None else self.target.action_space,
            behavior_optional=True,
            horizon=self.horizon,
            categories=self.origin["categories"],
            note=self.note,
        )
        sources = log if isinstance(log, list | tuple) else [log]
        names = [location(one) or f"a {type(one).__name__}" for one in sources]
        self.origin["log"] = list(dict.fromkeys([*self.origin["log"], *names]))
        held = next(batches)
        for batch in batches:
            yield held
            held = batch
        truncated = np.append(held.truncated[:-1], held.truncated[-1] or not held.terminated[-1])
        yield replace(held, truncated=truncated)

    def with_target_prob(self, batch: Transitions) -> Transitions:
        """The batch with this target's probabilities, whatever policy the log's own are for."""
        if self.target is None:
            return batch
        probs = target_probability(self.target, batch.observation, batch.action, batch.action_mask)
        if batch.target_prob is not None:  # Where they agree, the log's repeat a live run exactly.
            same = np.isclose(batch.target_prob, probs, rtol=SAME_PROBABILITY, atol=1e-12)
            probs = np.where(same, batch.target_prob, probs)
        return replace(batch, target_prob=probs)

    def prepared(self, batches: Iterable[Transitions]) -> Iterator[Transitions]:
        """A log's batches with the target's probabilities."""
        return map(self._with_usable_ratios, map(self.with_target_prob, batches))

    def _with_usable_ratios(self, batch: Transitions) -> Transitions:
        if self.target is not None:
            require_masses_on_bounds(batch, self.target.action_space)
        return batch


def open_env(env: Any, env_kwargs: Mapping[str, Any] | None, target: Any) -> EnvSource:
    """An environment with the arguments and the clock that a Zoo target's settings name."""
    if isinstance(env, EnvSource):
        return env
    trained, kwargs = _trained_on(target), dict(env_kwargs or {})
    if isinstance(env, str) and same_task(env, trained.id):
        kwargs = trained.kwargs | kwargs
        if unreadable := [name for name, value in kwargs.items() if not is_readable(value)]:
            raise WislstdError(
                f"{target} was trained with a Python object as its environment's {unreadable[0]}, "
                "which is never rebuilt from a file. Give that argument again."
            )
    return EnvSource(env, kwargs, trained.clock, whole_actions=not is_model(target))


def _trained_on(target: Any) -> TrainingEnv:
    is_path = isinstance(target, str | os.PathLike)
    return training_env(target) if is_path else TrainingEnv(None, {}, None)


def _horizon(source: EnvSource | None, target: Any) -> int | None:
    if source is not None:
        return source.time_limit if source.clocked else None
    clock = _trained_on(target).clock
    return None if clock is None or clock[1].get("test_mode") else trained_limit(target)


def trained_limit(target: Any) -> int | None:
    """The time limit that an RL Zoo agent was trained under. No environment is made."""
    trained = _trained_on(target)
    limit = trained.id and (trained.kwargs.get("max_episode_steps") or registered_limit(trained.id))
    return limit if isinstance(limit, int) and limit > 0 else None


def _try_out(source: EnvSource, target: Policy) -> list[str]:
    """Run the target briefly, to refuse it now if it will not do."""
    if isinstance(target, FunctionPolicy):  # Its first call shows how it is written.
        target.distribution(trial_rows(source, TRIAL_ROWS))
    return trial_doubts(source, target) if isinstance(target, ModelPolicy) else []


def saved_origin(saved: Mapping[str, Any]) -> dict[str, Any]:
    """A saved origin with today's keys. One that version 1 had too must be there."""
    complete = {**copy.deepcopy(LATER_KEYS), **saved}
    return {name: complete[name] for name in Problem.load().origin}


def saved_arguments(
    origin: Mapping[str, Any], env: Any, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments given, with a saved origin's where they are missing. Trust is never saved."""
    names = ["stochastic", "vecnormalize", "exploration_rate"]
    if env is not None and "behavior" not in given:
        names += ["behavior", "epsilon"]
    if isinstance(env, str) and origin["env"] and same_task(env, origin["env"]):
        names.append("env_kwargs")
    return {**{name: origin[name] for name in names}, **given}
