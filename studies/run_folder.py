"""A job's folder: claimed once, and resumed only with the options that began it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import MISSING, asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from ..common.archive import require_version, write_json
from ..common.errors import WislstdError
from ..common.folders import claim
from ..common.paths import location
from .options import require_trust

OPTIONS_FILE = "options.json"
FORMAT_VERSION = 1
PER_CALL = ("out", "resume", "trust", "jobs", "scheduler", "config")
"""Options that are never taken from the folder."""
PATHS = ("target", "vecnormalize", "behavior", "log")

Options = TypeVar("Options", bound=Any)


def resumed(options: Options) -> Options:
    """The options saved in `options.out`. Any that were given again must be the same."""
    path = options.out / OPTIONS_FILE
    try:
        content = json.loads(path.read_bytes())
        require_version(path, content["version"], FORMAT_VERSION)
        saved, stamps = dict(content["options"]), dict(content["files"])
        given = _recorded(options)
        for field in fields(options):
            is_set = field.default is MISSING or getattr(options, field.name) != field.default
            if field.name in given and is_set and given[field.name] != saved[field.name]:
                raise WislstdError(
                    f"{options.out} was begun with {field.name} {saved[field.name]!r}, so it "
                    f"cannot go on with {given[field.name]!r}."
                )
        values = {n: tuple(v) if isinstance(v, list) else v for n, v in saved.items() if n in given}
        merged = replace(options, **values)
    except WislstdError:
        raise
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise WislstdError(f"Cannot resume from {path}: {error!r}") from error
    if not options.env:
        require_trust(merged.env, options.trust)
    if changed := [name for name, size in _sizes(saved).items() if stamps.get(name) != size]:
        raise WislstdError(f"{changed[0]} has changed since {options.out} was begun.")
    return merged


def is_begun(folder: Path) -> bool:
    """Whether a job has recorded its options here."""
    return (folder / OPTIONS_FILE).is_file()


@contextmanager
def begun(options: Any, progress: str) -> Iterator[None]:
    """Claim `options.out`, or take it up again.

    If the job is refused before the file `progress` exists, the folder is left as it was found,
    so that the corrected command can use it.
    """
    folder: Path = options.out
    if options.resume:
        for leftover in folder.glob("**/.*.tmp") if is_begun(folder) else folder.glob(".options.*"):
            leftover.unlink()
        if is_begun(folder):
            yield
            return
    elif is_begun(folder):
        raise WislstdError(f"{folder} holds a run. Choose another folder, or pass --resume.")
    existed, recorded = folder.exists(), _recorded(options)
    claim(folder)
    content = {"version": FORMAT_VERSION, "options": recorded, "files": _sizes(recorded)}
    try:
        write_json(folder / OPTIONS_FILE, content)
        yield
    except WislstdError:
        if not (folder / progress).exists():
            for entry in folder.iterdir():
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            if not existed:
                folder.rmdir()
        raise


def _recorded(options: Any) -> dict[str, Any]:
    values = {name: value for name, value in asdict(options).items() if name not in PER_CALL}
    for name in values.keys() & PATHS:
        many = isinstance(values[name], tuple)
        values[name] = list(map(location, values[name])) if many else location(values[name])
    recorded: dict[str, Any] = json.loads(json.dumps(values))
    return recorded


def _sizes(recorded: dict[str, Any]) -> dict[str, int]:
    logs = map(Path, recorded.get("log", ()))
    return {str(path): path.stat().st_size for path in logs if path.is_file()}
