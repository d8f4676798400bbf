"""A source's cells as numbers of the right type and shape, refused where they cannot be right."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...common.arrays import Array, BoolArray
from ...common.errors import WislstdError
from ...common.spaces import Space, bounds, categories, column_order, parts, width
from ..boundaries.repair import Note
from ..tables import CUT, DONE, OPENS, ROW, STEP, UNKNOWN, Table
from .cells import CellError, Labels, leaves
from .columns import FLAGS, VECTORS
from .source import Block, Selection, Source

__all__ = ["Checker", "Log"]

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

    def require_finite(self) -> None:
        usable = np.isfinite(self.values)
        if self.name.endswith("_log_prob"):
            usable |= self.values == -np.inf
        self.require(usable, "is not a finite number. Correct it, or remove the episode.")


class Checker:
    """Checks the sources of one log. The first block settles whatever the spaces leave open."""

    def __init__(
        self,
        observation_space: Space | None,
        action_space: Space | None,
        labels: Labels,
        note: Note,
    ) -> None:
        self._spaces = {"observation": observation_space, "action": action_space}
        self._labels, self._note = labels, note
        self._first: dict[str, Array] = {}
        self._masses: bool | None = None

    def tables(self, log: Log) -> Iterator[Table]:
        """The source's rows under our names, with the working notes that one row can tell."""
        self._compare_spaces(log.source)
        for raw in log.source.read(log.selection):
            n = len(raw[ROW])
            table = {**self.ends(log, raw), "reward": self._finite(log, raw, "reward")}
            for name in ("observation", "action"):
                table[name] = self._in_space(self._column(log, raw, name))
            table |= {name: raw.get(name, np.zeros(n, bool)) for name in (OPENS, UNKNOWN)}
            if "next_observation" in log.selection:
                self._add_next_observation(log, raw, table)
            if "action_mask" in log.selection:
                table["action_mask"] = self._flags(log, raw, "action_mask")
            table[STEP] = raw.get(STEP, np.zeros(n, np.int64))
            table["shortened"], table["dropped_reward"] = np.zeros(n, bool), np.zeros(n)
            if "step" in log.selection:
                table[STEP] = self._finite(log, raw, "step").astype(np.int64)
            if "shortened" in log.selection:
                table["shortened"] = self._flags(log, raw, "shortened")[:, 0]
                table["dropped_reward"] = self._finite(log, raw, "dropped_reward")
            action = table["action"]
            if self._masses is None:
                space = self._spaces["action"]
                whole = action == action.round() if space is None else categories(space) > 0
                self._masses = bool(whole.all())
            if action.dtype.kind == "i" and action.shape[1] == 1 and self._is_scalar_action():
                table["action"] = action[:, 0]
            table["behavior_prob"] = np.full(n, np.nan)
            for name in log.selection:
                if name.endswith("_prob"):
                    table[name.replace("_log", "")] = self._probability(log, raw, name)
            yield table

    def ends(self, log: Log, raw: Block) -> Table:
        """Just the columns that say where episodes end. With no flag, each row is an episode."""
        never = np.zeros(len(raw[ROW]), bool)
        flags = {name: self._flags(log, raw, name)[:, 0] for name in FLAGS if name in log.selection}
        done, truncated = flags.get("done", never), flags.get("truncated", never)
        # A timeout excludes termination, so `terminals` that are set at every one are dones.
        timeouts = truncated & ("timeout" in str(log.selection.get("truncated")).lower())
        if timeouts.sum() >= 3 and flags.get("terminated", never)[timeouts].all():
            done = flags.pop("terminated")
        if "terminated" in flags:
            terminated = flags["terminated"]
            truncated = truncated | (done & ~terminated)
        else:
            terminated = done & ~truncated if flags else ~never
            if (done & truncated).any():
                self._note("Rows that are done by a timeout are read as truncated, not terminated.")
        cut = raw.get(CUT, never) & ~(terminated | truncated)
        table = {ROW: raw[ROW], "terminated": terminated, "truncated": truncated | cut, CUT: cut}
        table[DONE] = done if flags.keys() == {"done"} else never
        for name in ("env", "episode"):
            if name in log.selection:
                ids = raw[log.selection[name][0]].reshape(len(never), -1)[:, 0].tolist()
                ids = np.array(list(map(str, ids)), object)
                if absent := {"", "nan", "None", "<NA>"}.intersection(ids):
                    row = raw[ROW][np.isin(ids, list(absent))][0]
                    raise log.refusal(name, row, 0, "the id is missing. Give every row one.")
                table["episode"] = table["episode"] + "/" + ids if "episode" in table else ids
        return table

    def _add_next_observation(self, log: Log, raw: Block, table: Table) -> None:
        """One that is wholly missing, as at an episode's end, is unknown."""
        column = self._column(log, raw, "next_observation", finite=False)
        if (missing := np.isnan(column.values[:, 0])).any():
            missing &= np.isnan(column.values).all(axis=1)
            table[UNKNOWN] = table[UNKNOWN] | missing
            values = np.where(missing[:, None], table["observation"], column.values)
            column = _Column(log, column.name, column.rows, values)
        column.require_finite()
        table["next_observation"] = self._in_space(column)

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
                space = self._spaces[role] = stored
            order = column_order(stored, space)
            kinds = categories(stored) if order is None else categories(stored)[order]
            if not np.array_equal(kinds, categories(space)) or (
                role == "action" and not np.allclose(bounds(stored), bounds(space))
            ):
                raise WislstdError(
                    f"{source.name} has {role} space {_shown(stored)}, but {_shown(space)} is "
                    "expected. Use a target and logs from the same environment."
                )

    def _column(self, log: Log, raw: Block, name: str, finite: bool = True) -> _Column:
        role = name.removeprefix("next_")
        space, pieces = self._spaces.get(role), list[Array]()
        for theirs in log.selection[name]:
            try:
                for leaf in leaves(raw[theirs], space):
                    place = f"{role}_{sum(piece.shape[1] for piece in pieces)}"
                    free = space is None and role in self._spaces
                    pieces.append(
                        self._labels.numbers(leaf, place, may_begin=free, may_lack=not finite)
                    )
            except CellError as error:
                raise log.source.refusal(theirs, raw[ROW][error.row], str(error)) from None
        values = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        stored = log.source.observation_space if role == "observation" else None
        flat = all(isinstance(raw[theirs], np.ndarray) for theirs in log.selection[name])
        if flat and stored is not None and space is not None and values.shape[1] == width(stored):
            order = column_order(stored, space)
            values = values if order is None else values[:, order]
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
        if finite:
            column.require_finite()
        return column

    def _finite(self, log: Log, raw: Block, name: str) -> Array:
        return self._column(log, raw, name).values[:, 0].astype(np.float64)

    def _flags(self, log: Log, raw: Block, name: str) -> BoolArray:
        column = self._column(log, raw, name)
        column.require((column.values == 0) | (column.values == 1), "is neither true nor false.")
        return column.values.astype(bool)

    def _in_space(self, column: _Column) -> Array:
        """Observations or actions as int64 if they are discrete, and otherwise as floats."""
        role, values = column.name.removeprefix("next_"), column.values
        if (space := self._spaces[role]) is None:
            if self._first[role].dtype.kind == "f":
                return values if _is_compact(role, values) else values.astype(np.float64)
            if values.dtype.kind == "f":
                column.require(
                    values == values.round(),
                    f"is a fraction, but the first {role}s are integers and so count as discrete. "
                    "Store them all as decimals (1.0), or name a target.",
                )
            return values.astype(np.int64)

        discrete, (low, high) = categories(space) > 0, bounds(space)
        if discrete.any() or (values.min(axis=0) < low).any() or (values.max(axis=0) > high).any():
            slack = np.where(discrete, 0, ROUNDING * (1 + np.abs(values)))
            inside = (low - slack <= values) & (values <= high + slack)
            strict = discrete | (role == "action")
            advice = "Use a target and logs from the same environment."
            if role == "action" and not discrete.any():
                advice = "Log actions as the target's environment received them, after clipping."
            column.require(
                (inside | ~strict) & ((np.mod(values, 1) == 0) | ~discrete),
                f"is not in the {role} space {_shown(space)}. {advice}",
            )
            if not inside.all():
                self._note(
                    f"The log has observations outside {_shown(space)}. Is it from the target's "
                    "environment?"
                )
        if discrete.all():
            return values.astype(np.int64)
        if _is_compact(role, values):
            return values
        # Rounding to the space's own precision undoes a trip through text.
        single = np.concatenate([np.full(width(p), p.dtype == np.float32) for p in parts(space)])
        with np.errstate(over="ignore"):
            rounded = values.astype(np.float32)
        if not (single.all() and role == "observation"):
            rounded = np.where(single, rounded, values.astype(np.float64))
        column.require(np.isfinite(rounded), f"is too large for the {role} space.")
        return rounded

    def _probability(self, log: Log, raw: Block, name: str) -> Array:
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


def _is_compact(role: str, values: Array) -> bool:
    """Observations can be wide, so they stay float32 if they come so."""
    return role == "observation" and values.dtype == np.float32


def _shown(space: Space) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 120 else f"{type(space).__name__} of {width(space)} numbers"
