"""Finding resets that were written down as steps.

An episode may begin in the very observation in which the last one ended, for three reasons:

- Its first row only resets, as in a Gymnasium vector environment.
- The row before shows the reset as its next observation, as in an SB3 VecEnv.
- Nothing is wrong: the state recurs, or one long run was cut into episodes.

They differ in which of the two rows is unlike the steps inside episodes, and in what an
environment's very first episode looks like. Without such evidence, the rows are taken as they are.
"""

from functools import cached_property

import numpy as np

from ...common.arrays import Array, BoolArray, FloatArray, IntArray
from ...common.seeds import generator
from ..tables import CUT, FOLLOWS, OPENS, STEP, UNKNOWN, Table, ends
from .dependence import Cells, keys, occurrences, support, with_actions

PLAIN = 10.0
"""The evidence, in nats, that settles a question: odds of 22,000 to 1."""
MOST_ROWS = 2_000
KNOWN_ROWS = 20_000
NEIGHBORS = 12


class Resets:
    """The evidence in a stretch of rows, episodes one after another."""

    def __init__(self, table: Table) -> None:
        self._table, self._last = table, ends(table)
        self._begins = table[OPENS] | table[FOLLOWS] | np.append(False, self._last[:-1])
        self._starts = self._begins & (table[STEP] == 0)
        self._cut_off = table["truncated"] & ~table["terminated"] & ~table[CUT]

    @cached_property
    def reset_reward(self) -> float | None:
        """The one reward of the rows that might only reset, if there are such rows."""
        rows, table = self._followers, self._table
        going_on = rows[~self._last[rows] | table[CUT][rows]]
        if not len(going_on):
            return None
        rewards, counts = np.unique(table["reward"][going_on], return_counts=True)
        return float(rewards[counts.argmax()]) if counts.max() > 0.6 * len(rows) else None

    def only_reset(self) -> bool | None:
        """Whether the rows after ends that pay `reset_reward` only reset; None if unclear."""
        rows, table = self._followers[:MOST_ROWS], self._table
        missing, oddity = self._steps_missing_from_first_episodes(), self._oddity(rows)
        if missing == 0 or oddity < 0:
            return False
        tabular, openers = self._cells.tabular, self._openers[:NEIGHBORS]
        rival = max(self._oddity(np.flatnonzero(self._cut_off)), 0)
        if missing == 1 and (rival <= oddity or table[OPENS].sum() > 1):
            return True
        if missing:  # The data begins in mid-episode.
            openers = openers[:0]
        if not tabular:  # In a table, a step into a terminal state is odd, yet no reset.
            rival = max(self._oddity(np.flatnonzero(self._last & ~table[CUT])), 0)
        likeness = self._likeness(openers, rows)
        visited = np.mean(self._visits(rows) > 0) > 0.5 if tabular else not self._recur(rows)
        if likeness < 0:
            return not tabular and oddity > 2 * rival
        if oddity > rival / (1 + likeness) or (likeness > 0 and not visited):
            return True
        if rival:
            return False

        idle = (table["reward"] == self.reset_reward) & ~table["terminated"]
        usual, always = self._share_nearby(idle, rows), idle[rows].mean() > 0.98
        if always and usual < 0.8 and len(rows) * np.log(usual) < -PLAIN:
            if not idle[openers].all():
                return True
            doubtful = usual ** len(openers) > 0.05
        else:
            doubtful = always and not visited and self._begin_elsewhere(openers, rows)
        return None if doubtful and self.reset_reward == 0 else False

    def shown_as_next(self, before: bool) -> BoolArray:
        """The cut-off rows whose next observation is a reset's, or a placeholder.

        Args:
            before: Whether earlier rows were found to have such observations.
        """
        table, found = self._table, np.zeros(len(self._last), bool)
        if not len(rows := np.flatnonzero(self._cut_off & ~table[UNKNOWN])):
            return found
        left, entered = table["observation"][rows], table["next_observation"][rows]
        matched = np.isin(keys(entered), keys(table["observation"][self._followers]))
        waiting = ~np.append(self._begins[1:], False)[rows]  # The next episode is yet to come.
        if np.mean(matched | waiting) < 0.9 and self._recur(rows[matched]):
            matched[:] = False
        if matched.any() or (before and waiting.all()):
            suspects = rows if np.mean(matched | waiting) > 0.5 else rows[matched]
            found[suspects] = before or self._terminal_states_go_on() or self._jump(suspects)
        elif (left == entered).all():
            earlier = (table["observation"][rows - 1] == left).all(axis=1)
            found[rows] = len(rows) * np.log((earlier.sum() + 1) / (len(rows) + 1)) < -PLAIN
        elif not entered.any() and not self._cells.tabular:
            found[rows] = self._oddity(rows) > 0
        return found

    @cached_property
    def _followers(self) -> IntArray:
        """The rows that begin where an episode ended, unless chance explains them."""
        rows = np.flatnonzero(self._table[FOLLOWS])
        if 2 * len(rows) >= np.count_nonzero(self._starts & ~self._table[OPENS]):
            return rows
        return rows[:0] if self._recur(rows) else rows

    @cached_property
    def _openers(self) -> IntArray:
        """The rows that are sure to be real first steps, unless the data begins in mid-episode."""
        return np.flatnonzero(self._starts & ~self._table[FOLLOWS])

    def _recur(self, rows: IntArray) -> bool:
        """Whether these rows' observations are other rows' too, so that a match proves nothing."""
        if not len(rows):
            return False
        seen = keys(self._table["observation"])
        return bool(np.mean(occurrences(seen[rows], seen) > 1) > 0.1)

    def _jump(self, rows: IntArray) -> bool:
        """Whether these rows are plainly no steps."""
        left, entered = self._table["observation"], self._table["next_observation"]
        if self._oddity(rows) > 0:
            return True
        if self._cells.tabular:  # With a clock among the columns, last states are never seen whole.
            return left.shape[1] > 1 and self._oddity(rows, Cells(left, by_column=True)) > 0
        moves, usual = (np.abs(entered[r] - left[r]) for r in (rows, self._inside[:MOST_ROWS]))
        leaps = (moves > usual.max(axis=0, initial=0)).mean(axis=1) > 0.5
        return len(usual) >= 40 and bool(leaps.mean() >= 0.5)

    def _terminal_states_go_on(self) -> bool:
        rows = self._followers[self._table["terminated"][self._followers - 1]]
        return len(rows) >= 3 and not self._recur(rows)

    def _steps_missing_from_first_episodes(self) -> int | None:
        """How much shorter than the others they are, where a limit sets the length."""
        first, last = np.flatnonzero(self._begins), np.flatnonzero(self._last)
        place = np.searchsorted(last, first)
        first, last = first[place < len(last)], last[place[place < len(last)]]
        whole = self._starts[first] & ~self._table[CUT][last]
        lengths, cut_off = (last - first + 1)[whole], self._cut_off[last][whole]
        later = self._table[FOLLOWS][first][whole]
        longest = lengths == lengths[later].max(initial=0)
        if later.sum() >= 10 and longest[later].mean() > 0.9:
            cut_off[:] = True
        if not ((cut_off & later & longest).any() and (cut_off & ~later).any()):
            return None
        return max(int(lengths[later].max() - lengths[cut_off & ~later].max()), 0)

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self._table["observation"][:KNOWN_ROWS])

    @cached_property
    def _inside(self) -> IntArray:
        """Rows that are neither the first nor the last of an episode, in random order."""
        rows = np.flatnonzero(~self._begins & ~self._last)
        return generator(0, "inner rows").permutation(rows)[:KNOWN_ROWS]

    def _oddity(self, rows: IntArray, cells: Cells | None = None) -> float:
        """The nats a row by which these rows are plainly more like resets than steps.

        It is negative if where they lead plainly depends on where they were, as no reset does.
        """
        rows, spare = rows[:MOST_ROWS], min(len(self._inside) // 4, MOST_ROWS)
        if not len(rows) or spare < 2:
            return 0.0
        chosen, cells = np.concatenate([rows, self._inside]), cells or self._cells
        before, after = (cells(self._table[n][chosen]) for n in ("observation", "next_observation"))
        if cells.tabular:
            before = with_actions(before, self._table["action"][chosen])
        own, control, known = np.split(np.arange(len(chosen)), [len(rows), len(rows) + spare])
        found, usual = (support(before, after, one, known).sum(axis=0) for one in (own, control))
        if found.mean() > max(
            PLAIN / len(rows), 4 * found.std() / np.sqrt(len(rows)), usual.mean() / 2
        ):
            return -float(found.mean())
        gap = float(min(usual.mean(), 0) - found.mean())
        noise = usual.std() * np.sqrt(1 / len(rows) + 1 / spare)
        plain = gap * len(rows) > PLAIN and usual.mean() - found.mean() > 4 * noise
        return gap if plain else 0.0

    def _likeness(self, openers: IntArray, rows: IntArray) -> int:
        """Whether first observations are those of these rows (−1), or where they lead (1)."""
        if not len(openers) or len(rows) < 3:
            return 0
        left, entered = self._table["observation"][rows], self._table["next_observation"][rows]
        both = np.concatenate([left, entered])
        distance = self._distances(self._table["observation"][openers], both, both)
        reach = np.sort(distance, axis=1)[:, min(NEIGHBORS, len(rows)) - 1, None]
        near = (distance <= reach) & np.isfinite(distance)
        if not near.any():
            return 0
        share = near[:, len(rows) :].sum() / near.sum()
        spacing = np.sort(self._distances(entered[:200], entered, both), axis=1)[:, 1]
        among = np.median(distance[:, len(rows) :].min(axis=1)) <= 2 * spacing.max()
        return -1 if share < 0.1 else int(share > 0.9 and among and near.sum() >= NEIGHBORS)

    def _distances(self, some: Array, others: Array, scale: Array) -> FloatArray:
        from scipy.spatial.distance import cdist

        if self._cells.tabular:
            return np.where(keys(some)[:, None] == keys(others), 0, np.inf)
        spread = scale.std(axis=0, dtype=np.float64) + 1e-12
        return cdist(some / spread, others / spread)

    def _visits(self, rows: IntArray) -> IntArray:
        """How often each row's observation is seen inside episodes."""
        observation = self._table["observation"]
        return occurrences(keys(observation[rows]), keys(observation[self._inside]))

    def _share_nearby(self, marked: BoolArray, rows: IntArray) -> float:
        """The share that is marked, of the later steps whose observations are nearest to theirs."""
        observation, later = self._table["observation"], np.flatnonzero(~self._begins)
        later = later[:: len(later) // (2 * MOST_ROWS) + 1]
        if not marked[later].any():
            return 1 / (len(later) + 1)
        distance = self._distances(observation[rows[:200]], observation[later], observation[later])
        near = (distance == distance.min(axis=1, keepdims=True)) & np.isfinite(distance)
        near = near[near.any(axis=1)]
        return float(np.append((near & marked[later]).sum(axis=1) / near.sum(axis=1), 1).mean())

    def _begin_elsewhere(self, openers: IntArray, rows: IntArray) -> bool:
        """Whether these rows keep to a few states, and the first episodes begin in none."""
        found = keys(self._table["observation"][rows])
        few = len(rows) >= 20 and np.mean(occurrences(found, found) == 1) < 0.01
        return (
            few
            and len(openers) > 0
            and not np.isin(keys(self._table["observation"][openers]), found).any()
        )
