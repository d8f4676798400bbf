"""Reading logged transitions, whatever their format."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from ...common.errors import WislstdError
from ...common.spaces import Space
from ..transitions import Transitions
from .arrays import open_memory, open_npz, open_parquet
from .checks import Checker, Log
from .columns import ColumnMap, ColumnNames
from .csv import open_csv
from .episodes import FILE, link, loose_ends, rebatch, untangle
from .minari import open_minari
from .source import ROW, Source, Table

__all__ = ["LogSource", "log_space", "read_log"]


class DataFrame(Protocol):
    """Named columns, as in pandas, Polars or Arrow."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


OneSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | DataFrame
LogSource: TypeAlias = OneSource | Sequence[OneSource]


def read_log(
    source: LogSource,
    *,
    columns: ColumnMap | None = None,
    observation_space: Space | None = None,
    action_space: Space | None = None,
    behavior_optional: bool = False,
) -> Iterator[Transitions]:
    """Stream a log as checked batches of 50,000 rows, episodes one after another.

    Missing files and columns are refused at once, and bad cells when their batch is reached.
    Observations and actions come as int64 if they are discrete, and otherwise as float64.

    Args:
        source: An .npz, Parquet or CSV file, a Minari dataset's folder or local id, a mapping of
            arrays, a data frame, or a list of these.
        columns: The source's names for our columns, such as `{"reward": "r"}`. A vector may be
            given as several columns. For Minari, the names are info keys.
        observation_space: The space that the observations must fit.
        action_space: The space that the actions must fit.
        behavior_optional: Accept a log without behavior probabilities, and leave them as NaN
            for `estimate_behavior` to fill in.
    """
    names = ColumnNames(columns)
    logs = [
        Log(opened, names.select(opened, behavior_optional=behavior_optional))
        for opened in _open_all(source, names, observation_space)
    ]
    for log in logs[1:]:
        if differing := _contents(log) ^ _contents(logs[0]):
            raise WislstdError(
                f"Only one of {logs[0].source.name} and {log.source.name} has {min(differing)}. "
                "Logs that are read together need the same columns."
            )
    return _transitions(logs, Checker(observation_space, action_space))


def log_space(source: LogSource) -> Space | None:
    """The observation space that a log stores, if it stores one."""
    stored = (opened.observation_space for opened in _open_all(source, ColumnNames(None), None))
    return next((space for space in stored if space is not None), None)


def _transitions(logs: Sequence[Log], checker: Checker) -> Iterator[Transitions]:
    tables: Iterator[Table] = (
        {**table, FILE: np.full(len(table[ROW]), file)}
        for file, log in enumerate(logs)
        for table in checker.tables(log)
    )
    if "episode" in logs[0].selection:
        tables = untangle(tables, loose_ends(logs, checker))
    empty = True
    for table in rebatch(link(tables, logs)):
        empty = False
        yield Transitions(**{n: c for n, c in table.items() if n not in (ROW, FILE, "episode")})
    if empty:
        raise WislstdError(f"{logs[0].source.name} holds no transitions.")


def _contents(log: Log) -> set[str]:
    return {name.replace("_log", "") for name in log.selection} - {"truncated"}


def _open_all(source: LogSource, names: ColumnNames, space: Space | None) -> list[Source]:
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise WislstdError("The list of logs is empty.")
    return [
        _open(Path(one).expanduser(), names)
        if isinstance(one, str | os.PathLike)
        else open_memory(one, space)
        for one in sources
    ]


def _open(path: Path, names: ColumnNames) -> Source:
    if not path.exists():
        datasets = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
        if not (datasets / path).is_dir():
            raise WislstdError(f"{path} is neither a file nor a local Minari dataset.")
        path = datasets / path
    if (path / "data/metadata.json").is_file() or (path / "metadata.json").is_file():
        return open_minari(path)
    match path.suffix.lower() if path.is_file() else None:
        case ".npz":
            return open_npz(path)
        case ".parquet" | ".pq":
            return open_parquet(path)
        case ".csv" | ".tsv":
            return open_csv(path, names)
    raise WislstdError(
        f"{path} is not a log. Name .npz, .parquet, .csv or .tsv files, or a Minari dataset."
    )
