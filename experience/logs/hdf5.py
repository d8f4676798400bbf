"""HDF5 logs: flat, as D4RL and d3rlpy 1 write them, or by episode, as d3rlpy 2 does."""

from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import blocks, wanted
from .episodic import in_sequence, last_row
from .source import Block, Selection, Source, reading, require_extra

__all__ = ["open_hdf5"]

BY_KEY = ("observations", "next_observations", "observation", "next_observation", "obs", "next_obs")
"""A group of such a name is a Dict observation. Other groups' members are columns, as `a/b`."""


def open_hdf5(path: Path) -> Source:
    """A file whose datasets are read a slice at a time."""
    require_extra("h5py", "hdf5", path)
    import h5py

    def column(item: Any) -> Any:
        return {k: column(part) for k, part in item.items()} if hasattr(item, "items") else item

    def read(selection: Selection) -> Iterator[Block]:
        with reading(path), h5py.File(path, "r") as file:
            if "num_episodes" in file and "columns" in file:
                yield from in_sequence(str(path), _d3rlpy_episodes(file))
            else:
                arrays = {name: column(file[name]) for name in wanted(selection)}
                yield from blocks(str(path), selection, arrays)

    with reading(path), h5py.File(path, "r") as file:
        if "num_episodes" in file and "columns" in file:
            names = ["observation", "action", "reward", "terminated", "truncated"]
        else:
            file.visit((names := []).append)
            names = [
                name
                for name in names
                if name in BY_KEY
                or (name.partition("/")[0] not in BY_KEY and getattr(file[name], "shape", None))
            ]
    return Source(str(path), names, read)


def _d3rlpy_episodes(file: Any) -> Iterator[tuple[int, Block]]:
    for number in range(int(file["num_episodes"][()])):
        whole = f"observations_{number}"
        parts = takewhile(file.__contains__, (f"{whole}_{part}" for part in count()))
        seen = file[whole][()] if whole in file else tuple(file[part][()] for part in parts)
        reward, terminated = file[f"rewards_{number}"][()], file[f"terminated_{number}"][()]
        yield (
            number,
            {
                "observation": seen,
                "action": np.asarray(file[f"actions_{number}"]),
                "reward": reward,
                "terminated": last_row(len(reward), terminated),
                "truncated": last_row(len(reward), not terminated),
            },
        )
