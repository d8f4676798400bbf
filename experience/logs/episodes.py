"""Checked rows as whole episodes, one after another."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...common.arrays import BoolArray
from ...common.memory import require_memory
from ..boundaries.dependence import keys
from ..boundaries.repair import CONTINUED, Note
from ..tables import (
    CUT,
    FILE,
    FOLLOWS,
    OPENS,
    ROW,
    STEP,
    STREAM,
    UNKNOWN,
    Table,
    ahead,
    ends,
    join,
    take,
    with_next,
)
from ..transitions import LOST
from .checks import ROUNDING, Checker, Log
from .columns import FLAGS
from .source import BATCH_ROWS

__all__ = ["Interleaving", "link", "rebatch"]

RECENT_IDS = 4096


class Interleaving:
    """Sorts rows by their episode or environment, in the order of each episode's first row.

    Args:
        logs: The sources.
        checker: Reads their ids and flags.
        environments: If above 1, the rows alternate among this many.
    """

    def __init__(self, logs: Sequence[Log], checker: Checker, environments: int) -> None:
        self._environments = environments
        self._by_episode = "episode" in logs[0].selection
        self._by_env = "env" in logs[0].selection or environments > 1
        self._loose: list[int] = []
        """The positions of the rows that are the last of their id, yet carry no flag."""
        self._strays: set[int] = set()
        """Those of them that come alone after their id's end."""
        self._find_loose_ends(logs, checker)

    def untangle(self, tables: Iterable[Table], note: Note) -> Iterator[Table]:
        """The same rows, episodes one after another. Those with no flag at the end are cut off."""
        loose, strays = (
            np.sort([*rows, np.iinfo(int).max]) for rows in (self._loose, self._strays)
        )
        running: dict[str, int] = {}
        begun: set[str] = set()
        waiting: list[Table] = []
        n_seen = n_new = n_held = 0
        first_end = np.inf
        for table in tables:
            positions, ids = np.arange(n_seen, n_seen + len(table[ROW])), self._ids(table, n_seen)
            cut, stray = (
                rows[rows.searchsorted(positions)] == positions for rows in (loose, strays)
            )
            table = {**table, "truncated": table["truncated"] | cut, CUT: table[CUT] | cut}
            starts, opens = [], np.zeros(len(ids), bool)
            for position, (name, ended) in enumerate(zip(ids, ends(table).tolist(), strict=True)):
                starts.append(running.setdefault(name, n_seen + position))
                if ended:
                    del running[name]
                if self._by_env and (env := name.partition("/")[0]) not in begun:
                    opens[position] = True
                    begun.add(env)
            if not self._by_env:
                first_end = positions[ends(table)].astype(float).min(initial=first_end)
                opens = (positions == starts) & (positions <= first_end)
            table |= {"episode": np.array(starts), OPENS: table[OPENS] | opens}
            if stray.any():
                note("Dropped the one row that an episode id has after its end. It only resets.")
                table = take(table, ~stray)
            waiting.append(table)
            n_seen, n_new = n_seen + len(ids), n_new + len(ids)
            if n_new < n_held and running:  # Sorting only when the rows double keeps it linear.
                continue
            require_memory(
                3 * sum(column.nbytes for table in waiting for column in table.values()),
                "Holding the log's interleaved episodes",
                "Sort the log by episode.",
            )
            joined = join(waiting)
            order = np.argsort(joined["episode"], kind="stable")
            n_ready = int(np.sum(joined["episode"] <= min(running.values(), default=n_seen)))
            waiting, n_new, n_held = [take(joined, order[n_ready:])], 0, len(order) - n_ready
            yield take(joined, order[:n_ready])

    def _ids(self, table: Table, position: int) -> list[str]:
        if self._environments == 1:
            return list(table["episode"])
        env = (position + np.arange(len(table[ROW]))) % self._environments
        return list(env.astype(str).astype(object) + "/" + table.get("episode", ""))

    def _find_loose_ends(self, logs: Sequence[Log], checker: Checker) -> None:
        """This pass over the ids is what lets an episode with no flag go before the log ends."""
        running: dict[str, int] = {}
        ended: dict[str, int] = {}
        padding: dict[int, tuple[Log, str, int]] = {}
        position, n_ends, opening = 0, 0, None

        def close() -> None:
            self._loose += running.values()
            running.clear()
            ended.clear()

        for log in logs:
            few = {"episode", "env", *FLAGS} if log.source.by_column else log.selection.keys()
            selection = {name: log.selection[name] for name in log.selection if name in few}
            for block, raw in enumerate(log.source.read(selection or log.selection)):
                table = checker.ends(log, raw)
                ids = self._ids(table, position)
                if block == 0 and self._by_episode:
                    # A file that opens with the same id as the one before numbers its episodes
                    # afresh, unless that episode still runs and `link` can test the join.
                    testable = ids[0] in running and "next_observation" in log.selection
                    if ids[0] == opening and not testable:
                        close()
                    opening, ended = ids[0], {}
                flags = zip(
                    table[ROW].tolist(), ends(table).tolist(), table[CUT].tolist(), strict=True
                )
                for name, (row, last, cut) in zip(ids, flags, strict=True):
                    if name in running:
                        self._strays.discard(running[name])
                    elif self._by_episode and name in ended:
                        if not last:
                            self._strays.add(position)
                        if ended[name] == position - 1:
                            padding[position] = log, name, row
                    running[name] = position
                    if last:
                        del running[name]
                        if not cut:
                            ended[name], n_ends = position, n_ends + 1
                        if len(ended) > 2 * RECENT_IDS:
                            ended = dict(list(ended.items())[RECENT_IDS:])
                    position += 1
        close()
        if 2 * len(self._strays) <= n_ends:  # They are then new episodes under reused ids.
            self._strays.clear()
        if padded := padding.keys() - self._strays:
            log, name, row = padding[min(padded)]
            problem = f"episode {name!r} goes on after its end. Remove any padding."
            raise log.refusal("episode", row, 0, problem)


def link(tables: Iterable[Table], logs: Sequence[Log], *, regrouped: bool) -> Iterator[Table]:
    """Check that each row leads to the next, or derive `next_observation` if it is missing.

    Args:
        tables: Episodes one after another.
        logs: Their sources.
        regrouped: Whether an episode may come after another environment's.
    """
    derived = "next_observation" not in logs[0].selection
    reached = np.empty(0, np.uint64)
    before = {"begins": True, "follows": False, "lost": False, "opens": True}
    for table, after in with_next(tables):
        flagged, new_file = ends(table), table[FILE] != ahead(table, after, FILE)
        final = (np.arange(len(flagged)) == len(flagged) - 1) & (after is None)
        if derived:
            cut = (final | (new_file & (not regrouped))) & ~flagged
            following, leads_on = ahead(table, after, "observation"), ~cut
            table = {**table, "next_observation": following, UNKNOWN: flagged | cut}
        else:
            leads_on = _leads_on(table, after, logs, ~(flagged | new_file | final))
            cut = (new_file | (final & table[UNKNOWN])) & ~leads_on & ~flagged
        table = {**table, "truncated": table["truncated"] | cut, CUT: table[CUT] | cut}
        next_row = {
            "begins": flagged | cut,
            "follows": leads_on,
            "lost": cut & derived,
            "opens": table[CUT] | (new_file & ~leads_on),
        }
        begins, follows, lost, opens = (np.append(before[n], next_row[n][:-1]) for n in before)
        before = {name: column[-1] for name, column in next_row.items()}
        opens = table[OPENS] | (opens & (not regrouped))
        if regrouped:
            follows = np.full(len(begins), derived)
        if regrouped and not derived:
            ended = keys(table["next_observation"][flagged])
            reached = np.append(reached[-RECENT_IDS:], ended)
            follows[begins] = np.isin(keys(table["observation"][begins]), reached)
        step = np.where(begins, np.where(lost, LOST, table[STEP]), CONTINUED)
        follows &= ~opens & (step == 0)
        yield {**table, STEP: step, STREAM: np.zeros_like(step), OPENS: opens, FOLLOWS: follows}


def _leads_on(table: Table, after: Table | None, logs: Sequence[Log], must: BoolArray) -> BoolArray:
    """Whether each next observation is the next row's observation, as it must be on some rows."""
    left, seen = table["next_observation"], table["observation"]
    leads_on: BoolArray = np.append((left[:-1] == seen[1:]).all(axis=1), False) & ~table[UNKNOWN]
    rows = np.flatnonzero(~leads_on)
    entered = np.vstack([seen[rows[:-1] + 1], (after or table)["observation"][:1]])
    slack = ROUNDING * np.abs(entered) if entered.dtype.kind == "f" else 0
    gaps = (np.abs(left[rows] - entered) > slack) | table[UNKNOWN][rows, None]
    leads_on[rows] = ~gaps.any(axis=1)
    for i, component in np.argwhere(gaps & must[rows, None])[:1]:
        row = rows[i]
        problem = (
            f"there is a gap between {left[row, component]} and the observation "
            f"{entered[i, component]} of row {ahead(table, after, ROW)[row]}. Set truncated where "
            "an episode is cut off, or add an episode or env column if episodes are interleaved."
        )
        if table[UNKNOWN][row]:
            problem = "it is empty or NaN, which only an episode's last row may be."
        raise logs[table[FILE][row]].refusal(
            "next_observation", table[ROW][row], component, problem
        )
    return leads_on


def rebatch(tables: Iterable[Table]) -> Iterator[Table]:
    """Cut at every `BATCH_ROWS` rows, so that no result can depend on the format."""
    waiting: list[Table] = []
    room = BATCH_ROWS
    for table in tables:
        while (n_rows := len(table[ROW])) >= room:
            yield join([*waiting, take(table, slice(room))])
            table, waiting, room = take(table, slice(room, None)), [], BATCH_ROWS
        if n_rows:
            waiting.append(table)
            room -= n_rows
    if waiting:
        yield join(waiting)
