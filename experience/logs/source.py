"""What each log format provides, and the header that versions our own files."""

import importlib
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from ...common.archive import require_version
from ...common.errors import WislstdError
from ...common.spaces import Space, space_from_json, space_to_json

__all__ = [
    "BATCH_ROWS",
    "HEADER_KEY",
    "Block",
    "Selection",
    "Source",
    "make_header",
    "reading",
    "require_extra",
    "space_in_header",
    "text_file",
]

BATCH_ROWS = 50_000
VERSION = 1
HEADER_KEY = b"wislstd_log"

Block: TypeAlias = dict[str, Any]
"""Rows as a source has them. A column is an array, or a dict or tuple of columns."""
Selection: TypeAlias = Mapping[str, Sequence[str]]
"""For each of our columns, the source's columns that hold it."""


@dataclass(frozen=True)
class Source:
    """One file, dataset, data frame or mapping of arrays."""

    name: str
    columns: Sequence[str]
    read: Callable[[Selection], Iterator[Block]]
    """Yields the selected columns under the source's own names, and row numbers under `ROW`.

    It may add `CUT`, `OPENS`, `STEP` and `UNKNOWN`, where the format knows them.
    """
    observation_space: Space | None = None
    action_space: Space | None = None
    first_line: int | None = None
    """The line that holds row 0, in a text file."""
    by_column: bool = False
    """Whether a few columns can be read without the others, and sooner."""

    def refusal(self, column: str, row: int, problem: str) -> WislstdError:
        """The error for one cell."""
        line = "" if self.first_line is None else f" (line {self.first_line + row})"
        return WislstdError(f"{self.name}, column {column!r}, row {row}{line}: {problem}")


def make_header(observation_space: Space | None) -> bytes:
    """The JSON that says which version wrote a log, and for which observations."""
    space = None if observation_space is None else space_to_json(observation_space)
    return json.dumps({"version": VERSION, "observation_space": space}).encode()


def space_in_header(path: Path, header: bytes | None) -> Space | None:
    """Check a header's version and return its space. Other programs' files have no header."""
    if header is None:
        return None
    with reading(path):
        content = json.loads(header)
        require_version(path, content["version"], VERSION)
        space = content["observation_space"]
        return None if space is None else space_from_json(space)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a one-line refusal."""
    try:
        yield
    except WislstdError:
        raise
    except Exception as error:
        raise WislstdError(f"Cannot read {path}: {' '.join(str(error).split())}") from error


def text_file(path: Path) -> TextIO:
    """Open UTF-8 text, which is compressed if its suffix says so."""
    require_extra("pyarrow", "tables", path)
    import pyarrow as pa

    return io.TextIOWrapper(pa.input_stream(str(path)), encoding="utf-8-sig", errors="replace")


def require_extra(module: str, extra: str, path: Path) -> None:
    """Refuse a format whose optional library is missing."""
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise WislstdError(f"{path} needs {module}: pip install 'wislstd[{extra}]'.") from error
