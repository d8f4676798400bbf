"""Parquet logs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...common.memory import require_memory
from ..tables import ROW
from .arrays import wanted
from .source import (
    BATCH_ROWS,
    HEADER_KEY,
    Block,
    Selection,
    Source,
    reading,
    require_extra,
    space_in_header,
)

__all__ = ["open_parquet"]


def open_parquet(path: Path) -> Source:
    """A Parquet file, read a page at a time however large its row groups are."""
    require_extra("pyarrow.parquet", "tables", path)
    import pyarrow.parquet as pq

    with reading(path), pq.ParquetFile(path) as file:
        schema, metadata = file.schema_arrow, file.metadata

    def read(selection: Selection) -> Iterator[Block]:
        start = 0
        with reading(path), pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            require_memory(
                8 * _values_per_row(metadata) * min(metadata.num_rows, BATCH_ROWS),
                f"One batch of {path}",
                "Log smaller observations.",
            )
            for batch in file.iter_batches(
                BATCH_ROWS, columns=wanted(selection), use_threads=False
            ):
                block = {name: _from_arrow(batch[name]) for name in batch.schema.names}
                yield {**block, ROW: np.arange(start, start + len(batch))}
                start += len(batch)

    space = space_in_header(path, (schema.metadata or {}).get(HEADER_KEY))
    return Source(str(path), schema.names, read, space, by_column=True)


def _values_per_row(metadata: Any) -> float:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    return float(values / max(metadata.num_rows, 1))


def _from_arrow(column: Any) -> Any:
    """A column as an array, with one more axis for each level of equally long lists."""
    import pyarrow as pa

    if pa.types.is_struct(column.type):
        parts = zip(column.type, column.flatten(), strict=True)
        return {field.name: _from_arrow(part) for field, part in parts}
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_decimal(column.type):  # The direct cast does not give the nearest float.
        column = column.cast(pa.string()).cast(pa.float64() if column.type.scale else pa.int64())
    if hasattr(column, "value_lengths") and len(column) and not column.null_count:
        lengths = column.value_lengths().to_numpy()
        values = _from_arrow(column.flatten())
        if lengths.min() == lengths.max() > 0 and isinstance(values, np.ndarray):
            return values.reshape(len(column), lengths[0], *values.shape[1:])
    return np.asarray(column.to_numpy(zero_copy_only=False))
