"""Recording where an input came from."""

import os
from pathlib import Path


def location(source: object) -> str | None:
    """A path that works from any folder, a name such as "uniform", or None for an object."""
    if not isinstance(source, str | os.PathLike):
        return None
    name, path = os.fspath(source), Path(source).expanduser()
    if source in ("uniform", "soft", "none") or not (path.exists() or Path(f"{path}.zip").exists()):
        return str(name)
    return str(path.absolute())
