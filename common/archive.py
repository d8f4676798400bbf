"""Atomic writes, and versioned .npz archives that hold arrays and JSON but never a pickle."""

import errno
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from .arrays import Array
from .errors import WislstdError
from .memory import require_memory

HEADER = "wislstd_header"
DAMAGE = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
    *(ValueError, SyntaxError, TokenError),
)
"""What zipfile and NumPy raise for damaged bytes."""
NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno in NO_ROOM:  # A failed write does not say which file it was for.
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, data: Any) -> None:
    """Write strict JSON, atomically."""
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(data, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def write_archive(path: Path, kind: str, version: int, tree: Mapping[str, Any]) -> None:
    """Save nested dicts and lists of JSON values and arrays.

    The header member is JSON, with `{"$array": name}` in place of each array.
    """
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"Cannot save a {type(value).__name__}.")
        arrays[name := f"array_{len(arrays)}"] = value
        return {"$array": name}

    text = json.dumps({"kind": kind, "version": version, "content": tree}, default=set_aside)
    arrays[HEADER] = np.frombuffer(text.encode(), np.uint8)
    with atomic(path) as temporary:
        write_arrays(temporary, arrays)


def read_archive(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read what `write_archive` saved, if it is of this kind and no newer than `version`."""
    arrays = read_arrays(path)
    try:
        header = json.loads(
            arrays[HEADER].tobytes(),
            object_hook=lambda item: arrays[item["$array"]] if "$array" in item else item,
        )
        found_kind, found_version = header["kind"], int(header["version"])
        content = dict(header["content"])
    except (KeyError, TypeError, ValueError) as error:
        raise WislstdError(f"{path} is not a wislstd {kind} file.") from error
    if found_kind != kind:
        raise WislstdError(f"{path} is not a wislstd {kind} file.")
    require_version(path, found_version, version)
    return content


def require_version(path: Path, found: int, supported: int) -> None:
    """Refuse a file from a later release."""
    if found > supported:
        raise WislstdError(
            f"{path} has format version {found}, newer than the {supported} that this release "
            "reads. Upgrade wislstd."
        )


def write_arrays(path: Path, arrays: Mapping[str, Array], *, compress: bool = False) -> None:
    """Write an .npz file. `np.savez` can refuse to pickle only from NumPy 2.2 on."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED if compress else 0) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_arrays(path: Path, wanted: Collection[str] | None = None) -> dict[str, Array]:
    """Read an .npz file's arrays, or those wanted, checking their sizes before allocating."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            names = [name for name in names if wanted is None or name[:-4] in wanted]
            require_memory(
                sum(_declared_bytes(archive, name) for name in names),
                f"Reading {path}",
                "If it is a log, split it or use Parquet, which streams.",
            )
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in names
            }
    except WislstdError:
        raise
    except DAMAGE as error:
        raise WislstdError(f"Cannot read {path}: {error}") from error


def _declared_bytes(archive: zipfile.ZipFile, name: str) -> int:
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(member)
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects, which are never loaded")
    return int(abs(np.prod(shape, dtype=object))) * dtype.itemsize
