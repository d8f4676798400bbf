"""Writing transitions as a log."""

import os
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.archive import atomic, write_arrays
from ...common.arrays import Array
from ...common.errors import WislstdError
from ...common.memory import require_memory
from ...common.spaces import Space, column_paths
from ..tables import Table
from ..transitions import Transitions, with_boundaries
from .reader import read_log
from .source import HEADER_KEY, make_header, require_extra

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
    batches = (batch for batch in batches if len(batch))
    try:
        with atomic(path) as temporary:
            if (first := next(batches, None)) is None:
                raise WislstdError(f"There are no transitions to write to {path}.")
            if suffix == ".npz":
                n_rows = _write_npz(temporary, chain([first], batches), observation_space)
            else:
                n_rows = _write_arrow(temporary, first, batches, observation_space, suffix)
            _require_new(path)  # Collecting can take hours.
    except OSError as error:
        raise WislstdError(f"Cannot write {path}: {error.strerror or error}.") from error
    return n_rows


def _require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise WislstdError(f"{path} already exists. Remove it, or choose another name.")


def _columns(batch: Transitions) -> Table:
    columns = batch.columns()
    if np.isnan(batch.behavior_prob).all():
        del columns["behavior_prob"]
    return columns


def _has_boundaries(batch: Transitions) -> bool:
    return bool(batch.columns().keys() & {"start", "step", "shortened"})


def _write_npz(path: Path, batches: Iterator[Transitions], space: Space | None) -> int:
    held, n_bytes = [], 0
    for batch in batches:
        held.append(batch)
        n_bytes += sum(column.nbytes for column in batch.columns().values())
        require_memory(2 * n_bytes, "Writing an .npz log", "Write Parquet, which streams.")
    held = list(with_boundaries(held)) if any(map(_has_boundaries, held)) else held
    write_arrays(path, columns := _columns(Transitions.join(held)), compress=True)
    comment = HEADER_KEY + b" " + make_header(space)
    if len(comment) > MAX_ZIP_COMMENT:
        comment = HEADER_KEY + b" " + make_header(None)
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = comment
    return len(columns["reward"])


def _write_arrow(
    path: Path, first: Transitions, rest: Iterator[Transitions], space: Space | None, suffix: str
) -> int:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    convert = _as_text if suffix == ".csv" else pa.array
    # A CSV stores no space, so its names must say which key each column belongs to.
    keyed = suffix == ".csv" and isinstance(space, spaces.Dict)
    paths = ["_".join(map(str, one)) for one in column_paths(space)] if space and keyed else None

    def flat(batch: Transitions) -> Any:
        columns = {}
        for name, column in _columns(batch).items():
            if column.ndim == 1:
                columns[name] = convert(column)
            else:
                labels = paths if paths and name.endswith("observation") else count()
                pairs = zip(labels, column.T, strict=False)
                columns.update({f"{name}_{label}": convert(part) for label, part in pairs})
        return pa.table(columns)

    batches: Iterator[Transitions] = chain([first], rest)
    if complete := _has_boundaries(first):
        batches, first = with_boundaries(batches), next(with_boundaries([first]))
    schema = flat(first).schema
    if suffix == ".csv":
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = pyarrow.csv.CSVWriter(str(path), schema, write_options=options)
    else:
        schema = schema.with_metadata({HEADER_KEY: make_header(space)})
        writer = pyarrow.parquet.ParquetWriter(path, schema)
    n_rows = 0
    with writer:
        for batch in batches:
            if _has_boundaries(batch) and not complete:
                break
            writer.write_table(flat(batch).cast(schema))
            n_rows += len(batch)
        else:
            return n_rows
    # The file needs more columns than it was begun with, so its rows are written again.
    begun = path.replace(path.with_name(path.name + suffix))
    try:
        again = with_boundaries(chain(read_log(begun, behavior_optional=True), [batch], rest))
        return _write_arrow(path, next(again), again, space, suffix)
    finally:
        begun.unlink()


def _as_text(column: Array) -> Any:
    """Floats with all the digits of a float64, and with a point so as not to look discrete."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.dtype.kind != "f":
        return pa.array(column)
    text = pa.array(column.astype(np.float64)).cast(pa.string())
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    return pc.if_else(whole, pc.binary_join_element_wise(text, ".0", ""), text)
