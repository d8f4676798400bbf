"""The batch of transitions that live runs and logs both produce."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..common.arrays import Array, BoolArray, FloatArray, IntArray
from ..common.errors import WislstdError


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
    """μ(a|s): a mass or a density."""
    target_prob: FloatArray | None = None
    """π(a|s), of the same kind as `behavior_prob` on each row."""
    action_mask: BoolArray | None = None
    """The legal actions, for policies that need them."""
    start: BoolArray | None = None
    """Whether each row begins an episode. If absent, the rows after `last` rows do."""
    step: IntArray | None = None
    """Each row's number in its episode, from 0, or −1 where the beginning was lost. If absent, it
    is counted from the rows that begin one."""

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
        if any("start" in table for table in tables):
            follows_last = True
            for batch, table in zip(batches, tables, strict=True):
                starts = np.append(follows_last, batch.last)
                table.setdefault("start", starts[:-1])
                follows_last = starts[-1]
        columns: dict[str, Any] = {
            name: np.concatenate([table[name] for table in tables]) for name in tables[0]
        }
        return Transitions(**columns)
