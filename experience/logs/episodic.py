"""Formats that store an episode at a time: Minari's, d3rlpy's and imitation's."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...common.archive import read_arrays
from ...common.errors import WislstdError
from ..tables import CUT
from .arrays import each_array, slices
from .source import Block, Selection, Source

__all__ = ["episode_block", "in_sequence", "open_imitation"]


def episode_block(name: str, number: int, observations: Any, columns: Block) -> Block:
    """An episode of T rewards, with its T + 1 observations as two columns."""
    n = len(columns["reward"])

    def require_last(part: Any) -> None:
        if len(part) != n + 1:
            raise WislstdError(
                f"{name}, episode {number} has {len(part)} observations for {n} steps. It needs "
                f"{n + 1}: the reset's, and one after each step."
            )

    each_array(require_last, observations)
    return {
        "observation": each_array(lambda part: part[:-1], observations),
        "next_observation": each_array(lambda part: part[1:], observations),
        **columns,
    }


def in_sequence(name: str, episodes: Iterator[tuple[int, Mapping[str, Any]]]) -> Iterator[Block]:
    """Numbered episodes as blocks of one log. One that has no flag at its end is cut off."""
    start = 0
    for number, episode in episodes:
        n = len(episode["reward"])
        yield from slices(f"{name}, episode {number}", {**episode, CUT: last_row(n)}, start)
        start += n


def last_row(n: int, flag: Any = True) -> Any:
    """An episode's flag as a column."""
    return (np.arange(n) == n - 1) & bool(flag)


def open_imitation(path: Path) -> Source:
    """Trajectories in an .npz file, split at `indices`. Their `terminal` includes time limits."""

    def episodes() -> Iterator[tuple[int, Block]]:
        arrays = read_arrays(path, ("obs", "acts", "rews", "terminal", "indices"))
        splits = arrays["indices"].astype(np.int64)
        observations = np.split(arrays["obs"], splits + np.arange(1, len(splits) + 1))
        steps = (np.split(arrays[name], splits) for name in ("acts", "rews"))
        for number, (seen, action, reward, done) in enumerate(
            zip(observations, *steps, arrays["terminal"], strict=False)
        ):
            columns = {"action": action, "reward": reward, "done": last_row(len(reward), done)}
            yield number, episode_block(str(path), number, seen, columns)

    def read(selection: Selection) -> Iterator[Block]:
        return in_sequence(str(path), episodes())

    return Source(str(path), ["observation", "next_observation", "action", "reward", "done"], read)
