"""A source's cells as numbers of the right type and shape, refused where they cannot be right."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array, BoolArray
from ...common.errors import WislstdError
from ...common.spaces import Space, bounds, categories, parts, to_rows, width
from .columns import VECTORS
from .source import ROW, Selection, Source, Table

__all__ = ["Checker", "Log"]

logger = logging.getLogger(__name__)

ROUNDING = 1e-6
"""The relative slack for numbers that went through float32 or text."""


@dataclass(frozen=True)
class Log:
    """A source whose columns are matched to ours."""

    source: Source
    selection: Selection

    def refusal(self, ours: str, row: int, component: int, problem: str) -> WislstdError:
        """The error for one number, under the name that the source gives its column."""
        columns = self.selection[ours]
        return self.source.refusal(columns[min(component, len(columns) - 1)], row, problem)


@dataclass(frozen=True)
class _Column:
    """One of our columns in one block of rows, shape (n, components)."""

    log: Log
    name: str
    rows: Array
    values: Array

    def require(self, good: BoolArray, problem: str) -> None:
        if not good.all():
            row, component = np.argwhere(~good)[0]
            value = str(self.values[row, component]).replace("nan", "NaN")
            raise self.log.refusal(self.name, self.rows[row], component, f"{value} {problem}")


class Checker:
    """Checks the sources of one log. The first block settles whatever the spaces leave open."""

    def __init__(self, observation_space: Space | None, action_space: Space | None) -> None:
        self._spaces = {"observation": observation_space, "action": action_space}
        self._first: dict[str, Array] = {}
        self._masses: bool | None = None
        self._warned = False

    def tables(self, log: Log) -> Iterator[Table]:
        """The source's rows under our names, with `episode` and `ROW` beside them."""
        self._compare_spaces(log.source)
        for raw in log.source.read(log.selection):
            table = {**self.ends(log, raw), "reward": self._finite(log, raw, "reward")}
            for name in ("observation", "next_observation", "action"):
                if name in log.selection:
                    table[name] = self._in_space(self._column(log, raw, name))
            if "action_mask" in log.selection:
                table["action_mask"] = self._flags(log, raw, "action_mask")
            action = table["action"]
            if self._masses is None:
                space = self._spaces["action"]
                whole = action == action.round() if space is None else categories(space) > 0
                self._masses = bool(whole.all())
            if action.dtype.kind == "i" and action.shape[1] == 1 and self._is_scalar_action():
                table["action"] = action[:, 0]
            table["behavior_prob"] = np.full(len(action), np.nan)
            for name in log.selection:
                if name.endswith("_prob"):
                    table[name.replace("_log", "")] = self._probability(log, raw, name)
            yield table

    def ends(self, log: Log, raw: Table) -> Table:
        """Just the columns that say where episodes end."""
        table = {ROW: raw[ROW], "truncated": np.zeros(len(raw[ROW]), bool)}
        for name in ("terminated", "truncated"):
            if name in log.selection:
                table[name] = self._flags(log, raw, name)[:, 0]
        if "episode" in log.selection:
            ids = raw[log.selection["episode"][0]].reshape(len(raw[ROW]), -1)[:, 0].tolist()
            table["episode"] = np.array(list(map(str, ids)), object)
            if absent := {"", "nan", "None", "<NA>"}.intersection(table["episode"]):
                row = raw[ROW][np.isin(table["episode"], list(absent))][0]
                raise log.refusal("episode", row, 0, "the id is missing. Give every row one.")
        return table

    def _is_scalar_action(self) -> bool:
        return self._spaces["action"] is None or self._spaces["action"].shape == ()

    def _compare_spaces(self, source: Source) -> None:
        for role, stored in (
            ("observation", source.observation_space),
            ("action", source.action_space),
        ):
            if stored is None:
                continue
            if (space := self._spaces[role]) is None:
                self._spaces[role] = stored
            elif not np.array_equal(categories(stored), categories(space)) or (
                role == "action" and not np.allclose(bounds(stored), bounds(space))
            ):
                raise WislstdError(
                    f"{source.name} has {role} space {_shown(stored)}, but {_shown(space)} is "
                    "expected. Use a target and logs from the same environment."
                )

    def _column(self, log: Log, raw: Table, name: str) -> _Column:
        role = name.removeprefix("next_")
        space, columns = self._spaces.get(role), log.selection[name]
        values = np.hstack([_numbers(log.source, c, raw[c], raw[ROW], space) for c in columns])
        first = self._first.setdefault(role, values[:0].copy())
        expected = first.shape[1] if name in VECTORS else 1
        if space is not None:
            expected = width(space)
        if values.shape[1] != expected or not expected:
            owner = f"other {role} data has" if name in VECTORS else "it should have"
            owner = owner if space is None else f"the {role} space {_shown(space)} has"
            problem = f"{name} has {values.shape[1]} numbers a row, but {owner} {expected or 1}."
            raise log.refusal(name, raw[ROW][0], 0, problem)
        column = _Column(log, name, raw[ROW], values)
        usable = np.isfinite(values)
        if name.endswith("_log_prob"):
            usable |= values == -np.inf
        column.require(usable, "is not a finite number. Correct it, or remove the episode.")
        return column

    def _finite(self, log: Log, raw: Table, name: str) -> Array:
        return self._column(log, raw, name).values[:, 0].astype(np.float64)

    def _flags(self, log: Log, raw: Table, name: str) -> BoolArray:
        column = self._column(log, raw, name)
        column.require((column.values == 0) | (column.values == 1), "is neither true nor false.")
        return column.values.astype(bool)

    def _in_space(self, column: _Column) -> Array:
        """Observations or actions as int64 if they are discrete, and otherwise as float64."""
        role, values = column.name.removeprefix("next_"), column.values
        if (space := self._spaces[role]) is None:
            if self._first[role].dtype.kind == "f":
                return values.astype(np.float64)
            if values.dtype.kind == "f":
                column.require(
                    values == values.round(),
                    f"is a fraction, but the first {role}s are integers and so count as discrete. "
                    "Store them all as decimals (1.0), or name a target.",
                )
            return values.astype(np.int64)

        discrete, (low, high) = categories(space) > 0, bounds(space)
        slack = np.where(discrete, 0, ROUNDING * (1 + np.abs(values)))
        inside = (low - slack <= values) & (values <= high + slack)
        strict = discrete | (role == "action")
        column.require(
            (inside | ~strict) & ((np.mod(values, 1) == 0) | ~discrete),
            f"is not in the {role} space {_shown(space)}. "
            "Use a target and logs from the same environment.",
        )
        if not inside.all() and not self._warned:
            self._warned = True
            logger.warning(
                "%s has observations outside %s. Is it from the target's environment?",
                column.log.source.name,
                _shown(space),
            )
        if discrete.all():
            return values.astype(np.int64)
        # Rounding to the space's own precision undoes a trip through text.
        single = np.concatenate([np.full(width(p), p.dtype == np.float32) for p in parts(space)])
        with np.errstate(over="ignore"):
            rounded = np.where(single, values.astype(np.float32), values.astype(np.float64))
        column.require(np.isfinite(rounded), f"is too large for the {role} space.")
        return rounded

    def _probability(self, log: Log, raw: Table, name: str) -> Array:
        column = self._column(log, raw, name)
        values = column.values.astype(np.float64)
        if name.endswith("_log_prob"):
            with np.errstate(over="ignore"):
                values = np.exp(values)
            hint = f"If these are not logarithms, name the column {name.replace('_log', '')}."
        else:
            hint = f"If these are logarithms, name the column {name.replace('_', '_log_')}."
            column.require(values >= 0, f"is negative, which no probability is. {hint}")
        if name.startswith("behavior"):
            column.require(values > 0, "gives probability zero to an action that was taken.")
        if self._masses:
            column.require(
                values <= 1 + ROUNDING,
                "gives a discrete action a probability above 1. "
                + (hint if name.endswith("_log_prob") else "Log fractions of 1."),
            )
        column.require(np.isfinite(values), f"is too large. {hint}")
        return values[:, 0]


def _numbers(source: Source, column: str, values: Array, rows: Array, space: Space | None) -> Array:
    """One source column as numbers, shape (n, components)."""
    if values.dtype.kind in "biuf":
        return values.reshape(len(rows), values.size // len(rows))
    cells: list[Array] = []
    for row, cell in zip(rows, values.tolist(), strict=True):
        try:
            cells.append(_cell(cell, space))
        except (TypeError, ValueError):
            problem = f"{str(cell)[:40]!r} is not a number or an array of numbers."
            raise source.refusal(column, row, problem) from None
        if len(cells[-1]) != len(cells[0]):
            problem = f"it has {len(cells[-1])} numbers, but earlier rows have {len(cells[0])}."
            raise source.refusal(column, row, problem)
    return np.array(cells)


def _cell(cell: Any, space: Space | None) -> Array:
    if isinstance(cell, Mapping | tuple) and isinstance(space, spaces.Dict | spaces.Tuple):
        return to_rows(space, [cell]).ravel()
    if isinstance(cell, Mapping):
        return np.concatenate([_cell(cell[key], None) for key in sorted(cell)])
    numbers = np.ravel(cell)
    if numbers.dtype.kind not in "biuf":
        raise TypeError
    return numbers


def _shown(space: Space) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 120 else f"{type(space).__name__} of {width(space)} numbers"
