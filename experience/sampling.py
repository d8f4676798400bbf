"""Reading a log so that its first rows stand for all of it, in flat memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..common.arrays import FloatArray
from ..common.seeds import generator
from .transitions import Transitions, with_boundaries

LONGEST = 20_000
"""A longer episode is drawn in pieces of this many rows."""


def sample_first(
    read: Callable[[], Iterable[Transitions]], rows: int, seed: int
) -> Iterator[Transitions]:
    """Yield at most `rows` rows of random whole episodes as one batch, and then all the others.

    A log that is no longer comes as it is. Any other is read twice.
    """
    held: list[tuple[Transitions, FloatArray]] = []
    whole: list[Transitions] | None = []
    limit = np.inf
    for batch, cut, keys in _keyed(read(), seed):
        held.append((cut, keys) if np.isinf(limit) else (cut[keys < limit], keys[keys < limit]))
        if len(kept := np.concatenate([keys for _, keys in held])) > rows:
            limit, whole = np.partition(kept, rows)[rows], None
            held = [(part[keys < limit], keys[keys < limit]) for part, keys in held]
            held = [(Transitions.join([part for part, _ in held]), kept[kept < limit])]
        elif whole is not None:
            whole.append(batch)
    parts, held = whole or [part for part, _ in held], []
    parts[:] = [Transitions.join(parts)]
    if len(parts[0]):
        yield parts.pop()
    if np.isfinite(limit):
        for _, cut, keys in _keyed(read(), seed):
            if (keys >= limit).any():
                yield cut[keys >= limit]


def _keyed(
    batches: Iterable[Transitions], seed: int
) -> Iterator[tuple[Transitions, Transitions, FloatArray]]:
    """Each batch, the same with long episodes cut, and a random key for each row's episode."""
    rng = generator(seed, "sample")
    key, age = rng.random(), 0
    for batch in with_boundaries(batches):
        rows = np.arange(len(batch))
        ages = rows - np.maximum.accumulate(np.where(np.append(False, batch.last[:-1]), rows, -age))
        last = batch.last | ((ages + 1) % LONGEST == 0)
        keys = np.append(key, rng.random(last.sum()))
        cut = replace(batch, truncated=batch.truncated | (last & ~batch.terminated))
        yield batch, cut, keys[np.cumsum(last) - last]
        key, age = keys[-1], 0 if batch.last[-1] else int(ages[-1]) + 1
