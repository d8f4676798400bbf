"""The outcome of an evaluation, as it is returned, printed and saved."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from ..common.archive import write_json
from ..common.errors import WislstdError
from .summary import summary


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """The fields are the keys of result.json. Printing it gives the summary."""

    verdict: Literal["reliable", "unreliable"]
    reasons: list[str]
    """Why it is unreliable, and what to do about each cause."""
    start_value: float
    """The target's discounted value, averaged over start states, with no time limit."""
    interval: tuple[float, float]
    """95%, for `start_value`."""
    episode_return: dict[str, Any] | None = None
    """Its `estimate`, `horizon`, `interval`, `verdict`, `reasons` and `truth`, given a horizon."""
    truth: dict[str, Any] | None
    value_error: float | None
    """The root mean squared error over the truth's probe states."""
    settings: dict[str, Any]
    diagnostics: dict[str, Any]
    trials: list[dict[str, Any]]
    baselines: dict[str, dict[str, Any]]

    def write(self, path: Path) -> None:
        """Save as strict JSON."""
        write_json(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        """The inverse of `write`."""
        try:
            content = json.loads(path.read_bytes())
            if earned := content.get("episode_return"):
                earned["interval"] = tuple(earned["interval"])
            return cls(**content | {"interval": tuple(content["interval"])})
        except (LookupError, TypeError, ValueError) as error:
            raise WislstdError(f"{path} is damaged: {error!r}") from error

    def __repr__(self) -> str:
        return summary(vars(self))
