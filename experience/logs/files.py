"""Opening each source of a log by its kind."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from ...common.errors import WislstdError
from ...common.paths import require_content
from ...common.spaces import Space
from ..tables import ROW
from .arrays import open_memory, open_npz
from .columns import ColumnNames
from .csv import open_csv
from .episodic import open_imitation
from .hdf5 import open_hdf5
from .jsonl import open_jsonl
from .minari import open_minari
from .parquet import open_parquet
from .replay import is_buffer, open_buffer, open_pickle
from .source import Block, Selection, Source

__all__ = ["open_all"]

COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
TEXT = {".csv", ".tsv", ".jsonl", ".ndjson", ".json"}
IN_FOLDERS = {".parquet", ".pq", ".npz", ".hdf5", ".h5", *TEXT} - {".json"}


def open_all(log: Any, names: ColumnNames, space: Space | None) -> list[Source]:
    """One source for each file, dataset, data frame or buffer, with folders taken apart."""
    given = log if isinstance(log, list | tuple) else [log]
    if not given:
        raise WislstdError("The list of logs is empty.")
    sources, seen = [], set()
    for one in given:
        if not isinstance(one, str | os.PathLike):
            sources.append(open_buffer(one) if is_buffer(one) else open_memory(one, space))
            continue
        root = _located(Path(one).expanduser())
        for path in _files(root):
            if (identity := (path.stat().st_dev, path.stat().st_ino or path.resolve())) in seen:
                raise WislstdError(f"{path} is named twice, and its rows would count twice.")
            seen.add(identity)
            sources.append(_with_partitions(_open(path, names, space), path.relative_to(root)))
    return sources


def _located(path: Path) -> Path:
    if path.exists():
        return path.parent if path.name == "main_data.hdf5" and _is_minari(path.parent) else path
    datasets = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    if not (datasets / path).is_dir():
        raise WislstdError(f"{path} is neither a file nor a local Minari dataset.")
    return datasets / path


def _is_minari(path: Path) -> bool:
    folder = path / "data" if (path / "data").is_dir() else path
    stored = (folder / name for name in ("main_data.hdf5", "0"))
    return (folder / "metadata.json").is_file() and any(map(Path.exists, stored))


def _suffix(path: Path) -> str:
    inner = Path(path.stem).suffix.lower()
    return inner if path.suffix in COMPRESSED and inner in TEXT else path.suffix.lower()


def _files(root: Path) -> list[Path]:
    """A folder's logs, in the order of the numbers in their names: part-2 before part-10."""
    if root.is_file() or _is_minari(root):
        return [root]
    found = [
        path
        for path in root.rglob("*")
        if path.is_file()
        and _suffix(path) in IN_FOLDERS
        and not any(part.startswith((".", "_")) for part in path.relative_to(root).parts)
    ]
    if len(kinds := sorted(set(map(_suffix, found)))) != 1:
        held = f"files of several kinds ({', '.join(kinds)})" if kinds else "no log"
        raise WislstdError(f"{root} holds {held}. Name the files to read.")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), str(path)))


def _open(path: Path, names: ColumnNames, space: Space | None) -> Source:
    require_content(path)
    match _suffix(path) if path.is_file() else None:
        case None:
            return open_minari(path)
        case ".npz":
            source = open_npz(path)
            by_episode = {"obs", "acts", "rews", "terminal", "indices"} <= {*source.columns}
            return open_imitation(path) if by_episode else source
        case ".parquet" | ".pq":
            return open_parquet(path)
        case ".csv" | ".tsv":
            return open_csv(path, names)
        case ".jsonl" | ".ndjson" | ".json":
            return open_jsonl(path)
        case ".hdf5" | ".h5":
            return open_hdf5(path)
        case ".pkl" | ".pickle":
            return open_pickle(path, space)
    raise WislstdError(
        f"{path} is not a log. Name .npz, .parquet, .csv, .tsv, .jsonl or .hdf5 files, a folder of "
        "them, a replay buffer's .pkl or a Minari dataset."
    )


def _with_partitions(source: Source, relative: Path) -> Source:
    """With the columns that a partitioned dataset keeps in its folders' names, as `episode=3`."""
    pairs = (unquote(folder).partition("=") for folder in relative.parts[:-1])
    fixed = {key: value for key, sign, value in pairs if sign and key not in source.columns}

    def read(selection: Selection) -> Iterator[Block]:
        stored = {ours: [c for c in some if c not in fixed] for ours, some in selection.items()}
        for block in source.read({**stored, "": source.columns[: not any(stored.values())]}):
            yield block | {key: np.full(len(block[ROW]), value) for key, value in fixed.items()}

    return replace(source, columns=[*source.columns, *fixed], read=read) if fixed else source
