"""Reading logged transitions, whatever their format."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any, Protocol, TypeAlias

import numpy as np

from ...common.errors import WislstdError
from ...common.spaces import Space
from ..boundaries.dependence import keys
from ..boundaries.limits import time_limit
from ..boundaries.repair import Boundaries, Note, drop_unknown
from ..tables import FILE, ROW, Table, public
from ..transitions import LOST, Transitions
from .cells import Categories, Labels
from .checks import Checker, Log
from .columns import FLAGS, ColumnMap, ColumnNames
from .episodes import Interleaving, link, rebatch
from .files import open_all
from .order import environments, require_sequence, require_single_steps
from .source import Source

__all__ = ["LogSource", "log_space", "open_logs", "read_log"]

logger = logging.getLogger(__name__)

SAME_ROWS = 1000


class DataFrame(Protocol):
    """Named columns, as in pandas, Polars or Arrow."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


class ReplayBuffer(Protocol):
    """One of SB3's."""

    observations: Any
    pos: int


OneSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | DataFrame | ReplayBuffer
LogSource: TypeAlias = OneSource | Sequence[OneSource]


def read_log(
    source: LogSource,
    *,
    columns: ColumnMap | None = None,
    observation_space: Space | None = None,
    action_space: Space | None = None,
    behavior_optional: bool = False,
    horizon: int | None = None,
    categories: Categories | None = None,
    note: Note | None = None,
) -> Iterator[Transitions]:
    """Stream a log as checked batches of 50,000 rows, episodes one after another.

    Missing files and columns are refused at once, and bad cells when their batch is reached.
    Observations and actions come as int64 if they are discrete, and otherwise as float64, but for
    observations that are float32 already.

    Args:
        source: A file or a folder of files, a Minari dataset's folder or local id, a mapping of
            arrays, a data frame, an SB3 replay buffer, or a list of these.
        columns: The source's names for our columns, such as `{"reward": "r"}`. A vector may be
            given as several columns, and an empty list leaves a column unread. For Minari, the
            names are info keys.
        observation_space: The space that the observations must fit.
        action_space: The space that the actions must fit.
        behavior_optional: Accept a log without behavior probabilities, and leave them as NaN.
        horizon: An episode that is cut off after this many steps counts as terminated.
        categories: The labels of text columns that have numbers already. New ones are added.
        note: Is told each repair, once. By default it is logged as a warning.
    """
    note = cache(note or logger.warning)
    logs = open_logs(source, columns, observation_space, behavior_optional, note)
    checker = Checker(observation_space, action_space, Labels(categories, note), note)
    return _transitions(logs, checker, horizon, note)


def log_space(source: LogSource) -> Space | None:
    """The observation space that a log stores, if it stores one."""
    stored = (one.observation_space for one in open_all(source, ColumnNames(None, str), None))
    return next((space for space in stored if space is not None), None)


def open_logs(
    source: LogSource,
    columns: ColumnMap | None,
    space: Space | None,
    behavior_optional: bool,
    note: Note,
) -> list[Log]:
    """Each source, with its columns matched to ours."""
    names = ColumnNames(columns, note)
    logs = [
        _matched(opened, {**names.select(opened, space, behavior_optional=behavior_optional)})
        for opened in open_all(source, names, space)
    ]
    for log in logs[1:]:
        if differing := _contents(log) ^ _contents(logs[0]):
            raise WislstdError(
                f"Only one of {logs[0].source.name} and {log.source.name} has {min(differing)}. "
                "Logs that are read together need the same columns."
            )
    return logs


def _matched(source: Source, selection: dict[str, Sequence[str]]) -> Log:
    """Other programs use the names `start` and `step` too, so they count only if they agree."""
    if not {"shortened", "dropped_reward"} <= selection.keys():
        selection.pop("shortened", None), selection.pop("dropped_reward", None)
    start, step = selection.pop("start", None), selection.pop("step", None)
    if start and step:
        try:
            block = next(source.read({**selection, "start": start, "step": step}))
            if (
                block[step[0]].dtype.kind == "i"
                and (block[start[0]] == (block[step[0]] == 0)).all()
            ):
                selection["step"] = step
        except (StopIteration, ValueError):
            pass
    return Log(source, selection)


def _contents(log: Log) -> set[str]:
    names = {"terminated" if name in FLAGS else name.replace("_log", "") for name in log.selection}
    return names - {"step", "shortened", "dropped_reward"}


def _transitions(
    logs: Sequence[Log], checker: Checker, horizon: int | None, note: Note
) -> Iterator[Transitions]:
    selected = {name for log in logs for name in log.selection}
    derived = "next_observation" not in selected and not {"episode", "env"} & selected
    mender = partial(Boundaries, note, numbered="step" in selected, derived=derived)
    limit = None
    if any({*FLAGS} & log.selection.keys() == {"done"} for log in logs):
        limit = time_limit(map(mender().mend, _episodes(logs, checker, note)))
        note(
            "No time limit shows in the lengths of episodes, so done is read as terminated."
            if limit is None
            else f"Episodes that are done after {limit.steps} steps are read as cut off by a time "
            "limit. If the task itself ends there, map terminated to that column."
        )
    boundaries = mender(limit, horizon)
    optional = {
        ("start", "step"): "step" in selected,
        ("shortened", "dropped_reward"): "shortened" in selected,
    }
    for table in rebatch(drop_unknown(map(boundaries.mend, _episodes(logs, checker, note)))):
        optional["start", "step"] |= bool((table["step"] == LOST).any())
        optional["shortened", "dropped_reward"] |= bool(table["shortened"].any())
        left_out = {
            "episode",
            *(name for names in optional if not optional[names] for name in names),
        }
        yield Transitions(**{n: column for n, column in public(table).items() if n not in left_out})
        selected.clear()
    if selected:
        raise WislstdError(f"{logs[0].source.name} holds no transitions.")


def _episodes(logs: Sequence[Log], checker: Checker, note: Note) -> Iterator[Table]:
    """The rows as they are written, but with episodes one after another."""
    tables = rebatch(_checked(logs, checker))
    if (head := next(tables, None)) is None:
        return
    tables, count = chain([head], tables), 1
    name, selection = logs[0].source.name, logs[0].selection.keys()
    regrouped = bool({"episode", "env"} & selection)
    if not {*FLAGS} & selection:
        require_single_steps(name, head)
        note("The log has no flags, so each row is read as an episode of one step.")
    elif "next_observation" not in selection and not regrouped:
        require_sequence(name, head, flags_limits=bool({"truncated", "done"} & selection))
    elif "next_observation" in selection and (count := environments(head)) > 1:
        note(f"The rows alternate among {count} environments, and are sorted by episode.")
    del head
    if regrouped := regrouped or count > 1:
        tables = rebatch(Interleaving(logs, checker, count).untangle(tables, note))
    yield from link(tables, logs, regrouped=regrouped)


def _checked(logs: Sequence[Log], checker: Checker) -> Iterator[Table]:
    beginnings: dict[bytes, str] = {}
    for file, log in enumerate(logs):
        for block, table in enumerate(checker.tables(log)):
            if block == 0 and len(logs) > 1 and os.path.exists(log.source.name):
                _require_other_rows(log.source.name, table, beginnings)
            yield {**table, FILE: np.full(len(table[ROW]), file)}


def _require_other_rows(name: str, table: Table, beginnings: dict[bytes, str]) -> None:
    """Refuse a copy of an earlier file, in any format, by a beginning too varied for chance."""
    columns = (table[column][:SAME_ROWS] for column in ("observation", "action", "reward"))
    rows = keys(np.column_stack(list(columns)).astype(np.float32))
    if len(rows) == SAME_ROWS and np.mean(rows[1:] != rows[:-1]) > 0.1:
        earlier = beginnings.setdefault(keys(rows.view(np.int32)[None]).tobytes(), name)
        if earlier != name:
            raise WislstdError(f"{name} repeats the rows of {earlier}, which would count twice.")
