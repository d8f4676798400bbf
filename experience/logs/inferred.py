"""A function as the target of a log that has no environment: its spaces come from the log."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array
from ...common.spaces import Space, from_rows, width
from ...policies.function import FunctionPolicy, Rule
from ..boundaries.repair import Note
from ..transitions import Transitions
from .cells import Categories, by_part, leaves
from .checks import Log
from .columns import ColumnMap
from .reader import LogSource, open_logs, read_log

__all__ = ["policy_for_log"]


def policy_for_log(
    function: Callable[[Any], Any],
    log: LogSource,
    columns: ColumnMap | None,
    labels: Categories,
    note: Note,
) -> FunctionPolicy:
    """The spaces are those that the log stores, or else the least that hold its rows.

    The function's own actions count too. It gets and gives categories as the log's text.
    """
    first = open_logs(log, columns, None, True, str)[0]
    space, action_space = first.source.observation_space, first.source.action_space
    if space is not None and action_space is not None:
        return FunctionPolicy(function, space, action_space)
    rule = None
    seen: list[Array] = []
    acted: list[Array] = []
    for batch in read_log(
        log, columns=columns, behavior_optional=True, categories=labels, note=note
    ):
        if rule is None:
            layout = space or _layout(_raw(first, batch), batch.observation.dtype.kind == "f")
            observations = partial(_observations, layout, labels)
            rule = Rule(function, observations, batch.action[0].size, partial(_coded, labels))
        logged, own = batch.action.reshape(len(batch), -1), rule(batch.observation)
        if own.shape[1] > logged.shape[1] == 1:  # Probabilities, one for each action.
            own = np.array([[0], [own.shape[1] - 1]])
        seen += map(_extremes, (batch.observation, batch.next_observation))
        acted += [_extremes(one) for one in (logged, own) if _are_actions(one, logged)]
    assert rule is not None
    if space is None:
        space = layout if isinstance(layout, spaces.Dict) else _holding(np.vstack(seen), layout)
    return FunctionPolicy(rule, space, _actions(np.vstack(acted)))


def _raw(log: Log, batch: Transitions) -> Any:
    """The first observations, as the source has them if that is in one column."""
    if len(names := log.selection["observation"]) > 1:
        return batch.observation
    return next(log.source.read(log.selection))[names[0]]


def _layout(column: Any, floats: bool) -> Space:
    """A space with the parts and shapes of a raw column, and no bounds."""
    if isinstance(column := by_part(column), Mapping):
        return spaces.Dict([(key, _layout(column[key], floats)) for key in sorted(column)])
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        shape, floats = column.shape[1:], column.dtype.kind == "f"
    else:
        size = sum(leaf.shape[1] for leaf in leaves(column, None))
        shape = (size,) * (size > 1 or np.ndim(column[0]) > 0)
    return spaces.Box(-np.inf, np.inf, shape, np.float64 if floats else np.int64)


def _observations(layout: Space, labels: Categories, rows: Array) -> Any:
    texts = {
        i: labels[f"observation_{i}"] for i in range(width(layout)) if f"observation_{i}" in labels
    }
    if not texts:
        return from_rows(layout, rows)
    cells = rows.astype(object)
    for column, names in texts.items():
        cells[:, column] = np.array(names, object)[rows[:, column].astype(int)]
    return from_rows(layout, cells)


def _coded(labels: Categories, actions: Array) -> Array:
    if actions.dtype.kind in "biuf" or (names := labels.get("action_0")) is None:
        return actions
    names += sorted(set(map(str, actions.ravel())) - set(names))
    return np.array([[names.index(str(action))] for action in actions.ravel()])


def _are_actions(found: Array, logged: Array) -> bool:
    """If not, the policy will say what is wrong with them."""
    numbers = found.dtype.kind in "biuf" and found.shape[1] == logged.shape[1]
    return numbers and bool(np.isfinite(found).all())


def _extremes(rows: Array) -> Array:
    """The lowest and highest of each column, as integers if all its numbers are whole."""
    both = np.array([rows.min(axis=0), rows.max(axis=0)])
    fractions = any((part != part.round()).any() for part in (both, rows))
    return both if fractions else both.astype(np.int64)


def _holding(extremes: Array, layout: Space) -> Space:
    if layout.dtype != np.int64:
        return layout
    low = np.minimum(extremes.min(axis=0), 0)
    sizes, shape = extremes.max(axis=0) - low + 1, layout.shape or ()
    if not shape:
        return spaces.Discrete(int(sizes[0]), start=int(low[0]))
    return spaces.MultiDiscrete(sizes.reshape(shape), start=low.reshape(shape))


def _actions(extremes: Array) -> Space:
    if extremes.dtype.kind != "f":
        shape = extremes.shape[1:] * (extremes.shape[1] > 1)
        return _holding(extremes, spaces.Box(0, 1, shape, np.int64))
    low, high = extremes.min(axis=0).astype(float), extremes.max(axis=0).astype(float)
    return spaces.Box(low, np.where(high > low, high, low + 1), dtype=np.float64)
