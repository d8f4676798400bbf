"""CSV logs, as programs write them and as spreadsheets save them."""

import csv
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...common.arrays import Array
from ...common.errors import WislstdError
from ..tables import ROW
from .cells import is_number_like, printed_from_float32
from .columns import ColumnNames
from .source import Block, Selection, Source, reading, text_file

__all__ = ["open_csv"]

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
BLOCK_BYTES = 1 << 21
# "1,234" alone proves nothing: its comma may group thousands.
DECIMAL_COMMA = r"^[-−+]?((0|\d{4,})?,\d+|\d+,(\d{1,2}|\d{4,})|\d+,\d+[eE][-+]?\d+)$"
_KEPT: deque[Any] = deque(maxlen=16)
"""If an Arrow thread is the last to hold a Python callback, the process can abort at exit."""


def open_csv(path: Path, names: ColumnNames) -> Source:
    """A delimited text file, whose header is the early line that names the most columns."""
    with reading(path), text_file(path) as file:
        lines = list(islice(iter(lambda: file.readline(BLOCK_BYTES), ""), HEADER_WITHIN_LINES))
        if not lines or "\0" in lines[0]:
            raise WislstdError(f"{path} is empty or is not UTF-8 text. Save it as CSV UTF-8.")
        candidates = [
            (number, delimiter, _cells(line, delimiter))
            for number, line in enumerate(lines, 1)
            for delimiter in DELIMITERS
        ]
    header_line, delimiter, columns = max(
        candidates, key=lambda c: (sum(map(names.knows, c[2])), -c[0], len(c[2]))
    )

    def read(selection: Selection) -> Iterator[Block]:
        wanted = {column for found in selection.values() for column in found}
        numbers = None
        with reading(path):
            for rows, texts in _blocks(path, header_line, delimiter, columns, wanted):
                ids = {
                    column: texts.pop(column).to_numpy(zero_copy_only=False)
                    for column in {*selection.get("episode", ()), *selection.get("env", ())}
                }
                numbers = numbers or _Numbers(source, texts, selection.get("next_observation", ()))
                table = {column: numbers.parse(column, texts[column], rows) for column in texts}
                yield {**table, **ids, ROW: rows}

    source = Source(str(path), columns, read, first_line=header_line + 1, by_column=True)
    return source


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
    except csv.Error:  # With the wrong delimiter, a wide line is one oversized cell.
        return []


def _blocks(
    path: Path, header_line: int, delimiter: str, columns: list[str], wanted: set[str]
) -> Iterator[tuple[Array, dict[str, Any]]]:
    """Row numbers and the trimmed text of the wanted columns, without the empty rows."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    rows_before_blank: list[int] = []

    def skip_blank(row: Any) -> str:
        if row.text.replace(delimiter, "").strip():
            return "error"
        rows_before_blank.append(row.number - header_line - 1 - len(rows_before_blank))
        return "skip"

    parsing = pyarrow.csv.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=False,  # They count towards the line numbers in messages.
        invalid_row_handler=skip_blank,
    )
    _KEPT.append(parsing)
    start = 0
    with pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=header_line, column_names=columns
        ),
        parsing,
        pyarrow.csv.ConvertOptions(
            include_columns=sorted(wanted), column_types=dict.fromkeys(wanted, pa.string())
        ),
    ) as reader:
        for block in reader:
            rows = np.arange(start, start + len(block))
            start += len(block)
            rows += np.searchsorted(rows_before_blank, rows, side="right")
            texts = {column: pc.utf8_trim_whitespace(block[column]) for column in sorted(wanted)}
            filled = np.any([pc.binary_length(text).to_numpy() for text in texts.values()], axis=0)
            if not filled.all():
                rows = rows[filled]
                texts = {c: text.filter(pa.array(filled)) for c, text in texts.items()}
            if len(rows):
                yield rows, texts


class _Numbers:
    """Parses text by the conventions that a file's first block shows."""

    def __init__(
        self, source: Source, first_block: dict[str, Any], optional: Sequence[str]
    ) -> None:
        import pyarrow.compute as pc

        self._source, self._optional = source, optional
        self._decimal_comma = any(
            pc.any(pc.match_substring_regex(text, DECIMAL_COMMA)).as_py()
            for text in first_block.values()
        )
        self._types: dict[str, str] = {}

    def parse(self, column: str, text: Any, rows: Array) -> Array:
        """The column's numbers, as integers until a cell has a decimal mark; or else its text."""
        import pyarrow.compute as pc

        plain = pc.replace_substring(text, "−", "-")
        if self._decimal_comma:  # A point would then group thousands, so it must not parse.
            plain = pc.replace_substring(pc.replace_substring(plain, ".", "?"), ",", ".")
        if self._types.get(column, "int64") == "int64":
            if (whole := _cast(plain, "int64")) is not None:
                return whole
            if (flags := _cast(plain, "bool")) is not None:
                return flags
        if column in self._optional:
            plain = pc.if_else(pc.equal(plain, ""), "nan", plain)
        if (values := _cast(plain, "float64")) is None:
            cells: Array = text.to_numpy(zero_copy_only=False)
            if not is_number_like(next(filter(None, cells), "0")):
                return cells
            raise self._refusal(column, text, plain, rows)
        if column not in self._types:
            self._types[column] = "float32" if printed_from_float32(values) else "float64"
        return values.astype(self._types[column], copy=False)

    def _refusal(self, column: str, text: Any, plain: Any, rows: Array) -> WislstdError:
        bad = min(max(_first_bad(plain, "float64"), _first_bad(plain, "bool")), len(rows) - 1)
        cell, mark = text[bad].as_py(), "comma" if self._decimal_comma else "point"
        problem = (
            f"cannot read {cell[:40]!r}. Write TRUE, FALSE or one plain number, with a decimal "
            f"{mark} as in the rest of the file and no thousands separator."
        )
        return self._source.refusal(
            column, rows[bad], problem if cell else "the cell is empty. Fill it in."
        )


def _cast(text: Any, kind: str) -> Array | None:
    import pyarrow as pa

    try:
        text[:16].cast(kind)  # A cast that fails on every cell is slow, so try a few first.
        return np.asarray(text.cast(kind).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _first_bad(text: Any, kind: str) -> int:
    """The index of the first cell that does not parse."""
    return bisect_left(range(len(text)), True, key=lambda i: _cast(text[: i + 1], kind) is None)
