"""The batch of transitions that live runs and logs both produce."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ..common.arrays import Array, BoolArray, FloatArray, IntArray
from ..common.errors import WislstdError

LOST = -1
"""The step number of a row whose episode's beginning was lost."""


@dataclass(frozen=True, kw_only=True)
class Transitions:
    """Transitions in time order, episodes one after another.

    A batch may stop in mid-episode: the next batch of the same stream then continues it.
    """

    observation: Array
    """Rows (see `common.spaces`), shape (n, width)."""
    action: Array
    """Shape (n,) for Discrete actions, otherwise (n, components)."""
    reward: FloatArray
    next_observation: Array
    terminated: BoolArray
    truncated: BoolArray
    behavior_prob: FloatArray
    """μ(a|s): a mass or a density, or NaN if it was never logged."""
    target_prob: FloatArray | None = None
    """π(a|s), of the same kind as `behavior_prob` on each row."""
    action_mask: BoolArray | None = None
    """The legal actions, for policies that need them."""
    start: BoolArray | None = None
    """Whether each row begins an episode. If absent, the rows after `last` rows do."""
    step: IntArray | None = None
    """Each row's number in its episode, from 0, or −1 where the beginning was lost. If absent, it
    is counted from the rows that begin one."""
    shortened: BoolArray | None = None
    """Whether the episode had one more row, dropped because its next observation is unknown."""
    dropped_reward: FloatArray | None = None
    """The reward of that row, and 0 elsewhere."""

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: slice | Array) -> "Transitions":
        columns: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        return Transitions(**columns)

    def columns(self) -> dict[str, Array]:
        """The columns that are present, by name."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: column for name, column in columns.items() if column is not None}

    @property
    def last(self) -> BoolArray:
        """Whether the episode ends with each row."""
        return self.terminated | self.truncated

    @property
    def rho(self) -> FloatArray:
        """The importance ratios, π(a|s) / μ(a|s)."""
        if self.target_prob is None:
            raise WislstdError("The data has no target_prob column. Add one, or name a target.")
        return self.target_prob / self.behavior_prob

    @staticmethod
    def join(batches: Sequence["Transitions"]) -> "Transitions":
        """Consecutive batches as one."""
        tables = [batch.columns() for batch in batches]
        names = dict.fromkeys(name for table in tables for name in table)
        if any(table.keys() != names.keys() for table in tables):
            names |= {"step": None} if "start" in names else {}
            tables = [batch.columns() for batch in with_boundaries(batches)]
        columns: dict[str, Any] = {
            name: np.concatenate([table[name] for table in tables])
            for name in names
            if all(name in table for table in tables)
        }
        return Transitions(**columns)


def with_boundaries(batches: Iterable[Transitions], upcoming: int = 0) -> Iterator[Transitions]:
    """Consecutive batches, with `start`, `step`, `shortened` and `dropped_reward` filled in.

    `upcoming` is the step of the first row, if that goes on with an episode.
    """
    for batch in batches:
        step, n = batch.step, len(batch)
        if step is None:
            first = np.append(True, batch.last)[:n]
            numbers = np.where(np.arange(n) == 0, upcoming, 0)
            if batch.start is not None:
                first |= batch.start
                numbers = np.where(batch.start, 0, np.where(numbers, numbers, LOST))
            step = count_steps(first, numbers)
        if n:
            upcoming = int(next_step(step[-1], batch.last[-1]))
        yield replace(
            batch,
            start=step == 0 if batch.start is None else batch.start,
            step=step,
            shortened=np.zeros(n, bool) if batch.shortened is None else batch.shortened,
            dropped_reward=np.zeros(n) if batch.dropped_reward is None else batch.dropped_reward,
        )


def count_steps(first: BoolArray, numbers: IntArray) -> IntArray:
    """Each row's step, counted on from the number of the latest row that is `first`."""
    rows = np.arange(len(first))
    latest = np.maximum.accumulate(rows * first)
    return np.where(numbers[latest] == LOST, LOST, numbers[latest] + rows - latest)


def next_step(step: Any, last: Any) -> IntArray:
    """The step of the row that comes after a row."""
    return np.where(last, 0, np.where(step == LOST, LOST, step + 1))
