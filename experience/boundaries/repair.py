"""Numbering the steps of episodes, and mending the rows at their ends."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ...common.arrays import Array, BoolArray
from ...common.errors import WislstdError
from ..tables import (
    DONE,
    FILE,
    FOLLOWS,
    OPENS,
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
from ..transitions import LOST, count_steps, next_step
from .dependence import keys
from .limits import TimeLimit
from .resets import Resets

Note = Callable[[str], object]
"""Is told each repair, in one line, as often as it is made."""

CONTINUED = -2
"""In `STEP`: the count goes on from the same stream's rows in the last table."""
ENOUGH_EPISODES = 20
EVIDENCE_ROWS = 10_000


class Boundaries:
    """Mends consecutive tables, each on its own evidence and that of the ones before.

    Args:
        note: Is told each repair.
        limit: The time limit that hides in the `DONE` flags.
        horizon: The number of steps after which nothing more can be earned.
        numbered: Whether the rows came with their step numbers, which then settle any doubt.
        derived: Whether each unknown next observation is a copy of the next row's observation.
    """

    def __init__(
        self,
        note: Note,
        limit: TimeLimit | None = None,
        horizon: int | None = None,
        *,
        numbered: bool = False,
        derived: bool = False,
    ) -> None:
        self._note, self._limit, self._horizon = note, limit, horizon
        self._trusted, self._derived = numbered, derived
        self._upcoming: dict[int, int] = {}
        self._recent: dict[str, list[Table]] = defaultdict(list)
        """The latest rows that each judge has seen."""
        self._verdicts: dict[float, bool] = {}
        """For each reward that rows after an end have paid, whether those rows only reset."""
        self._resetting_file: int | None = None
        """A file that has such rows has them throughout."""
        self._shows_resets = False

    def mend(self, table: Table) -> Table:
        """The real steps, with `start` and `step`. `drop_unknown` is still to be applied."""
        resets = self._by_file(table, self._reset_rows)
        mended = self._numbered(table, resets)
        if resets.any():
            self._note(
                "Dropped the row after each episode's end, which only resets the environment, as "
                "in a Gymnasium vector loop."
            )
            mended[UNKNOWN] = table[UNKNOWN] & ~np.append(resets[1:] & self._derived, False)
            mended = take(mended, ~resets)
        mended = self._at_limits(mended)
        if (hidden := self._by_file(mended, self._hidden_ends)).any():
            self._note(
                "Dropped the last row of each cut-off episode: its next_observation is not where "
                "it led, but the reset's (as from an SB3 VecEnv) or a placeholder."
            )
            mended = {**mended, UNKNOWN: mended[UNKNOWN] | hidden}
        return mended

    def _by_file(self, table: Table, judge: Callable[[Table], BoolArray]) -> BoolArray:
        """Judge each file that has enough episodes alone, and the others with the recent rows."""
        file, last, recent = table[FILE], ends(table), self._recent[judge.__name__]
        if not len(file):
            return last
        groups: list[slice | Array] = [slice(None)]
        if file.min() < file.max():
            large = np.bincount(file, last) >= ENOUGH_EPISODES
            group = np.where(large[file], file, -1)
            groups = [group == one for one in np.unique(group)]
        found = np.zeros(len(file), bool)
        for rows in groups:
            part = take(table, rows)
            n = len(part[FILE])
            if last[rows].sum() < ENOUGH_EPISODES and n < EVIDENCE_ROWS:
                part = join([*recent, part])
            found[rows] = judge(part)[-n:]
        seen = join([*recent, table]) if len(file) < EVIDENCE_ROWS else table
        recent[:] = [take(seen, slice(-EVIDENCE_ROWS, None))]
        return found

    def _reset_rows(self, table: Table) -> BoolArray:
        if table[FOLLOWS].any() and (reward := (found := Resets(table)).reset_reward) is not None:
            file = int(table[FILE][-1])
            if reward not in self._verdicts or (_opens(table) and file != self._resetting_file):
                if (verdict := found.only_reset()) is None and not self._trusted:
                    raise WislstdError(
                        "Episodes begin with a row that pays 0 and is unlike other steps, and the "
                        "log does not show whether it only resets a vector environment. If so, "
                        "drop those rows. If they are real, add the columns start and step."
                    )
                self._verdicts[reward] = bool(verdict)
                self._resetting_file = file if verdict else None
            if self._verdicts[reward]:
                rows: BoolArray = table[FOLLOWS] & (table["reward"] == reward)
                return rows & ~table["terminated"]
        return np.zeros(len(table[FOLLOWS]), bool)

    def _hidden_ends(self, table: Table) -> BoolArray:
        rows = Resets(table).shown_as_next(self._shows_resets and not _opens(table))
        self._shows_resets |= bool(rows.any())
        return rows

    def _numbered(self, table: Table, resets: BoolArray) -> Table:
        stream, last = table[STREAM], ends(table)
        heads = np.append(True, stream[1:] != stream[:-1])
        numbers = np.where(np.append(False, resets[:-1]), 0, table[STEP])
        for row in np.flatnonzero(heads & (table[STEP] == CONTINUED)):
            numbers[row] = self._upcoming[stream[row]]
        step = count_steps(heads | np.append(False, (last | resets)[:-1]), numbers)
        tails = np.append(heads[1:], True)
        upcoming = next_step(step[tails], resets[tails])
        self._upcoming.update(zip(stream[tails].tolist(), upcoming.tolist(), strict=True))
        return {**table, "start": step == 0, "step": step}

    def _at_limits(self, table: Table) -> Table:
        terminated, truncated, length = table["terminated"], table["truncated"], table["step"] + 1
        unknown = table[UNKNOWN]
        if self._limit is not None:
            steps, always = self._limit
            # An episode that lost its beginning may have ended either way.
            either = table[DONE] & (table["step"] == LOST) & (not always)
            timed_out = table[DONE] & (either | always | (length == steps))
            # A state that ends shorter episodes, and never goes on, ends these.
            if timed_out.any():
                final = keys(table["next_observation"][table[DONE] & ~timed_out & ~unknown])
                final = final[~np.isin(final, keys(table["observation"]))]
                timed_out[timed_out] = ~np.isin(keys(table["next_observation"][timed_out]), final)
            terminated, truncated = terminated & ~timed_out, truncated | timed_out
            unknown = unknown | either
        if self._horizon is not None:
            terminated = terminated | (truncated & (length >= self._horizon))
        return {**table, "terminated": terminated, "truncated": truncated, UNKNOWN: unknown}


def _opens(table: Table) -> bool:
    return bool((table[OPENS] & (table[STEP] == 0)).any())


def drop_unknown(tables: Iterable[Table]) -> Iterator[Table]:
    """End an episode one row earlier if it was cut off, and where it went is unknown."""
    for table, after in with_next(map(_settled, tables)):
        shortened = ahead(table, after, UNKNOWN) & ~ends(table)
        dropped = np.where(shortened, ahead(table, after, "reward"), table.get("dropped_reward", 0))
        mended = {
            **table,
            "truncated": table["truncated"] | shortened,
            "shortened": shortened | table.get("shortened", False),
            "dropped_reward": dropped,
        }
        yield take(mended, ~table[UNKNOWN]) if table[UNKNOWN].any() else mended


def _settled(table: Table) -> Table:
    """Where a terminated episode went does not matter, so it may as well have stayed."""
    if not (rows := table[UNKNOWN] & table["terminated"]).any():
        return table
    stayed = np.where(rows[:, None], table["observation"], table["next_observation"])
    return {**table, "next_observation": stayed, UNKNOWN: table[UNKNOWN] & ~rows}
