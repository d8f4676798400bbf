"""Checked rows as whole episodes, one after another."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...common.memory import require_memory
from .checks import ROUNDING, Checker, Log
from .source import BATCH_ROWS, ROW, Table

__all__ = ["FILE", "link", "loose_ends", "rebatch", "untangle"]

FILE = "file"
"""The column that holds each row's index in the list of logs."""


def loose_ends(logs: Sequence[Log], checker: Checker) -> list[list[int]]:
    """For each file, the rows that are the last of their episode id yet carry no flag.

    This pass over the ids is what lets `untangle` release such an episode before the log ends.
    """
    ends: list[list[int]] = [[] for _ in logs]
    running: dict[str, tuple[int, int]] = {}
    opening = None

    def close() -> None:
        for file, row in running.values():
            ends[file].append(row)
        running.clear()

    for file, log in enumerate(logs):
        names = {"episode", "terminated", "truncated"} & log.selection.keys()
        just_ended = None
        for block, raw in enumerate(log.source.read({n: log.selection[n] for n in names})):
            table = checker.ends(log, raw)
            ids, last = table["episode"], table["terminated"] | table["truncated"]
            if block == 0:
                # A file that opens with the same id as the one before numbers its episodes
                # afresh, unless that episode still runs and `link` can test the join.
                testable = ids[0] in running and "next_observation" in log.selection
                if ids[0] == opening and not testable:
                    close()
                opening = ids[0]
            for episode, row, ended in zip(ids, table[ROW].tolist(), last.tolist(), strict=True):
                if episode == just_ended:
                    problem = f"episode {episode!r} goes on after its end. Remove any padding."
                    raise log.refusal("episode", row, 0, problem)
                running[episode], just_ended = (file, row), None
                if ended:
                    just_ended = episode
                    del running[episode]
    close()
    return ends


def untangle(tables: Iterable[Table], ends: Sequence[Sequence[int]]) -> Iterator[Table]:
    """Put interleaved episodes in the order of their first rows, and truncate the loose ends."""
    loose = [np.sort([*rows, np.iinfo(np.int64).max]) for rows in ends]
    running: dict[str, int] = {}
    waiting: list[Table] = []
    n_seen = n_new = n_held = 0
    for table in tables:
        rows = loose[table[FILE][0]]
        table["truncated"] |= rows[np.searchsorted(rows, table[ROW])] == table[ROW]
        last = (table["terminated"] | table["truncated"]).tolist()
        starts = []
        for position, (episode, ended) in enumerate(
            zip(table["episode"], last, strict=True), n_seen
        ):
            starts.append(running.setdefault(episode, position))
            if ended:
                del running[episode]
        waiting.append({**table, "episode": np.array(starts)})
        n_seen, n_new = n_seen + len(last), n_new + len(last)
        if n_new < n_held and running:  # Sorting only when the rows have doubled keeps it linear.
            continue
        require_memory(
            3 * sum(column.nbytes for table in waiting for column in table.values()),
            "Holding the log's interleaved episodes",
            "Sort the log by episode.",
        )
        joined = _join(waiting)
        order = np.argsort(joined["episode"], kind="stable")
        n_ready = int(np.sum(joined["episode"] <= min(running.values(), default=n_seen)))
        waiting, n_new, n_held = [_take(joined, order[n_ready:])], 0, len(order) - n_ready
        yield _take(joined, order[:n_ready])


def link(tables: Iterable[Table], logs: Sequence[Log]) -> Iterator[Table]:
    """Check that each row leads to the next, or derive `next_observation` if it is missing."""
    tail: list[Table] = []
    for table in tables:
        joined = _join([*tail, table])
        # What becomes of a row depends on the two after it.
        tail = [_take(joined, slice(-2, None))]
        yield _linked(joined, logs, max(len(joined[ROW]) - 2, 0))
    for table in tail:
        yield _linked(table, logs, len(table[ROW]))


def rebatch(tables: Iterable[Table]) -> Iterator[Table]:
    """Cut at every `BATCH_ROWS` rows, so that no result can depend on the format."""
    waiting: list[Table] = []
    n_rows = 0
    for table in tables:
        waiting.append(table)
        n_rows += len(table[ROW])
        while n_rows >= BATCH_ROWS:
            joined = _join(waiting)
            yield _take(joined, slice(BATCH_ROWS))
            waiting, n_rows = [_take(joined, slice(BATCH_ROWS, None))], n_rows - BATCH_ROWS
    if n_rows:
        yield _join(waiting)


def _linked(table: Table, logs: Sequence[Log], n_rows: int) -> Table:
    observation, terminated = table["observation"], table["terminated"]
    truncated = table["truncated"].copy()
    last = terminated | truncated
    if "next_observation" not in table:
        following = np.where(last[:, None], observation, np.roll(observation, -1, axis=0))
        # Where a cut-off episode went is unknown, so it ends one row earlier.
        unknown = truncated & ~terminated
        truncated[:-1] |= unknown[1:] & ~last[:-1]
        linked = {**table, "next_observation": following, "truncated": truncated}
        return _take(linked, np.flatnonzero(~unknown[:n_rows]))

    left, entered = table["next_observation"][:-1], observation[1:]
    slack = ROUNDING * np.abs(entered) if entered.dtype.kind == "f" else 0
    gaps = (np.abs(left - entered) > slack) & ~last[:-1, None]
    new_file = table[FILE][:-1] != table[FILE][1:]
    truncated[:-1] |= new_file & gaps.any(axis=1)
    gaps[new_file] = False
    if gaps.any():
        i, component = np.argwhere(gaps)[0]
        raise logs[table[FILE][i]].refusal(
            "next_observation",
            table[ROW][i],
            component,
            f"there is a gap between {left[i, component]} and the observation "
            f"{entered[i, component]} of row {table[ROW][i + 1]}. Set truncated where an episode "
            "is cut off, or add an episode column if episodes are interleaved.",
        )
    return _take({**table, "truncated": truncated}, slice(n_rows))


def _take(table: Table, rows: slice | np.ndarray) -> Table:
    return {name: column[rows] for name, column in table.items()}


def _join(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
