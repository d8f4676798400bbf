"""Writing transitions as a log."""

import os
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ...common.archive import atomic
from ...common.arrays import Array
from ...common.errors import WislstdError
from ...common.memory import require_memory
from ...common.spaces import Space
from ..transitions import Transitions
from .source import HEADER_KEY, Table, make_header, require_extra

__all__ = ["write_log"]

MAX_ZIP_COMMENT = 65_535


def write_log(
    path: str | os.PathLike[str],
    batches: Iterable[Transitions],
    observation_space: Space | None = None,
) -> int:
    """Write a new log, whole or not at all, and return its number of rows.

    The suffix gives the format. Parquet and CSV are written a batch at a time; .npz is held in
    memory. The format version and the space are stored in .npz and Parquet.
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".parquet", ".csv"):
        raise WislstdError(f"Cannot write {path}: end the name with .npz, .parquet or .csv.")
    if suffix != ".npz":
        require_extra("pyarrow", "tables", path)
    _require_new(path)
    tables = (batch.columns() for batch in batches if len(batch))
    try:
        with atomic(path) as temporary:
            if (first := next(tables, None)) is None:
                raise WislstdError(f"There are no transitions to write to {path}.")
            if suffix == ".npz":
                n_rows = _write_npz(temporary, chain([first], tables), observation_space)
            else:
                n_rows = _write_arrow(temporary, first, tables, observation_space, suffix)
            _require_new(path)  # Collecting can take hours.
    except OSError as error:
        raise WislstdError(f"Cannot write {path}: {error}") from error
    return n_rows


def _require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise WislstdError(f"{path} already exists. Remove it, or choose another name.")


def _write_npz(path: Path, tables: Iterator[Table], space: Space | None) -> int:
    held, n_bytes = [], 0
    for table in tables:
        held.append(table)
        n_bytes += sum(column.nbytes for column in table.values())
        require_memory(2 * n_bytes, "Writing an .npz log", "Write Parquet, which streams.")
    columns = {name: np.concatenate([table[name] for table in held]) for name in held[0]}
    with path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **columns)
    comment = HEADER_KEY + b" " + make_header(space)
    if len(comment) > MAX_ZIP_COMMENT:
        comment = HEADER_KEY + b" " + make_header(None)
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = comment
    return len(columns["reward"])


def _write_arrow(
    path: Path, first: Table, rest: Iterator[Table], space: Space | None, suffix: str
) -> int:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    convert = _as_text if suffix == ".csv" else pa.array

    def flat(table: Table) -> Any:
        columns = {}
        for name, column in table.items():
            if column.ndim == 1:
                columns[name] = convert(column)
            else:
                columns.update({f"{name}_{i}": convert(part) for i, part in enumerate(column.T)})
        return pa.table(columns)

    schema = flat(first).schema
    if suffix == ".csv":
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = pyarrow.csv.CSVWriter(str(path), schema, write_options=options)
    else:
        schema = schema.with_metadata({HEADER_KEY: make_header(space)})
        writer = pyarrow.parquet.ParquetWriter(path, schema)
    n_rows = 0
    with writer:
        for table in chain([first], rest):
            writer.write_table(flat(table).cast(schema))
            n_rows += len(table["reward"])
    return n_rows


def _as_text(column: Array) -> Any:
    """Floats with all the digits of a float64, and with a point so as not to look discrete."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.dtype.kind != "f":
        return pa.array(column)
    text = pa.array(column.astype(np.float64)).cast(pa.string())
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    return pc.if_else(whole, pc.binary_join_element_wise(text, ".0", ""), text)
