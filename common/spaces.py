"""Observations as *rows*: the 2-D array form that they take everywhere inside the package.

A row holds the raw numbers of one observation, flattened, with the parts of a Tuple or Dict
in the space's order. A discrete part takes one column; nothing is scaled or one-hot encoded.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from .arrays import Array, FloatArray, IntArray
from .errors import WislstdError

Space: TypeAlias = spaces.Space[Any]


def parts(space: Space) -> list[Space]:
    """The Box, Discrete, MultiDiscrete and MultiBinary spaces that make up a space, in order."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [leaf for _, part in _items(space) for leaf in parts(part)]
    if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return [space]
    raise WislstdError(f"{type(space).__name__} spaces are not supported.")


def column_paths(space: Space) -> list[tuple[Any, ...]]:
    """For each column, the keys that lead to its part, and then its index there."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [(key, *path) for key, part in _items(space) for path in column_paths(part)]
    return [(index,) for index in range(width(space))]


def column_order(given: Space, wanted: Space) -> IntArray | None:
    """The columns that turn rows of one space into another's, if only their key order differs."""
    paths, order = column_paths(given), column_paths(wanted)
    if paths == order or set(paths) != set(order):
        return None
    position = {path: index for index, path in enumerate(paths)}
    return np.array([position[path] for path in order])


def width(space: Space) -> int:
    """The number of columns in a row."""
    return sum(math.prod(part.shape or ()) for part in parts(space))


def bounds(space: Space) -> tuple[FloatArray, FloatArray]:
    """Each column's declared lowest and highest value, which may be infinite."""
    low, high = zip(*map(_part_bounds, parts(space)), strict=True)
    return _columns(low), _columns(high)


def categories(space: Space) -> IntArray:
    """The number of values that each discrete column takes, and 0 for the columns of a Box."""
    low, high = bounds(space)
    box = _columns([np.full(width(part), isinstance(part, spaces.Box)) for part in parts(space)])
    return np.where(box, 0, high - low + 1).astype(np.int64)


def to_rows(space: Space, observations: Any) -> Array:
    """Turn a batch of observations into rows, shape (n, width).

    Args:
        space: The space of a single observation.
        observations: A sequence of observations, rows, or what a Gymnasium vector environment
            returns (for Tuple and Dict spaces, a tuple or dict of arrays).
    """
    try:
        return _to_rows(space, observations)
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise WislstdError(f"Expected a batch of observations from {space}: {error}") from error


def batch_of_rows(space: Space | None, observations: Any, width: int) -> Array:
    """As `to_rows`, for a space that may be unknown, and for a single observation too."""
    if space is None:
        rows = np.asarray(observations)
        single = rows.size == width and (rows.ndim <= 1 or len(rows) > 1)
        return rows.reshape(1 if single else len(np.atleast_1d(rows)), -1) if rows.size else rows
    try:
        return to_rows(space, observations)
    except WislstdError:
        with suppress(WislstdError):
            return to_rows(space, [observations])
        raise


def from_rows(space: Space, rows: Array) -> Any:
    """Turn rows into the batch that a Gymnasium vector environment would return."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        batch = rows.reshape(len(rows), *(space.shape or ()))
        return batch if rows.dtype == object else batch.astype(space.dtype, copy=False)
    by_key, start = {}, 0
    for key, part in _items(space):
        by_key[key] = from_rows(part, rows[:, start : start + width(part)])
        start += width(part)
    return by_key if isinstance(space, spaces.Dict) else tuple(by_key.values())


def space_to_json(space: Space) -> dict[str, Any]:
    """Describe a space in strict JSON. Bounds are text, since they may be infinite."""
    kind = {"kind": type(space).__name__}
    if isinstance(space, spaces.Dict | spaces.Tuple):
        kind = {"kind": "Dict" if isinstance(space, spaces.Dict) else "Tuple"}
        return {**kind, "parts": [[key, space_to_json(part)] for key, part in _items(space)]}
    low, high = (list(map(repr, side.tolist())) for side in bounds(space))
    return {**kind, "shape": space.shape, "dtype": str(space.dtype), "low": low, "high": high}


def space_from_json(data: Mapping[str, Any]) -> Space:
    """The inverse of `space_to_json`."""
    if data["kind"] == "Dict":
        return spaces.Dict([(key, space_from_json(part)) for key, part in data["parts"]])
    if data["kind"] == "Tuple":
        return spaces.Tuple([space_from_json(part) for _, part in data["parts"]])
    low, high = (np.array(data[side], float).reshape(data["shape"]) for side in ("low", "high"))
    if data["kind"] == "Discrete":
        return spaces.Discrete(int(high - low) + 1, start=int(low))
    if data["kind"] == "MultiDiscrete":
        return spaces.MultiDiscrete((high - low + 1).astype(int), start=low.astype(int))
    if data["kind"] == "MultiBinary":
        return spaces.MultiBinary(data["shape"][0] if low.ndim == 1 else data["shape"])
    dtype = np.dtype(data["dtype"])
    return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)


def _to_rows(space: Space, batch: Any) -> Array:
    if isinstance(space, spaces.Dict | spaces.Tuple) and not isinstance(batch, np.ndarray):
        items = _items(space)
        by_part = isinstance(batch, Mapping) or (
            isinstance(batch, tuple) and all(isinstance(part, np.ndarray) for part in batch)
        )
        columns = [batch[key] if by_part else [one[key] for one in batch] for key, _ in items]
        return np.hstack([_to_rows(part, c) for (_, part), c in zip(items, columns, strict=True)])
    rows = np.asarray(batch)
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"got values of type {rows.dtype}")
    if rows.ndim == 0 or (len(rows) and math.prod(rows.shape[1:]) != width(space)):
        raise ValueError(f"got shape {rows.shape}")
    return rows.reshape(len(rows), width(space))


def _items(space: "spaces.Dict | spaces.Tuple[Any]") -> list[tuple[Any, Space]]:
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def _part_bounds(part: Space) -> tuple[Any, Any]:
    if isinstance(part, spaces.Box):
        return part.low, part.high
    if isinstance(part, spaces.Discrete):
        return part.start, part.start + part.n - 1
    if isinstance(part, spaces.MultiDiscrete):
        return part.start, part.start + part.nvec - 1
    return np.zeros(width(part)), np.ones(width(part))


def _columns(values: Sequence[Any]) -> FloatArray:
    return np.concatenate([np.ravel(value) for value in values], dtype=np.float64)
