"""Where an input came from, and whether the file is really there."""

import os
from pathlib import Path

from .errors import WislstdError

LFS_POINTER = b"version https://git-lfs"


def location(source: object) -> str | None:
    """A path that works from any folder, a name such as "uniform", or None for an object."""
    if not isinstance(source, str | os.PathLike):
        return None
    name, path = os.fspath(source), Path(source).expanduser()
    if source in ("uniform", "soft", "none") or not (path.exists() or Path(f"{path}.zip").exists()):
        return str(name)
    return str(path.absolute())


def require_content(path: Path) -> None:
    """Refuse the pointer that Git leaves in place of a large file which was never fetched."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise WislstdError(f"{path} is only a Git LFS pointer. Fetch it: git lfs pull.")
