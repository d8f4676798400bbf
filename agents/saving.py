"""The saved agent, agent.npz: arrays and JSON, and never a pickle."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from ..common.archive import read_archive, write_archive
from ..common.errors import WislstdError
from ..common.network import HiddenLayers
from ..common.settings import Settings
from ..common.spaces import space_from_json, space_to_json
from ..features import features_from_config
from ..fitting.learner import Learner
from ..fitting.running import MAIN
from .monitor import Point
from .problem import saved_origin

AGENT_FILE = "agent.npz"
RESULT_FILE = "result.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Saved:
    """All that an agent is, apart from its environment and its policies."""

    path: Path
    learner: Learner
    origin: dict[str, Any]
    rounds: int
    """Of collection so far. Each has a random stream of its own."""
    curves: list[Point]

    def write(self) -> None:
        """Replace the file, atomically."""
        learner = self.learner
        content = {
            "settings": asdict(learner.settings),
            "origin": self.origin,
            "space": learner.space and space_to_json(learner.space),
            "features": learner.features and learner.features.config(),
            "network": learner.network and asdict(learner.network),
            "learner": learner.state(),
            "rounds": self.rounds,
            "curves": self.curves,
        }
        write_archive(self.path, "agent", FORMAT_VERSION, content)

    @classmethod
    def read(cls, source: str | Path) -> Self:
        """Open the file, or the folder that holds it."""
        given = Path(source).expanduser()
        path = given if given.is_file() else given / AGENT_FILE
        if not path.is_file():
            raise WislstdError(f"{source} holds no saved agent ({AGENT_FILE}).")
        content = read_archive(path, "agent", FORMAT_VERSION)
        try:
            origin = saved_origin(content["origin"])
            curves = [Point(*point) for point in content["curves"]]
            learner = _learner(content)
            if not {point.run for point in curves} <= {MAIN, *learner.settings.estimator}:
                raise ValueError("a curve names no estimator")  # Runs become folders.
            return cls(path, learner, origin, int(content["rounds"]), curves)
        except WislstdError as error:
            raise WislstdError(f"Cannot load {path}: {error}") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise WislstdError(f"{path} is damaged: {error!r}") from error


def require_free(path: Path, own: set[Path]) -> None:
    """Refuse to save over another agent, or to leave a run's result describing an older one."""
    if path.with_name(RESULT_FILE).exists() or (path.exists() and path.resolve() not in own):
        raise WislstdError(f"{path.parent} holds another run. Save to another folder.")


def _learner(content: Mapping[str, Any]) -> Learner:
    learner = Learner(
        Settings(**content["settings"]),
        content["space"] and space_from_json(content["space"]),
        content["network"] and HiddenLayers.from_dict(content["network"]),
        content["features"] and features_from_config(content["features"]),
    )
    learner.restore(content["learner"])
    return learner
