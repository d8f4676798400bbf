"""Measured truth, kept on disk. A cache that cannot be read or written is only slower."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..common.archive import read_archive, write_archive
from ..common.errors import WislstdError
from .result import Truth

__all__ = ["cached"]

VERSION = 1


def cached(key: Any, measure: Callable[[], Truth]) -> Truth:
    """The truth stored under a JSON key, measured and stored first if there is none."""
    text = json.dumps([VERSION, version("wislstd"), key])
    path = _folder() / "truth" / f"{hashlib.sha256(text.encode()).hexdigest()}.npz"
    with suppress(WislstdError, TypeError):
        return Truth(**read_archive(path, "truth", VERSION))
    truth = measure()
    with suppress(OSError):
        write_archive(path, "truth", VERSION, asdict(truth))
    return truth


def _folder() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("WISLSTD_CACHE") or Path(user_cache, "wislstd"))
