"""A job's folder: claimed once, and resumed only with the options that began it."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import MISSING, asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from ..common.archive import require_version, write_json
from ..common.errors import WislstdError
from ..common.folders import claim
from ..common.parallel import ClusterError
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
            kept = saved.get(field.name, field.default)  # An earlier release had fewer options.
            if field.name in given and is_set and given[field.name] != kept:
                raise WislstdError(
                    f"{options.out} was begun with {field.name} {kept!r}, so it "
                    f"cannot go on with {given[field.name]!r}."
                )
        values = {n: tuple(v) if isinstance(v, list) else v for n, v in saved.items() if n in given}
        merged, digests = replace(options, **values), _digests(saved)
    except WislstdError:
        raise
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise WislstdError(f"Cannot resume from {path}: {error!r}") from error
    if not options.env:
        require_trust(merged.env, options.trust)
    names = [name for name in digests if name in stamps or not Path(name).is_dir()]
    if changed := [name for name in names if stamps.get(name) != digests[name]]:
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
    recorded = _recorded(options)
    with claimed(folder, progress):
        content = {"version": FORMAT_VERSION, "options": recorded, "files": _digests(recorded)}
        write_json(folder / OPTIONS_FILE, content)
        yield


@contextmanager
def claimed(folder: Path, progress: str | None = None) -> Iterator[None]:
    """Claim a new folder. A refusal takes it back, unless the file `progress` exists by then.

    A job without such a file cannot resume, so Ctrl-C or a full disk takes its folder back too.
    """
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    claim(folder)
    try:
        yield
    except (WislstdError, OSError, KeyboardInterrupt) as error:
        refused = isinstance(error, WislstdError) and not isinstance(error, ClusterError)
        if progress is None or (refused and not (folder / progress).exists()):
            for entry in folder.iterdir():
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            with suppress(OSError):  # Another job may have come to share a parent.
                for path in created:
                    path.rmdir()
        raise


def _recorded(options: Any) -> dict[str, Any]:
    values = {name: value for name, value in asdict(options).items() if name not in PER_CALL}
    for name in values.keys() & PATHS:
        many = isinstance(values[name], tuple)
        values[name] = list(map(location, values[name])) if many else location(values[name])
    recorded: dict[str, Any] = json.loads(json.dumps(values))
    return recorded


def _digests(recorded: dict[str, Any]) -> dict[str, str]:
    """Of the files that the data comes from. A saved agent knows its target by itself."""
    digests = {}
    for name in [*recorded.get("log", ()), recorded.get("behavior")]:
        if isinstance(name, str) and Path(name).is_file():
            with open(name, "rb") as file:
                digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        elif isinstance(name, str) and name != recorded.get("behavior") and Path(name).is_dir():
            files = sorted(path for path in Path(name).rglob("*") if path.is_file())
            sizes = [(str(path), path.stat().st_size) for path in files]
            digests[name] = hashlib.sha256(repr(sizes).encode()).hexdigest()
    return digests
