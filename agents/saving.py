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
from ..fitting.running import MAIN
from ..fitting.target import Target
from .learner import Learner
from .migration import from_version_1
from .monitor import FINAL, TRUTH, CurvePoint
from .problem import saved_origin

AGENT_FILE = "agent.npz"
RESULT_FILE = "result.json"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Saved:
    """All that an agent is, apart from its environment and its policies."""

    path: Path
    learner: Learner
    origin: dict[str, Any]
    rounds: int
    """Of collection so far. Each has a random stream of its own."""
    curves: list[CurvePoint]

    def write(self) -> None:
        """Replace the file, atomically."""
        learner = self.learner
        content = {
            "settings": asdict(learner.settings),
            "origin": self.origin,
            "space": learner.target.space and space_to_json(learner.target.space),
            "features": learner.features and learner.features.config(),
            "network": learner.target.network and asdict(learner.target.network),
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
            curves = [CurvePoint(*point) for point in content["curves"]]
            old = "tally" in content["learner"]
            learner = _learner(from_version_1(content) if old else content)
            if {point.run for point in curves} - {MAIN, FINAL, TRUTH, *learner.settings.estimator}:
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
        Target(
            None,
            content["space"] and space_from_json(content["space"]),
            content["network"] and HiddenLayers.from_dict(content["network"]),
        ),
        content["features"] and features_from_config(content["features"]),
    )
    learner.restore(content["learner"])
    return learner
