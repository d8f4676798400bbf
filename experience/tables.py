"""Columns on their way to becoming `Transitions`, with working notes about each row."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import TypeAlias

import numpy as np

from ..common.arrays import Array, BoolArray

Table: TypeAlias = dict[str, Array]

# No file has a column whose name begins with a null.
ROW = "\0row"
"""The row's number in its source."""
FILE = "\0file"
"""The source's index in the list of logs."""
STREAM = "\0stream"
"""Which environment's steps are counted on from one table to the next."""
STEP = "\0step"
"""The number to count from, on a row that follows an end: 0 for a start, or `LOST`."""
CUT = "\0cut"
"""The episode ends here only because the data does."""
DONE = "\0done"
"""The row counts as terminated, but its flag would be set at a time limit too."""
OPENS = "\0opens"
"""The row is an environment's first."""
FOLLOWS = "\0follows"
"""The row begins an episode in the very observation in which an earlier one ended."""
UNKNOWN = "\0unknown"
"""The row's next observation is only a stand-in."""


def take(table: Table, rows: slice | Array) -> Table:
    return {name: column[rows] for name, column in table.items()}


def join(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def ends(table: Table) -> BoolArray:
    """Whether each row is the last of its episode."""
    last: BoolArray = table["terminated"] | table["truncated"]
    return last


def with_next(tables: Iterable[Table]) -> Iterator[tuple[Table, Table | None]]:
    """Each table that has rows, with the one after it."""
    filled = (table for table in tables if len(table["reward"]))
    return ((table, after) for table, after in pairwise(chain(filled, [None])) if table)


def ahead(table: Table, after: Table | None, name: str) -> Array:
    """A column of the rows one further on. The very last row stands in for its own successor."""
    return np.concatenate([table[name][1:], table[name][-1:] if after is None else after[name][:1]])


def public(table: Table) -> Table:
    """The table without its working notes."""
    return {name: column for name, column in table.items() if not name.startswith("\0")}
