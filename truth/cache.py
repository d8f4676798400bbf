"""Measured truth, kept on disk. A cache that cannot be read or written is only slower."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from ..common.archive import read_archive, write_archive
from ..common.errors import WislstdError

__all__ = ["cached"]

VERSION = 2

Kind = TypeVar("Kind")


def cached(key: Any, measure: Callable[[], dict[str, Any]], kind: Callable[..., Kind]) -> Kind:
    """What is stored under a JSON key, measured first if need be. The key None stores nothing."""
    if key is None:
        return kind(**measure())
    text = json.dumps([VERSION, version("wislstd"), key])
    path = _folder() / "truth" / f"{hashlib.sha256(text.encode()).hexdigest()}.npz"
    with suppress(WislstdError, TypeError):
        return kind(**read_archive(path, "truth", VERSION))
    fields = measure()
    with suppress(OSError):
        write_archive(path, "truth", VERSION, fields)
    return kind(**fields)


def _folder() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("WISLSTD_CACHE") or Path(user_cache, "wislstd"))
