"""The record of an automatic fit."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..features import FeatureMap
from .evidence import Evidence
from .value_function import ValueFunction


@dataclass(frozen=True)
class Trial:
    """One fit that the tuner tried."""

    name: str
    held_out_error: float
    """Of the fit to half of the sample, on the other half."""
    start_value: float | None = None
    """Of the last fit of this kind, for those that the result is built from."""
    share: float = 0.0
    """Its share in the final blend."""


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The automatic fit of a sample, and the settings with which later rows correct it."""

    function: ValueFunction
    description: str
    finest_ridge: float
    """The ridge of the last stage."""
    trials: list[Trial]
    evidence: Evidence
    features: FeatureMap
    trace_decay: float
    emphasis: float
    ridge: float

    def config(self) -> dict[str, Any]:
        """JSON values and arrays from which `from_config` rebuilds the record."""
        return vars(self) | {
            "function": self.function.config(),
            "features": self.function.describe_map(self.features),
            "trials": [asdict(trial) for trial in self.trials],
            "evidence": asdict(self.evidence),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Estimate":
        """The inverse of `config`."""
        function = ValueFunction.from_config(config["function"])
        rebuilt = {
            "function": function,
            "features": function.find_map(config["features"]),
            "trials": [Trial(**trial) for trial in config["trials"]],
            "evidence": Evidence(**config["evidence"]),
        }
        return cls(**{**config, **rebuilt})
