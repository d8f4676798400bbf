"""Cells of any kind as numbers: nested parts, arrays that were printed as text, and categories."""

import ast
import re
from collections.abc import Mapping, MutableMapping
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array
from ...common.spaces import Space
from ..boundaries.repair import Note

__all__ = ["Categories", "CellError", "Labels", "is_number_like", "leaves", "printed_from_float32"]

Categories: TypeAlias = MutableMapping[str, list[str]]
"""For a column of text, such as `observation_0`, its labels in the order of their numbers."""

TYPE_NAMES = re.compile(r",\s*(dtype|device)=[\w.':]+|\b(np\.\w+|array|tensor)(?=\()")
BRACKETS = str.maketrans("[](),'−", "      -")
NUMBER_LIKE = re.compile(r"[^\w<>\[({]*\d[\d.,' ]*([eE][-+]?\d+)?[^\w+]*|[^\[({]*\d[.,]\d.*")
WORDS = {"true": 1, "false": 0}


class CellError(Exception):
    """What is wrong with the cell in one row of a block."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def is_number_like(text: str) -> bool:
    """Whether text is a number in some spelling, or NumPy's for some left out: no category."""
    return text.lower() in (*WORDS, "...") or NUMBER_LIKE.fullmatch(text) is not None


def printed_from_float32(values: Array) -> bool:
    """Whether each value is the shortest text of a float32, and some use all of its digits.

    Read as float64, such text would differ from the logged number in the eighth digit.
    """
    distinct = np.unique(values[np.abs(values) < np.finfo(np.float32).max]).tolist()
    return all(float(str(np.float32(x))) == x for x in distinct) and any(
        float(f"{x:.6g}") != x for x in distinct
    )


def by_part(column: Any) -> Any:
    """A column of dicts as a dict of columns. Any other comes back as it is."""
    if not (isinstance(column, np.ndarray) and column.dtype.kind in "OU" and column.ndim == 1):
        return column
    first = next((cell for cell in column if not _is_missing(cell)), None)
    if not (isinstance(first, Mapping) or (isinstance(first, str) and first.startswith("{"))):
        return column
    cells = [_mapping(row, cell) for row, cell in enumerate(column)]
    return {key: _objects([cell.get(key) for cell in cells]) for key in _mapping(0, first)}


def leaves(column: Any, space: Space | None) -> list[Array]:
    """A column's arrays, shape (n, k), in the order of the space, or else of the sorted keys."""
    column = by_part(column)
    if isinstance(column, Mapping):
        keyed = space.spaces if isinstance(space, spaces.Dict) else dict.fromkeys(sorted(column))
        if absent := [key for key in keyed if key not in column]:
            raise CellError(0, f"it has the parts {sorted(column)}, but not {absent[0]!r}.")
        return [leaf for key, part in keyed.items() for leaf in leaves(column[key], part)]
    if isinstance(column, tuple):
        return [leaf for part in column for leaf in leaves(part, None)]
    if column.dtype.kind in "biuf":
        return [column.reshape(len(column), -1)]
    rows = [_flat(cell) for cell in column.tolist()]
    size = len(next(filter(None, rows), [None]))
    for row, cells in enumerate(rows):
        if cells and len(cells) != size:
            raise CellError(row, f"it has {len(cells)} numbers, but earlier rows have {size}.")
    rows = [cells or [None] * size for cells in rows]
    return [_objects(cells)[:, None] for cells in zip(*rows, strict=True)]


class Labels:
    """Turns the cells of one component into numbers, and gives each label of a category one."""

    def __init__(self, categories: Categories | None, note: Note) -> None:
        self._note = note
        self._categories = {} if categories is None else categories
        self._types: dict[str, type] = {}

    def numbers(self, leaf: Array, place: str, *, may_begin: bool, may_lack: bool) -> Array:
        """`may_begin` allows text in a place that has had none. `may_lack` reads gaps as NaN."""
        if leaf.dtype.kind in "biuf" and place not in self._categories:
            return leaf
        cells = leaf[:, 0].tolist()
        if not may_lack and None in cells:
            raise CellError(cells.index(None), "'None' is not a number: the cell is empty.")
        values = list(map(_number, cells))
        texts = [row for row, value in enumerate(values) if value is None]
        if (
            texts
            and place not in self._categories
            and (2 * len(texts) < len(cells) or not may_begin)
        ):
            advice = " Give categories the numbers that the target has for them." * (
                len(texts) == len(cells) and place.startswith(("observation", "action_0"))
            )
            cell = str(cells[texts[0]])[:40]
            raise CellError(texts[0], f"{cell!r} is not a number or an array of numbers.{advice}")
        if texts or place in self._categories:
            return self._coded(cells, place)
        numbers = np.array(values)[:, None]
        if numbers.dtype.kind == "f" and any(isinstance(cell, str) for cell in cells):
            single = place not in self._types and printed_from_float32(numbers)
            return numbers.astype(self._types.setdefault(place, np.float32 if single else float))
        return numbers

    def _coded(self, cells: list[Any], place: str) -> Array:
        labels = self._categories.setdefault(place, [])
        present = {cell for cell in cells if not _is_missing(cell)}
        if wrong := {cell for cell in present if not isinstance(cell, str) or is_number_like(cell)}:
            row = next(row for row, cell in enumerate(cells) if cell in wrong)
            problem = "is neither a plain number among numbers, nor a label among labels."
            raise CellError(row, f"{str(cells[row])[:40]!r} {problem}")
        if new := sorted(present - set(labels)):
            labels += new
            shown = ", ".join(f"{label[:20]!r} = {n}" for n, label in enumerate(labels[:10]))
            self._note(f"{place} is read as categories: {shown}{', …' * (len(labels) > 10)}")
        code = {label: number for number, label in enumerate(labels)}
        return np.array([code.get(cell, np.nan) for cell in cells])[:, None]


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell
    return (
        cell is None
        or (isinstance(cell, float) and cell != cell)
        or repr(type(cell)).endswith("NAType'>")
    )


def _objects(cells: Any) -> Array:
    return np.fromiter(cells, object, len(cells))


def _mapping(row: int, cell: Any) -> Mapping[Any, Any]:
    if _is_missing(cell):
        return {}
    try:
        return dict(ast.literal_eval(TYPE_NAMES.sub("", cell)) if isinstance(cell, str) else cell)
    except (SyntaxError, TypeError, ValueError, RecursionError):
        raise CellError(row, f"{str(cell)[:40]!r} is not a dict of numbers.") from None


def _flat(cell: Any) -> list[Any]:
    """A cell's components, or none if it is missing."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        bare = TYPE_NAMES.sub("", cell.strip()) if "(" in cell else cell.strip()
        listed = bare.startswith(("[", "(")) and bare.endswith(("]", ")"))
        listed &= "," in bare or not cell.lstrip().startswith("(")  # Accounts write −1 as (1).
        return bare.translate(BRACKETS).split() if listed else [bare] * bool(bare)
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, list | tuple):
        plain = all(type(item) in (float, int) for item in cell)
        return list(cell) if plain else [part for item in cell for part in _flat(item) or [None]]
    return [] if _is_missing(cell) else [cell]


def _number(cell: Any) -> float | None:
    if isinstance(cell, int | float):
        return cell
    if isinstance(cell, str):
        try:
            return int(cell) if cell.lstrip("+-").isdecimal() else float(cell)
        except ValueError:
            return WORDS.get(cell.lower())
    return float(cell) if isinstance(cell, Decimal) else np.nan if cell is None else None
