"""Logs that are held as whole arrays: mappings, data frames and .npz files."""

import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.archive import read_arrays
from ...common.arrays import Array
from ...common.errors import WislstdError
from ...common.spaces import Space
from ..tables import CUT, OPENS, ROW
from .columns import FLAGS
from .order import time_axis
from .source import BATCH_ROWS, HEADER_KEY, Block, Selection, Source, reading, space_in_header

__all__ = ["blocks", "each_array", "open_memory", "open_npz", "slices", "wanted"]


def open_memory(data: Any, observation_space: Space | None, name: str = "The arrays") -> Source:
    """A mapping of arrays, or anything with named columns: pandas, Polars or Arrow."""
    if isinstance(data, Mapping):
        keys = list(data)
    elif hasattr(data, "columns") and not callable(data.columns):
        name, keys = "The data frame", list(getattr(data, "column_names", data.columns))
    else:
        raise WislstdError(
            "A log is a path, a list of paths, a mapping of arrays, a data frame or an SB3 replay "
            f"buffer, not a {type(data).__name__}."
        )
    key_of = {str(key): key for key in keys}

    def read(selection: Selection) -> Iterator[Block]:
        arrays = {
            column: _as_array(data[key_of[column]], observation_space if "obs" in ours else None)
            for ours, columns in selection.items()
            for column in columns
        }
        return blocks(name, selection, arrays)

    return Source(name, list(key_of), read)


def open_npz(path: Path) -> Source:
    """An .npz file. Our header is the archive's comment, so that every member is a column."""
    with reading(path), zipfile.ZipFile(path) as archive:
        columns = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        key, _, header = archive.comment.partition(b" ")

    def read(selection: Selection) -> Iterator[Block]:
        arrays = read_arrays(path, wanted(selection))
        in_order = {column: np.atleast_1d(arrays[column]) for column in wanted(selection)}
        return blocks(str(path), selection, in_order)

    space = space_in_header(path, header if key == HEADER_KEY else None)
    return Source(str(path), columns, read, space)


def wanted(selection: Selection) -> list[str]:
    """The source's columns that are to be read."""
    return list(dict.fromkeys(column for columns in selection.values() for column in columns))


def each_array(function: Callable[[Any], Any], column: Any) -> Any:
    """Apply a function to a column, or to each of its parts."""
    if isinstance(column, Mapping):
        return {key: each_array(function, part) for key, part in column.items()}
    if isinstance(column, tuple):
        return tuple(each_array(function, part) for part in column)
    return function(column)


def blocks(name: str, selection: Selection, arrays: Block) -> Iterator[Block]:
    """Slices of whole columns. Those shaped (steps, environments) give one environment first."""
    shapes: set[tuple[int, ...]] = set()
    each_array(lambda array: shapes.add(array.shape[:2]), arrays)
    if len(shapes) == 1 and len(shape := shapes.pop()) == 2 and min(shape) and shape[1] > 1:
        arrays = each_array(np.asarray, arrays)
        flags = [arrays[selection[flag][0]] for flag in FLAGS if flag in selection]
        ended = np.any([np.zeros(shape), *(flag.reshape(shape) for flag in flags)], axis=0)
        vectors = (selection.get(ours, ()) for ours in ("observation", "next_observation"))
        axis = time_axis(name, ended, *(_numbers([arrays[c] for c in one]) for one in vectors))
        arrays = each_array(lambda a: np.moveaxis(a, axis, 1).reshape(-1, *a.shape[2:]), arrays)
        arrays[OPENS] = np.arange(ended.size) % shape[axis] == 0
        arrays[CUT] = np.roll(arrays[OPENS], -1)
    return slices(name, arrays)


def slices(name: str, arrays: Block, first_row: int = 0) -> Iterator[Block]:
    """Columns of equal length, a batch at a time."""
    lengths: list[tuple[str, int]] = []
    for column, array in arrays.items():
        each_array(lambda part: lengths.append((column, len(part))), array)  # noqa: B023
    first, n_rows = lengths[0]
    for column, length in lengths:
        if length != n_rows:
            raise WislstdError(
                f"{name}: column {column!r} has {length} rows, but {first!r} has {n_rows}. "
                "Each needs one row per transition."
            )
    for start in range(0, n_rows, BATCH_ROWS):
        stop = min(start + BATCH_ROWS, n_rows)
        block = each_array(lambda array: array[start:stop], arrays)  # noqa: B023
        yield {**block, ROW: first_row + np.arange(start, stop)}


def _numbers(columns: list[Any]) -> Array | None:
    """The numeric parts of columns with two leading axes, side by side on a third."""
    found: list[Array] = []
    each_array(found.append, tuple(columns))
    found = [a[:500, :500] for a in found if a.dtype.kind in "biuf"]
    return np.dstack([a.reshape(*a.shape[:2], -1) for a in found]) if found else None


def _as_array(values: Any, space: Space | None) -> Any:
    if isinstance(values, Mapping):
        keyed = space.spaces if isinstance(space, spaces.Dict) else {}
        return {key: _as_array(part, keyed.get(key)) for key, part in values.items()}
    by_part = isinstance(values, tuple) and all(isinstance(part, np.ndarray) for part in values)
    if by_part and isinstance(space, spaces.Tuple):
        return values
    try:
        return np.atleast_1d(values)
    except ValueError:  # Cells of unequal shape: the checks will name the row.
        return np.fromiter(values, object)
