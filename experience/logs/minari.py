"""Minari datasets, read without building their environment."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...common.arrays import Array
from ...common.errors import WislstdError
from .episodic import episode_block, in_sequence
from .source import Block, Selection, Source, reading, require_extra

__all__ = ["open_minari"]

STORED = ("observation", "next_observation", "action", "reward", "terminated", "truncated")


def open_minari(path: Path) -> Source:
    """A dataset's folder or its local id. Info keys are its further columns, nested as `a/b`."""
    require_extra("minari", "minari", path)
    from minari.dataset.minari_storage import MinariStorage

    folder = path / "data" if (path / "data").is_dir() else path
    with reading(path):
        metadata = json.loads((folder / "metadata.json").read_bytes())
        if not {"observation_space", "action_space"} <= metadata.keys():
            # Minari would get them by running the entry point that the file names.
            raise WislstdError(f"{path} does not store its spaces. Save it with a newer Minari.")
        storage = MinariStorage.read(folder)
        episodes = range(storage.total_episodes)
        infos = [_flat(episode["infos"]) for episode in storage.get_episodes(episodes[:1])]
    keys = [
        key for info in infos for key in info if key not in (*STORED, "episode", "env", "env_id")
    ]

    def blocks(selection: Selection) -> Iterator[tuple[int, Block]]:
        with reading(path):
            for episode in storage.get_episodes(episodes):
                if not len(episode["rewards"]):
                    continue
                theirs = ("actions", "rewards", "terminations", "truncations")
                columns = {
                    ours: episode[name] for ours, name in zip(STORED[2:], theirs, strict=True)
                }
                for ours, names in selection.items():
                    for key in set(names) - set(STORED):
                        columns[key] = _info(path, episode, key, before=ours == "action_mask")
                number = episode["id"]
                yield number, episode_block(str(path), number, episode["observations"], columns)

    def read(selection: Selection) -> Iterator[Block]:
        return in_sequence(str(path), blocks(selection))

    return Source(
        str(path), [*STORED, *keys], read, storage.observation_space, storage.action_space
    )


def _info(path: Path, episode: Mapping[str, Any], key: str, *, before: bool) -> Array:
    """One info per action. Of T + 1 rows, the first came with the reset, before any action."""
    n, values = len(episode["rewards"]), np.atleast_1d(_flat(episode["infos"]).get(key, []))
    if len(values) not in (n, n + 1):
        raise WislstdError(
            f"{path}, episode {episode['id']}: info {key!r} has {len(values)} rows for {n} steps. "
            f"It needs {n} or {n + 1}."
        )
    return values[:n] if before else values[-n:]


def _flat(infos: Mapping[str, Any] | None) -> dict[str, Any]:
    flat = {}
    for key, value in (infos or {}).items():
        if isinstance(value, Mapping):
            flat.update({f"{key}/{inner}": item for inner, item in _flat(value).items()})
        else:
            flat[key] = value
    return flat
