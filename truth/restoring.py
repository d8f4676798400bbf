"""Putting environments into states that the behavior visits, in three ways, fastest first."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from itertools import compress
from typing import Any

import numpy as np

from ..common.errors import WislstdError
from ..common.seeds import env_seeds
from ..common.spaces import to_rows
from ..experience import EnvSource
from ..experience.live.copies import clone
from ..experience.live.lockstep import Lockstep, env_actions
from .episodes import Actor, Episode, Visit

__all__ = ["COPY", "REPLAY", "RestoreError", "handed_over", "proves_itself", "restored"]

COPY = "copying the environment"
REPLAY = "replaying the seed and actions"
PROOF_EPISODES, PROOF_STEPS = 3, 50


class RestoreError(WislstdError):
    """A restored environment is not in the state that was recorded."""


@contextmanager
def restored(source: EnvSource, visits: Sequence[Visit], way: str) -> Iterator[Lockstep]:
    """An environment in each visit's state, closed afterwards. Visits are in time order.

    `REPLAY` repeats the episode on a new environment for each visit. `COPY` repeats each episode
    once, and copies the environment as it passes the visits.
    """
    envs, rows, infos = [], [], []
    with ExitStack() as stack:
        playing = None
        for episode, step in visits:
            if way == REPLAY or episode is not playing:
                (env,) = stack.enter_context(source.copies(1))
                playing, position = episode, 0
                observation, info = env.reset(seed=episode.seed)
            for action in env_actions(source.action_space, episode.actions[position:step]):
                observation, *_, info = env.step(action)
            position = step
            envs.append(stack.enter_context(closing(clone(env))) if way == COPY else env)
            rows.append(to_rows(source.observation_space, [observation]))
            infos.append({"action_mask": copy(info.get("action_mask"))})
        batch = Lockstep(envs, np.concatenate(rows), infos)
        if not np.array_equal(batch.rows, [episode.rows[step] for episode, step in visits]):
            raise RestoreError(f"{source.name} did not repeat an episode from its seed.")
        yield batch


def proves_itself(source: EnvSource, episodes: Sequence[Episode], way: str) -> bool:
    """Whether two environments, restored to the middle of an episode, both continue it exactly."""
    if source.max_copies == 1:
        return False
    try:
        for episode in sorted(episodes, key=len)[-PROOF_EPISODES:]:
            middle = len(episode) // 2
            with restored(source, [(episode, middle)] * 2, way) as batch:
                for step in range(middle, min(middle + PROOF_STEPS, len(episode))):
                    rewards, _, _ = batch.step(episode.actions[[step, step]])
                    same_state = (batch.rows == episode.rows[step + 1]).all()
                    if not (same_state and (rewards == episode.rewards[step]).all()):
                        return False
    except Exception:  # A simulator may refuse to be copied in any way.
        return False
    return True


@contextmanager
def handed_over(
    source: EnvSource, behavior: Actor, count: int, longest: int, rng: np.random.Generator
) -> Iterator[Lockstep]:
    """Environments that the behavior has run to a random step, which needs no restoring.

    The step is uniform below `longest`, and is drawn again if the episode ends before it. That
    gives states in proportion to their visits.
    """
    with source.copies(count) as envs:
        batch = Lockstep.start(envs, env_seeds(rng, len(envs)))
        remaining = rng.integers(longest, size=len(envs))
        arrived: list[tuple[Any, ...]] = []
        while True:
            if (there := remaining == 0).any():
                arrived += compress(zip(batch.envs, batch.rows, batch.infos, strict=True), there)
                batch.keep(~there)
                remaining = remaining[~there]
            if not len(batch):
                break
            _, terminated, truncated = batch.step(behavior(batch, rng))
            remaining -= 1
            if (ended := terminated | truncated).any():
                batch.reset(ended)
                remaining[ended] = rng.integers(longest, size=ended.sum())
        waiting, rows, infos = zip(*arrived, strict=True)
        yield Lockstep(waiting, np.array(rows), infos)
