"""Logs that are held whole or by column: arrays, data frames, .npz and Parquet."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...common.archive import read_arrays
from ...common.arrays import Array
from ...common.errors import WislstdError
from ...common.memory import require_memory
from ...common.spaces import Space, to_rows
from .source import (
    BATCH_ROWS,
    HEADER_KEY,
    ROW,
    Selection,
    Source,
    Table,
    reading,
    require_extra,
    space_in_header,
)

__all__ = ["open_memory", "open_npz", "open_parquet"]


def open_memory(data: Any, observation_space: Space | None) -> Source:
    """A mapping of arrays, or anything with named columns: pandas, Polars or Arrow."""
    if isinstance(data, Mapping):
        name, keys = "The arrays", list(data)
    elif hasattr(data, "columns") and not callable(data.columns):
        name, keys = "The data frame", list(getattr(data, "column_names", data.columns))
    else:
        raise WislstdError(
            f"A log is a path, a list of paths, a mapping of arrays or a data frame, "
            f"not a {type(data).__name__}."
        )
    key_of = {str(key): key for key in keys}

    def read(selection: Selection) -> Iterator[Table]:
        arrays = {
            column: _as_array(data[key_of[column]], observation_space if "obs" in ours else None)
            for ours, columns in selection.items()
            for column in columns
        }
        return _slices(name, arrays)

    return Source(name, [str(key) for key in keys], read)


def open_npz(path: Path) -> Source:
    """An .npz file. Our header is the archive's comment, so that every member is a column."""
    with reading(path), zipfile.ZipFile(path) as archive:
        columns = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        key, _, header = archive.comment.partition(b" ")

    def read(selection: Selection) -> Iterator[Table]:
        arrays = read_arrays(path)
        return _slices(str(path), {column: arrays[column] for column in _wanted(selection)})

    space = space_in_header(path, header if key == HEADER_KEY else None)
    return Source(str(path), columns, read, space)


def open_parquet(path: Path) -> Source:
    """A Parquet file, read a page at a time however large its row groups are."""
    require_extra("pyarrow.parquet", "tables", path)
    import pyarrow.parquet as pq

    with reading(path), pq.ParquetFile(path) as file:
        schema, metadata = file.schema_arrow, file.metadata

    def read(selection: Selection) -> Iterator[Table]:
        start = 0
        with reading(path), pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            require_memory(
                8 * _values_per_row(metadata) * min(metadata.num_rows, BATCH_ROWS),
                f"One batch of {path}",
                "Log smaller observations.",
            )
            for batch in file.iter_batches(
                BATCH_ROWS, columns=_wanted(selection), use_threads=False
            ):
                table = {name: _from_arrow(batch[name]) for name in batch.schema.names}
                yield {**table, ROW: np.arange(start, start + len(batch))}
                start += len(batch)

    space = space_in_header(path, (schema.metadata or {}).get(HEADER_KEY))
    return Source(str(path), schema.names, read, space)


def _wanted(selection: Selection) -> list[str]:
    return list(dict.fromkeys(column for columns in selection.values() for column in columns))


def _as_array(values: Any, space: Space | None) -> Array:
    if space is not None and isinstance(values, Mapping | tuple):
        return to_rows(space, values)
    if isinstance(values, Mapping):  # A Dict observation. Gymnasium sorts a plain dict's keys.
        parts = [_as_array(values[key], None) for key in sorted(values)]
        if len({len(part) for part in parts}) != 1:
            raise WislstdError(f"The parts {sorted(values)} must have the same number of rows.")
        return np.hstack([part.reshape(len(part), -1) for part in parts])
    try:
        return np.atleast_1d(values)
    except ValueError:  # Cells of unequal shape: the checks will name the row.
        return np.fromiter(values, object)


def _slices(name: str, arrays: Table) -> Iterator[Table]:
    lengths = {column: len(np.atleast_1d(array)) for column, array in arrays.items()}
    first, n_rows = next(iter(lengths.items()))
    for column, length in lengths.items():
        if length != n_rows:
            raise WislstdError(
                f"{name}: column {column!r} has {length} rows, but {first!r} has {n_rows}. "
                "Each needs one row per transition."
            )
    for start in range(0, n_rows, BATCH_ROWS):
        stop = min(start + BATCH_ROWS, n_rows)
        table = {column: np.atleast_1d(array)[start:stop] for column, array in arrays.items()}
        yield {**table, ROW: np.arange(start, stop)}


def _values_per_row(metadata: Any) -> float:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    return float(values / max(metadata.num_rows, 1))


def _from_arrow(column: Any) -> Array:
    """A column as an array, with one more axis for each level of equally long lists."""
    if hasattr(column, "value_lengths") and len(column) and not column.null_count:
        lengths = column.value_lengths().to_numpy()
        if lengths.min() == lengths.max() > 0:
            values = _from_arrow(column.flatten())
            return values.reshape(len(column), lengths[0], *values.shape[1:])
    return np.asarray(column.to_numpy(zero_copy_only=False))
