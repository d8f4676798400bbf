"""Output folders, which are never overwritten or mixed into."""

from pathlib import Path

from .errors import WislstdError


def claim(path: str | Path) -> Path:
    """Create an output folder. One that exists already must be empty."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        used = any(folder.iterdir())
    except OSError as error:
        raise WislstdError(f"Cannot create the folder {folder}: {error.strerror}.") from error
    if used:
        raise WislstdError(f"{folder} exists and is not empty. Choose another folder.")
    return folder
