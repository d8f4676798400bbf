"""The limit past which a request is refused before it exhausts memory."""

import os

from .errors import WislstdError

DEFAULT_LIMIT_GB = 8.0


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse `what` if it needs more than `WISLSTD_MEMORY_GB` gigabytes."""
    setting = os.environ.get("WISLSTD_MEMORY_GB", DEFAULT_LIMIT_GB)
    try:
        limit = float(setting)
    except ValueError:
        raise WislstdError(f"WISLSTD_MEMORY_GB must be a number, not {setting!r}.") from None
    if n_bytes > limit * 1e9:
        raise WislstdError(
            f"{what} would need {min(n_bytes, 1e300) / 1e9:,.4g} GB, over the limit of "
            f"{limit:g} GB (WISLSTD_MEMORY_GB). {advice}"
        )
