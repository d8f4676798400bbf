"""SB3 replay buffers, as objects or from the pickle that `save_replay_buffer` writes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array
from ...common.errors import WislstdError
from ...common.memory import require_memory
from ...common.spaces import Space, to_rows
from ...policies.sb3.pickles import Record, read_pickle, to_space
from ..tables import CUT, OPENS, STEP, UNKNOWN
from ..transitions import LOST
from .arrays import each_array, open_memory, slices
from .source import Block, Selection, Source, reading

__all__ = ["is_buffer", "open_buffer", "open_pickle"]


def is_buffer(data: Any) -> bool:
    """Whether this is one of SB3's buffers, or the record of one."""
    return all(hasattr(data, name) for name in ("observations", "actions", "pos", "full"))


def open_pickle(path: Path, observation_space: Space | None) -> Source:
    """A pickled buffer or dict of arrays, read as data: nothing that the file names is run."""
    require_memory(path.stat().st_size, f"Reading {path}", "Save a smaller buffer.")
    with reading(path), path.open("rb") as file:
        data = read_pickle(file)
        if is_buffer(data):
            return open_buffer(data, str(path))
    if isinstance(data, dict):
        return open_memory(data, observation_space, str(path))
    kind = data.pickled_class if isinstance(data, Record) else type(data).__name__
    raise WislstdError(f"{path} holds a {kind}, not an SB3 replay buffer or a dict of arrays.")


def open_buffer(buffer: Any, name: str = "The replay buffer") -> Source:
    """Each environment's rows, oldest first, with the actions in the environment's units."""
    if not hasattr(buffer, "dones"):
        raise WislstdError(
            f"{name} is a rollout buffer, which adds values to its rewards and does not say why "
            "episodes end. Record the steps with a Recorder."
        )
    observation_space, action_space = (
        to_space(space) if isinstance(space, Record) else space
        for space in (buffer.observation_space, buffer.action_space)
    )
    if isinstance(action_space, spaces.Box) and buffer.actions.dtype.kind != "f":
        raise WislstdError(f"{name} has lost its actions: SB3 cut them to -1, 0 or 1, as integers.")
    # One array then holds both observations, and the newest has overwritten the oldest row's.
    shared = bool(getattr(buffer, "optimize_memory_usage", False))
    size, position = len(buffer.dones), int(buffer.pos)
    rows = np.arange(position + shared, position + size) % size if buffer.full else np.r_[:position]
    flags = {"done": buffer.dones != 0}
    if getattr(buffer, "handle_timeout_termination", False):
        timeouts = buffer.timeouts != 0
        flags = {"terminated": flags["done"] & ~timeouts, "truncated": timeouts}
    # SB3 never stores an action beyond ±1. A loop that does, as CleanRL's, has not scaled them.
    scaled = isinstance(action_space, spaces.Box) and np.abs(buffer.actions).max() <= 1 + 1e-6

    def stream(env: int) -> Block:
        observation = each_array(lambda part: part[rows, env], buffer.observations)
        if shared:
            following = buffer.observations[(rows + 1) % size, env]
        else:
            following = each_array(lambda part: part[rows, env], buffer.next_observations)
        # Each call of `learn` resets the environments, and leaves no flag.
        left, entered = (to_rows(observation_space, one) for one in (following, observation))
        action = buffer.actions[rows, env]
        return {
            "observation": observation,
            "next_observation": following,
            "action": _unscaled(action, action_space) if scaled else action,
            "reward": buffer.rewards[rows, env],
            **{flag: column[rows, env] for flag, column in flags.items()},
            CUT: np.append((left[:-1] != entered[1:]).any(axis=1), True),
            OPENS: (oldest := np.arange(len(rows)) == 0),
            STEP: np.where(oldest & bool(buffer.full), LOST, 0),
            UNKNOWN: (buffer.dones[rows, env] != 0) & shared,
        }

    def read(selection: Selection) -> Iterator[Block]:
        for env in range(buffer.dones.shape[1] if len(rows) else 0):
            yield from slices(name, stream(env), env * len(rows))

    columns = ["observation", "next_observation", "action", "reward", *flags]
    return Source(name, columns, read, observation_space, action_space)


def _unscaled(actions: Array, space: Any) -> Array:
    """SB3's own arithmetic, so that these are the very numbers that the environment received."""
    low, high = space.low.ravel(), space.high.ravel()
    unscaled: Array = low + (0.5 * (actions + 1.0) * (high - low))
    return unscaled
