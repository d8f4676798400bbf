"""JSON lines: one object for each transition."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import WislstdError
from ..tables import ROW
from .arrays import wanted
from .source import Block, Selection, Source, reading, text_file

__all__ = ["open_jsonl"]

BLOCK_LINES = 10_000


def open_jsonl(path: Path) -> Source:
    """The columns are the keys of the early lines. A key that a line lacks is a missing cell."""

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        with reading(path), text_file(path) as file:
            for row, line in enumerate(file):
                if line.strip():
                    yield row, _record(path, row, line)

    def read(selection: Selection) -> Iterator[Block]:
        stream = records()
        while block := list(islice(stream, BLOCK_LINES)):
            rows, found = zip(*block, strict=True)
            cells = {key: _column([one.get(key) for one in found]) for key in wanted(selection)}
            yield {**cells, ROW: np.array(rows)}

    keys = dict.fromkeys(key for _, record in islice(records(), 1000) for key in record)
    return Source(str(path), list(keys), read, first_line=1, by_column=True)


def _record(path: Path, row: int, line: str) -> dict[str, Any]:
    try:
        return {**json.loads(line)}
    except (TypeError, ValueError) as error:
        raise WislstdError(
            f"{path}, line {row + 1} is not a JSON object. Write one for each transition, as "
            "pandas does with to_json(orient='records', lines=True)."
        ) from error


def _column(cells: list[Any]) -> Any:
    try:
        if (numbers := np.array(cells)).dtype.kind in "biuf":
            return numbers
    except ValueError:  # Cells of unequal shape: the checks will name the row.
        pass
    return np.fromiter(cells, object)
