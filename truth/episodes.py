"""Whole episodes of a policy, recorded so that any of their states can be reached again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.seeds import env_seeds
from ..experience import ROUND_STEPS, EnvSource
from ..experience.live.lockstep import Lockstep
from ..policies import Policy, act, needs_masks

__all__ = ["Actor", "Episode", "Visit", "behavior_actor", "sample_visits", "target_actor", "walk"]

Actor: TypeAlias = Callable[[Lockstep, np.random.Generator], Array]
"""Chooses an action for each environment."""

MIN_EPISODES = 16


@dataclass(frozen=True)
class Episode:
    """What a new environment gave, from `reset(seed=seed)` on. `rows` has the last state too."""

    seed: int
    rows: Array
    actions: Array
    rewards: FloatArray
    terminated: bool

    def __len__(self) -> int:
        return len(self.rewards)


Visit: TypeAlias = tuple[Episode, int]
"""The state that an episode was in after a number of steps."""


def target_actor(target: Policy) -> Actor:
    masked = needs_masks(target)
    return lambda batch, rng: target.distribution(
        batch.rows, batch.masks() if masked else None
    ).sample(rng)


def behavior_actor(behavior: Policy, target: Policy) -> Actor:
    masked = needs_masks(behavior) or needs_masks(target)
    return lambda batch, rng: (
        act(behavior, [target], batch.rows, rng, batch.masks() if masked else None).action
    )


def walk(source: EnvSource, actor: Actor, steps: int, rng: np.random.Generator) -> list[Episode]:
    """Run whole episodes, until they have at least `steps` steps together."""
    episodes: list[Episode] = []
    while (done := sum(map(len, episodes))) < steps or len(episodes) < MIN_EPISODES:
        length = done / len(episodes) if episodes else source.episode_steps
        episodes += _wave(source, actor, max(int((steps - done) / length), MIN_EPISODES), rng)
    return episodes


def sample_visits(episodes: Sequence[Episode], count: int, rng: np.random.Generator) -> list[Visit]:
    """Draw steps uniformly, so states in proportion to their visits. They stay in time order."""
    visits = [(episode, step) for episode in episodes for step in range(len(episode))]
    chosen = rng.choice(len(visits), count, replace=count > len(visits))
    return [visits[index] for index in np.sort(chosen)]


def _wave(source: EnvSource, actor: Actor, count: int, rng: np.random.Generator) -> list[Episode]:
    history: list[tuple[Any, ...]] = []
    with source.copies(count) as envs:
        seeds = env_seeds(rng, len(envs))
        batch = Lockstep.start(envs, seeds)
        first_rows, running = batch.rows, np.arange(len(envs))
        while len(batch) and len(history) < min(source.episode_steps, ROUND_STEPS):
            actions = actor(batch, rng)
            rewards, terminated, truncated = batch.step(actions)
            history.append((running, batch.rows, actions, rewards, terminated))
            if (ended := terminated | truncated).any():
                batch.keep(~ended)
                running = running[~ended]
    owner, rows, actions, rewards, terminated = map(np.concatenate, zip(*history, strict=True))
    by_episode = np.split(owner.argsort(kind="stable"), np.bincount(owner).cumsum()[:-1])
    return [
        Episode(
            seed, np.vstack([first, rows[own]]), actions[own], rewards[own], terminated[own[-1]]
        )
        for seed, first, own in zip(seeds, first_rows, by_episode, strict=True)
    ]
