"""Finding the time limit inside a `done` flag, from the lengths of episodes."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...common.arrays import BoolArray
from ..tables import DONE, OPENS, Table, ends
from .dependence import Cells, keys

CHANCE = 0.01


class TimeLimit(NamedTuple):
    steps: int
    always: bool
    """Whether no episode ends sooner, but for a first one that may have lost its beginning."""


def time_limit(tables: Iterable[Table]) -> TimeLimit | None:
    """The longest length, if too many episodes have it for chance, and no state foretells it."""
    from scipy.special import pdtrc

    lengths: Counter[int] = Counter()
    longest = openers = 0
    foretold = True
    for table in tables:
        length, done = table["step"] + 1, table[DONE]
        lengths.update(length[done & (length > 0)].tolist())
        openers += int(np.sum(table[OPENS] & (length > 0)))
        if length.max(initial=0) > longest:
            longest, foretold = int(length.max()), True
        if foretold and (rows := done & (length == longest)).any():
            foretold = _foretold(table, rows)
    if foretold or not (count := lengths[longest]):
        return None
    span = max(longest // 5, 1)
    usual = (sum(lengths[longest - 1 - short] for short in range(span)) + 0.5) / span
    chance = pdtrc(count - 2, usual) if count > 1 else 1.0
    roundness = 100 if longest % 100 == 0 else 10 if longest % 10 == 0 else 1
    if chance / roundness > CHANCE:
        return None
    return TimeLimit(longest, lengths.total() - count <= min(openers, count / 10))


def _foretold(table: Table, rows: BoolArray) -> bool:
    """Whether these rows' observations set them apart from every row that goes on."""
    others = ~ends(table)
    if not others.any():
        return True
    for name in ("observation", "next_observation"):
        last, inner = table[name][rows], table[name][others]
        if name == "observation" and len(last) > 2:
            apart = (last.min(axis=0) > inner.max(axis=0)) | (last.max(axis=0) < inner.min(axis=0))
            if apart.any():
                return True
        if Cells(last).tabular and len(last) > 2 and not np.isin(keys(last), keys(inner)).any():
            return (
                name == "observation" or not np.isin(keys(last), keys(table["observation"])).any()
            )
    return False
